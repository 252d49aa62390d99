//! Turns Programs into object code, and object code into callable functions.
//!
//! A [`Compiler`] knows PostgreSQL only as data, so it can run on any thread. Each compilation
//! gets an LLVM context of its own, which is what keeps types and constants from piling up.

mod compiler;
mod contain;
mod emit;
mod inline;
mod mapped;
mod orc;
mod stencils;
mod target;

pub use compiler::{Calls, Compiler, Function, Listing, Object, Options, Request, Timings};
pub use contain::{Fault, abandon_for_lack_of_memory, loss, set_last_words};
pub use inline::Unusable;
pub use mapped::Mapped;
pub use orc::{Linked, Linker, Listeners};
pub use stencils::stencils;
pub use target::version;

/// Why a compilation or a link gave nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// LLVM or the verifier refused in an orderly way.
    #[error("{0}")]
    Refused(String),
    /// A panic or a fatal error cut LLVM short.
    #[error("{0}")]
    Aborted(String),
    /// Likewise, because an allocation failed.
    #[error("out of memory")]
    OutOfMemory,
}

impl Error {
    /// An orderly refusal.
    pub fn refused(reason: impl ToString) -> Self {
        Self::Refused(reason.to_string())
    }
}
