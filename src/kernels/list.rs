//! Searches of an array.

use jit_kernels::{Element, Key, ListSearch};
use jit_program::{Datum, UNCOVERED};

use super::{Shelves, key, without_panic};
use crate::pg::text::{self, LazyCollation};
use crate::pg::watch::RescanWatch;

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
