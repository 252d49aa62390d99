//! The baseline tier: machine code for a Program in microseconds, without LLVM.
//!
//! When the library is built, [`Extracted`] takes the stencils of [`jit_program::stencil`] out of
//! an object file. At run time [`select`] picks a sequence of them for a Program, a [`Library`]
//! copies and patches those, and a [`Pool`] makes the result executable.

mod architecture;
mod extract;
mod frame;
mod library;
mod pool;
mod select;
mod sequence;
mod stitch;
mod wrap;

pub use extract::{Extracted, Unsuitable};
pub use library::{Filling, Library, Patch, Template};
pub use pool::{Code, Pool};
pub use select::select;
pub use sequence::Sequence;
pub use wrap::wrap;

/// Whether there are stencils for an architecture, by Rust's name for it.
pub fn supports(architecture: &str) -> bool {
    architecture::ALL.iter().any(|known| known.name == architecture)
}

/// Why a Program gets no code.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// All its work is done by the interpreter's own helpers.
    #[error("stencils would not improve it")]
    NoGain,
    /// Its values would take too much of the stack.
    #[error("its frame is too large")]
    Frame,
    /// Its instructions could not reach across it.
    #[error("its code is too large")]
    Reach,
    /// The library lacks one that it needs.
    #[error("there is no stencil for one of its operations")]
    NoStencil,
}
