//! Matchers and lookup tables, which generated code calls.
//!
//! They are built from patterns and lists, which are users' values, and so belong to one
//! execution's bindings. Each either answers as PostgreSQL would or says that it cannot.

mod encoding;
pub mod groups;
pub mod like;
mod list;
mod lookup;
mod memory;
mod quicksort;
mod regex;
mod seen;
mod shelf;
mod strings;

pub use encoding::Encoding;
pub use list::{List, ListSearch, few_elements};
pub use lookup::{Element, Key, Lookup};
pub use memory::{Buffer, Memory};
pub use quicksort::{Keyed, quicksort};
pub use regex::{Automaton, Extraction, Groups, RegexSearch};
pub use seen::Seen;
pub use shelf::{Shelf, Shelved};

/// Whether an allocation of this size would succeed now. Small ones are taken to.
pub fn has_room(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let has_room = bytes < 1 << 19 || probe.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(probe);
    has_room
}
