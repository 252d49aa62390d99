//! A table of our own for the rows of a hashed subplan.

use std::time::Duration;

use jit_kernels::{Element, Key, Lookup, Memory};
use jit_program::UNCOVERED;

use super::{Shelves, key, without_panic};
use crate::pg::subplan::HashedSubplan;
use crate::pg::watch::ResetWatch;
use crate::stats::Path;
use crate::{budget, reserve};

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
            Element::Text | Element::Padded | Element::Uuid => place as usize,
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
