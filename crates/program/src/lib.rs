//! The intermediate representation between PostgreSQL's executor and the code generators.
//!
//! A [`Program`] is plain owned data and holds nothing of one execution: no address and no
//! literal. Those are its [`Bindings`]. Two expressions of the same shape therefore give equal
//! Programs, and one piece of machine code serves both.

mod binding;
mod builder;
pub mod builtins;
mod field;
mod frame;
mod helper;
mod ir;
mod layout;
mod print;
mod simplify;
pub mod stencil;
mod value;
mod verify;

pub use binding::{Address, Binding, Bindings, Datum};
pub use builder::{Builder, Loop, OpenNumeric, Path, Tuple};
pub use field::{Abi, Field, Position};
pub use frame::{Frame, GroupTable, LONGEST_KEY, MOST_COUNTERS, Outcome};
pub use helper::{Helper, UNCOVERED};
pub use ir::{
    Attribute, Block, BlockId, Comparison, Entry, Exit, Fetch, Inst, Library, Op, Open, Operator,
    Place, Program, Symbol,
};
pub use layout::{Column, SlotKind, Storage};
pub use value::{Input, Nullable, Register, Type, Value};
pub use verify::Invalid;
