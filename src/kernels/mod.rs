//! The entry points of the kernels, which generated code calls for each row.
//!
//! Each gets a state that the decoder made and the run keeps. Where one can raise an ERROR, it
//! owns nothing. No panic may cross generated code, so a kernel that has one just stops covering.
#![allow(unsafe_code)]

mod digest;
mod distinct;
mod pattern;
mod sort;
mod subplan;

use std::cell::LazyCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use jit_kernels::groups::Groups;
use jit_kernels::{Automaton, Element, Key, List, ListSearch, Lookup, Memory, Shelf, Shelved};
use jit_program::builtins::Case;
use jit_program::{Datum, UNCOVERED};

pub use self::distinct::DistinctKernel;
pub use self::pattern::PatternKernel;
pub use self::subplan::SubplanKernel;
use crate::budget;
use crate::pg::function::Call;
use crate::pg::memory::{self, OwnedContext};
use crate::pg::text::{self, LazyCollation};
use crate::pg::watch::RescanWatch;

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

/// The Datums in a short array.
///
/// # Safety
/// `array` is one of this type, and outlasts the use of the result.
pub unsafe fn few_elements(Datum(array): Datum, element: Element) -> Option<Vec<Datum>> {
    /// For more, a look-up is faster than comparing with each.
    const MOST: usize = 4;
    let datum = |key| match (key, element) {
        (Key::Integer(value), _) => Datum(value as usize),
        (Key::Bytes(bytes), Element::Uuid) => Datum(bytes.as_ptr().expose_provenance()),
        (Key::Bytes(bytes), _) => {
            Datum(bytes.as_ptr().expose_provenance() - pgrx::pg_sys::VARHDRSZ)
        }
    };
    // SAFETY: as the caller promises.
    let keys = jit_kernels::few_elements(unsafe { text::in_place(array) }?, element, MOST)?;
    Some(keys.into_iter().map(datum).collect())
}

/// How long an array stays the same.
pub enum Steadiness {
    WholeRun,
    UntilRescan(RescanWatch),
    OneRow,
}

/// `= ANY (array)`.
pub struct ListKernel {
    element: Element,
    steadiness: Steadiness,
    /// Present until PostgreSQL would have loaded it, and for good if it does not compare bytes.
    collation: Option<LazyCollation>,
    search: ListSearch,
}

impl ListKernel {
    pub fn new(
        shelves: &Shelves,
        element: Element,
        steadiness: Steadiness,
        collation: Option<LazyCollation>,
        is_hashed: bool,
    ) -> Self {
        let search = ListSearch::new(&shelves.lists, element, is_hashed);
        Self { element, steadiness, collation, search }
    }

    /// For an array without a table. Can raise an ERROR.
    #[inline(never)]
    fn search(&mut self, key: Option<Key<'_>>, array: &[u8]) -> Option<Option<bool>> {
        if let Some(collation) = &mut self.collation {
            // PostgreSQL loads it only when it has two strings to compare.
            if key.is_none() || !self.search.has_values(array)? || !collation.compares_bytes() {
                return None;
            }
            self.collation = None;
        }
        without_panic(|| self.search.contains(key, array))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_find_in_list(
    kernel: &mut ListKernel,
    value: usize,
    is_null: usize,
    array: usize,
) -> i64 {
    let may_have_changed = match &mut kernel.steadiness {
        Steadiness::WholeRun => false,
        Steadiness::UntilRescan(watch) => watch.has_rescanned(),
        Steadiness::OneRow => true,
    };
    if may_have_changed {
        kernel.search.forget_array();
    }
    // SAFETY: the decoder takes the element from the function that compares this value.
    let key = match (is_null == 0).then(|| unsafe { key(kernel.element, value) }) {
        // PostgreSQL may tell from its length alone, without fetching it.
        Some(None) => return UNCOVERED,
        key => key.flatten(),
    };
    let found = match kernel.search.table() {
        Some(table) => without_panic(|| Some(table.contains(key))),
        // SAFETY: it is an array.
        None => unsafe { text::in_place(array) }.and_then(|array| kernel.search(key, array)),
    };
    found.map_or(UNCOVERED, |truth| truth.map_or(2, i64::from))
}

/// The arms of a CASE that compare one value with literals.
pub struct ArmKernel {
    element: Element,
    lookup: Rc<Shelved<(), Lookup>>,
    collation: Option<LazyCollation>,
    /// For the values that only PostgreSQL's function can compare.
    equality: Call,
    literals: Vec<Datum>,
}

impl ArmKernel {
    /// `None` if a literal is toasted, or there is no room.
    ///
    /// # Safety
    /// `equality` takes the literals as its second argument, whose type is `element`.
    pub unsafe fn new(
        shelves: &Shelves,
        element: Element,
        equality: Call,
        literals: Vec<Datum>,
        collation: Option<LazyCollation>,
    ) -> Option<Self> {
        let extended = |Datum(datum): Datum| match element {
            Element::Int2 => datum as i16 as usize,
            Element::Int4 => datum as i32 as usize,
            _ => datum,
        };
        // SAFETY: as the caller promises.
        let keys = literals.iter().map(|&literal| unsafe { key(element, extended(literal)) });
        let lookup = Lookup::shared(&shelves.arms, &keys.collect::<Option<Vec<_>>>()?)?;
        Some(Self { element, lookup, collation, equality, literals })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_find_arm(kernel: &mut ArmKernel, value: usize) -> i64 {
    let compares_bytes = kernel.collation.as_mut().is_none_or(|lazy| lazy.compares_bytes());
    // SAFETY: the decoder takes the element from the function that compares this value.
    let key = unsafe { key(kernel.element, value) }.filter(|_| compares_bytes);
    let position = without_panic(|| Some(kernel.lookup.find(key?))).unwrap_or_else(|| {
        // SAFETY: these are the calls that the CASE's own steps make.
        let is_equal =
            |&Datum(literal): &Datum| unsafe { kernel.equality.invoke(value, literal) } != 0;
        kernel.literals.iter().position(is_equal).map(|position| position as u32)
    });
    position.map_or(-1, i64::from)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jit_intern_key(groups: &mut Groups, start: *const u8, size: usize) -> i64 {
    // SAFETY: generated code passes the bytes of a value.
    let bytes = unsafe { std::slice::from_raw_parts(start, size) };
    without_panic(|| Some(groups.intern(bytes))).unwrap_or_else(|| groups.unknown_string())
}
