//! The entry points of the kernels, which generated code calls for each row.
//!
//! Each gets a state that the decoder made and the run keeps. Where one can raise an ERROR, it
//! owns nothing. No panic may cross generated code, so a kernel that has one just stops covering.
#![allow(unsafe_code)]

use std::cell::LazyCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use jit_kernels::groups::Groups;
use jit_kernels::{
    Automaton, Element, Encoding, Key, List, ListSearch, Lookup, Memory, RegexSearch, Shelf,
    Shelved, like,
};
use jit_program::builtins::{Case, Syntax};
use jit_program::{Datum, UNCOVERED};

use crate::pg::function::Call;
use crate::pg::memory::{self, OwnedContext};
use crate::pg::subplan::HashedSubplan;
use crate::pg::text::{self, Collation, LazyCollation};
use crate::pg::watch::{RescanWatch, ResetWatch};
use crate::stats::Path;
use crate::{budget, reserve};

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
        Element::Int2 | Element::Int4 | Element::Int8 => Some(Key::Integer(datum as i64)),
    }
}

/// LIKE, ILIKE or a regular expression.
pub struct PatternKernel {
    case: Case,
    encoding: Encoding,
    collation: Collation,
    /// Whether the collation compares and folds as we do. `None` until the second call.
    is_exact: Option<bool>,
    has_been_called: bool,
    /// LIKE needs no state.
    regex: Option<RegexSearch>,
}

impl PatternKernel {
    pub fn new(shelves: &Shelves, syntax: Syntax, case: Case, collation: Collation) -> Self {
        let encoding = text::encoding();
        let regex =
            (syntax == Syntax::Regex).then(|| RegexSearch::new(&shelves.automata, case, encoding));
        Self { case, encoding, collation, is_exact: None, has_been_called: false, regex }
    }

    /// The first call is PostgreSQL's, which loads the collation or raises the error for it.
    #[cold]
    fn check_collation(&mut self) {
        if std::mem::replace(&mut self.has_been_called, true) {
            let syntax = if self.regex.is_some() { Syntax::Regex } else { Syntax::Like };
            self.is_exact = Some(
                self.collation.is_deterministic_once_loaded()
                    && (self.case == Case::Sensitive || self.collation.folds_ascii(syntax))
                    && reserve::admit(0).is_ok(),
            );
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_match_pattern(
    subject: usize,
    pattern: usize,
    kernel: &mut PatternKernel,
) -> i64 {
    if kernel.is_exact.is_none() {
        kernel.check_collation();
    }
    if kernel.is_exact != Some(true) {
        return UNCOVERED;
    }
    let matched = without_panic(|| {
        // SAFETY: both are texts.
        let (subject, pattern) = unsafe { (text::in_place(subject)?, text::in_place(pattern)?) };
        match &mut kernel.regex {
            Some(regex) => regex.matches(subject, pattern),
            None => like::matches(subject, pattern, kernel.case, kernel.encoding),
        }
    });
    matched.map_or(UNCOVERED, i64::from)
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

/// `IN (subquery)`, once PostgreSQL has put the subquery's rows in its hash table.
pub struct SubplanKernel {
    subplan: HashedSubplan,
    element: Element,
    memory: Memory,
    watch: ResetWatch,
    /// The look-ups that PostgreSQL has made in this table. `None` once we have tried to copy it.
    calls: Option<usize>,
    lookup: Option<Lookup>,
    answers: u64,
}

impl SubplanKernel {
    /// Copying a row takes about half as long as one of PostgreSQL's look-ups.
    const ROW_TIME: Duration = Duration::from_nanos(30);
    /// Copying cannot be cancelled, so it must be over soon.
    const MOST_ROWS: usize = 1 << 19;

    /// Can raise an ERROR.
    pub fn new(shelves: &Shelves, subplan: HashedSubplan, element: Element) -> Self {
        let (memory, watch) = (shelves.memory.clone(), subplan.watch());
        Self { subplan, element, memory, watch, calls: Some(0), lookup: None, answers: 0 }
    }

    #[cold]
    fn copy_if_paid_for(&mut self, rows: usize) -> Option<()> {
        let calls = self.calls.as_mut()?;
        *calls += 1;
        if *calls <= rows / 8 || rows > Self::MOST_ROWS {
            return None;
        }
        *calls = 0;
        if budget::buy(Self::ROW_TIME * rows as u32) {
            self.calls = None;
            // SAFETY: the table's column has the type that the equality takes on its right.
            let keys =
                unsafe { self.subplan.values().map(|value| stored_key(self.element, value)) };
            reserve::admit(rows * size_of::<Key<'_>>()).ok()?;
            self.lookup = Lookup::new(&keys.collect::<Option<Vec<_>>>()?, &self.memory);
        }
        Some(())
    }
}

impl Drop for SubplanKernel {
    fn drop(&mut self) {
        Path::Subplan.add(self.answers);
    }
}

/// # Safety
/// A value of this type is stored at `place`, and outlives the result.
unsafe fn stored_key<'a>(element: Element, place: *const u8) -> Option<Key<'a>> {
    // SAFETY: as the caller promises.
    unsafe {
        let datum = match element {
            Element::Int2 => place.cast::<i16>().read() as usize,
            Element::Int4 => place.cast::<i32>().read() as usize,
            Element::Int8 => place.cast::<usize>().read(),
            Element::Text | Element::Padded => place as usize,
        };
        key(element, datum)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_find_in_subplan(kernel: &mut SubplanKernel, value: usize) -> i64 {
    let Some(table) = kernel.subplan.table() else { return UNCOVERED };
    if kernel.subplan.has_rebuilt(&mut kernel.watch) {
        (kernel.calls, kernel.lookup) = (Some(0), None);
    }
    let found = without_panic(|| {
        if kernel.lookup.is_none() {
            kernel.copy_if_paid_for(table.rows)?;
        }
        // SAFETY: the decoder takes the element from the function that compares this value.
        Some(kernel.lookup.as_ref()?.find(unsafe { key(kernel.element, value) }?).is_some())
    });
    kernel.answers += u64::from(found.is_some());
    found.map_or(UNCOVERED, |found| if found { 1 } else { 2 * i64::from(table.has_null) })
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
extern "C" fn jit_find_group(groups: &mut Groups, hash: usize) -> usize {
    without_panic(|| Some(groups.find(hash))).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jit_intern_key(groups: &mut Groups, start: *const u8, size: usize) -> i64 {
    // SAFETY: generated code passes the bytes of a value.
    let bytes = unsafe { std::slice::from_raw_parts(start, size) };
    without_panic(|| Some(groups.intern(bytes))).unwrap_or_else(|| groups.unknown_string())
}
