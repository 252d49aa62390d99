//! The entry points of the kernels, which generated code calls for each row.
//!
//! Each gets a state that the decoder made and the run keeps. Where one can raise an ERROR, it
//! owns nothing. No panic may cross generated code, so a kernel that has one just stops covering.
#![allow(unsafe_code)]

mod arm;
mod digest;
mod distinct;
mod list;
mod pattern;
mod sort;
mod subplan;

use std::cell::LazyCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use jit_kernels::groups::Groups;
use jit_kernels::{Automaton, Element, Key, List, Lookup, Memory, Shelf};
use jit_program::builtins::Case;

pub use self::arm::ArmKernel;
pub use self::distinct::DistinctKernel;
pub use self::list::{ListKernel, Steadiness, few_elements};
pub use self::pattern::PatternKernel;
pub use self::subplan::SubplanKernel;
use crate::budget;
use crate::pg::memory::{self, OwnedContext};
use crate::pg::text;

/// What the kernels of one executor run share. Together they may take as much as one hash table.
pub struct Shelves {
    pub memory: Memory,
    lists: Rc<Shelf<Element, List>>,
    arms: Rc<Shelf<(), Lookup>>,
    automata: Rc<Shelf<Case, Automaton>>,
}

/// Most runs need none. The first use can raise an ERROR.
pub type LazyShelves = LazyCell<Shelves>;

impl Default for Shelves {
    fn default() -> Self {
        let memory = Memory::new(Rc::new(OwnedContext::new()), memory::hash_limit());
        Self {
            lists: Shelf::new(memory.clone(), budget::buy),
            arms: Shelf::new(memory.clone(), budget::buy),
            automata: Shelf::new(memory.clone(), budget::buy),
            memory,
        }
    }
}

/// Runs `work` so that a panic only costs its result.
pub fn without_panic<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

#[unsafe(no_mangle)]
extern "C" fn jit_count_built(values: u64) {
    crate::stats::Path::Built.add(values);
}

/// A value as a key, unless it is compressed or toasted.
///
/// # Safety
/// `datum` is a value of this type that outlives the result. An integer is extended with its sign.
#[inline]
unsafe fn key<'a>(element: Element, datum: usize) -> Option<Key<'a>> {
    match element {
        Element::Text | Element::Padded => {
            // SAFETY: as the caller promises.
            unsafe { text::in_place(datum) }.map(|string| element.key(string))
        }
        Element::Uuid => {
            // SAFETY: as the caller promises.
            Some(Key::Bytes(unsafe { std::slice::from_raw_parts(datum as *const u8, 16) }))
        }
        Element::Int2 | Element::Int4 | Element::Int8 => Some(Key::Integer(datum as i64)),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jit_intern_key(groups: &mut Groups, start: *const u8, size: usize) -> i64 {
    // SAFETY: generated code passes the bytes of a value.
    let bytes = unsafe { std::slice::from_raw_parts(start, size) };
    without_panic(|| Some(groups.intern(bytes))).unwrap_or_else(|| groups.unknown_string())
}
