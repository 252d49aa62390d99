//! The intermediate representation between PostgreSQL's executor and the code generators.
//!
//! A [`Program`] is plain owned data and holds nothing of one execution: no address and no
//! literal. Those are its [`Bindings`]. Two expressions of the same shape therefore give equal
//! Programs, and one piece of machine code serves both.

mod builder;
pub mod builtins;
mod field;
mod helper;
mod ir;
mod layout;
mod page;
mod print;
mod simplify;
pub mod stencil;
mod value;
mod verify;

pub use builder::{Builder, OpenLiteral, Path};
pub use field::{Abi, Field, Position};
pub use helper::{Helper, UNCOVERED};
pub use ir::{
    Bindings, Block, BlockId, Comparison, Exit, Fetch, Inst, Library, Op, Place, Program, Symbol,
};
pub use layout::{Column, SlotKind, Storage};
pub use page::{Cursor, Outcome};
pub use value::{Input, Nullable, Register, Type, Value};
pub use verify::Invalid;
