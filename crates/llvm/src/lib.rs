//! Turns Programs into object code, and object code into callable functions.
//!
//! A [`Compiler`] knows PostgreSQL only as data, so it can run in a process of its own, where
//! a fatal error of LLVM does no harm. Each compilation gets an LLVM context of its own, which is
//! what keeps types and constants from piling up.

mod compiler;
mod context;
mod emit;
mod inline;
mod mapped;
mod orc;
mod stencils;
mod target;

pub use compiler::{Calls, Compiler, Function, Listing, Object, Options, Request, Timings};
pub use inline::Unusable;
pub use mapped::Mapped;
pub use orc::{Linked, Linker, Listeners};
pub use stencils::stencils;
pub use target::version;

/// Why LLVM or the verifier has refused a compilation or a link.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// A refusal for this reason.
    pub fn refused(reason: impl ToString) -> Self {
        Self(reason.to_string())
    }
}
