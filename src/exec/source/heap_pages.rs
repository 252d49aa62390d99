//! The source that offers the rest of a heap scan's current page.

use std::cell::Cell;

use jit_program::{Frame, Outcome};

use crate::pg::node::heap_scan::HeapScan;
use crate::pg::raw::Produce;
use crate::stats::Path;

pub struct HeapPages {
    pub(super) heap: HeapScan,
    prefetched: Cell<u64>,
}

impl HeapPages {
    pub(super) fn new(heap: HeapScan) -> Self {
        Self { heap, prefetched: Cell::new(0) }
    }
}

impl Drop for HeapPages {
    fn drop(&mut self) {
        Path::SequentialAhead.add(self.prefetched.get());
    }
}

/// # Safety
/// As for [`super::Source`], and the scan goes by pages.
impl HeapPages {
    #[inline]
    pub(super) unsafe fn offer_rows(&self, frame: &mut Frame, function: Produce) -> bool {
        // SAFETY: as the caller promises.
        let page = unsafe {
            let current = self.heap.page().filter(|page| page.next_row() < page.rows());
            frame.is_new_page = current.is_none();
            current.or_else(|| self.heap.turn_page(function))
        };
        let Some(page) = page else { return false };
        if frame.is_new_page {
            self.prefetched.update(|pages| pages + page.look_ahead());
        }
        (frame.row, frame.end) = (page.next_row(), page.rows());
        (frame.page, frame.offsets) = (page.header().into(), page.offsets());
        frame.needs_recheck = page.needs_recheck;
        true
    }

    #[inline]
    pub(super) unsafe fn run(&self, frame: *mut Frame, code: impl FnOnce() -> Outcome) -> Outcome {
        let outcome = code();
        // SAFETY: the code stays on the page whose rows it was offered.
        unsafe {
            let page = self.heap.page().unwrap_unchecked();
            page.seek((*frame).row);
            if outcome.has_row() {
                page.store((*frame).row - 1);
            }
        }
        outcome
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_fill_slot(scan: &HeapScan, row: usize) -> usize {
    // SAFETY: only the scan's loop calls this, for a row of the page that it is on.
    unsafe { scan.page().inspect(|page| page.store(row)) };
    0
}
