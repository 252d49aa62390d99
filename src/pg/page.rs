//! A heap scan's position within its page.
//!
//! PostgreSQL turns the pages and decides what is visible. The position is kept only in its scan
//! descriptor, so rescans, backward fetches and parallel scans need nothing of us.

use jit_program::Cursor;
use pgrx::pg_sys::{self, HeapScanDescData, TupleTableSlot};

use super::raw;

/// The page that a scan is on, and has pinned. It is valid until the scan's next fetch.
#[derive(Clone, Copy)]
pub struct Page {
    pub(super) descriptor: *mut HeapScanDescData,
    pub(super) slot: *mut TupleTableSlot,
}

impl Page {
    fn scan(&self) -> &HeapScanDescData {
        // SAFETY: the descriptor lasts as long as the node.
        unsafe { &*self.descriptor }
    }

    /// At the row that was last fetched.
    #[inline]
    pub fn cursor(self) -> Cursor {
        let scan = self.scan();
        let (row, end) = (scan.rs_cindex as usize, scan.rs_ntuples as usize);
        Cursor {
            page: self.address(),
            offsets: scan.rs_vistuples.as_ptr() as usize,
            row,
            end,
            absorbed: 0,
        }
    }

    #[inline]
    fn address(self) -> usize {
        // SAFETY: a pinned buffer is one of the shared ones, from 1 up, or of ours, from -1 down.
        unsafe {
            match self.scan().rs_cbuf {
                shared @ 1.. => {
                    pg_sys::BufferBlocks as usize + (shared - 1) as usize * pg_sys::BLCKSZ as usize
                }
                local => *pg_sys::LocalBufferBlockPointers.add((-local - 1) as usize) as usize,
            }
        }
    }

    /// Moves on to a later row, and counts the rows up to it as read.
    #[inline]
    pub fn skip_to(self, row: usize) {
        // SAFETY: the fetch that brought the scan here has set up the relation's counters, if it
        // is to have any.
        unsafe {
            let skipped = row as i64 - (*self.descriptor).rs_cindex as i64;
            (*self.descriptor).rs_cindex = row as _;
            if let Some(table) = (*self.scan().rs_base.rs_rd).pgstat_info.as_mut() {
                #[cfg(not(since_pg16))]
                let read = &mut table.t_counts.t_tuples_returned;
                #[cfg(since_pg16)]
                let read = &mut table.counts.tuples_returned;
                *read += skipped;
            }
        }
    }

    /// Puts a row in the scan's slot, as a fetch would have.
    ///
    /// # Safety
    /// `row` is below the cursor's end.
    #[inline]
    pub unsafe fn store(self, row: usize) {
        // SAFETY: a visible tuple has a line pointer in use. The block's number is already set.
        unsafe {
            let (page, number) =
                (self.address() as *mut pg_sys::PageHeaderData, self.scan().rs_vistuples[row]);
            let item = &*(*page).pd_linp.as_ptr().add(usize::from(number) - 1);
            let tuple = &raw mut (*self.descriptor).rs_ctup;
            (*tuple).t_data = page.byte_add(item.lp_off() as usize).cast();
            (*tuple).t_len = item.lp_len();
            (*tuple).t_self.ip_posid = number;
            raw::ExecStoreBufferHeapTuple(tuple, self.slot, self.scan().rs_cbuf);
        }
    }
}
