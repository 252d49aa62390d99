//! What a backend asks of the compiler, and what it gets back.

use std::time::Duration;

use jit_cache::{Key, Origin};
use jit_llvm::{Object, Request, Unusable};
use serde::{Deserialize, Serialize};

use crate::stats::Fallback;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Urgency {
    /// A query waits for it.
    Awaited,
    /// It has been earned, and is expected to take this long.
    Background(Duration),
}

#[derive(Deserialize, Serialize)]
pub struct Order {
    /// Unique in the cluster, and also the id of the object.
    pub id: u64,
    pub urgency: Urgency,
    /// Under these the object goes into the cache.
    pub keys: Vec<Key>,
    pub origin: Origin,
    pub task: Task,
}

/// The part of an order that LLVM's process is given.
#[derive(Deserialize, Serialize)]
pub enum Task {
    Compile(Request),
    CheckBitcode,
}

#[derive(Deserialize, Serialize)]
pub enum Product {
    Object(Object),
    BitcodeProblem(Option<Unusable>),
}

/// A failure has a sentence for the log.
pub type Outcome = Result<Product, (Fallback, String)>;

#[derive(Deserialize, Serialize)]
pub struct Receipt {
    pub id: u64,
    pub outcome: Outcome,
}
