//! A Seq Scan or a Bitmap Heap Scan of a heap table, and its position within a page.
//!
//! PostgreSQL turns the pages and decides what is visible. The position is kept only in its scan
//! descriptor, so rescans, backward fetches and parallel scans need nothing of us.

use std::ptr;

use jit_program::Address;
use pgrx::pg_sys::ScanOptions::{
    SO_ALLOW_PAGEMODE, SO_ALLOW_STRAT, SO_ALLOW_SYNC, SO_TYPE_SEQSCAN,
};
use pgrx::pg_sys::{self, BitmapHeapScanState, HeapScanDescData, NodeTag, ScanDirection};

use super::plan_state::Node;
use super::scan::Scan;
use crate::pg::raw::{self, Produce};

#[derive(Clone, Copy, Debug)]
pub struct HeapScan {
    scan: Scan,
    is_bitmap: bool,
}

impl HeapScan {
    /// `None` for any other node, and for a table that is not a heap.
    pub fn new(node: Node) -> Option<Self> {
        let is_bitmap = match node.tag() {
            NodeTag::T_SeqScan => false,
            // If nothing reads its columns, some releases return rows without fetching their page.
            NodeTag::T_BitmapHeapScan
                if node.qual().is_some() || !node.plan().targetlist.is_null() =>
            {
                true
            }
            _ => return None,
        };
        let scan = Scan::unchecked(node);
        // SAFETY: a scan keeps its relation open, and the threshold is a setting.
        unsafe {
            // Such a server checks the snapshot's age on each fetch.
            #[cfg(not(since_pg17))]
            if pg_sys::old_snapshot_threshold >= 0 {
                return None;
            }
            let method = (*(*scan.state()).ss_currentRelation).rd_tableam;
            (method == raw::GetHeapamTableAmRoutine()).then_some(Self { scan, is_bitmap })
        }
    }

    #[inline]
    pub fn scan(self) -> Scan {
        self.scan
    }

    #[inline]
    pub fn is_bitmap(self) -> bool {
        self.is_bitmap
    }

    /// The rows of a Seq Scan that has begun, if its pages are as full as ANALYZE has found them.
    pub fn known_rows(self) -> Option<u64> {
        // SAFETY: a scan keeps its relation open, and its descriptor once it has one.
        let (class, scan) = unsafe {
            (&*(*(*self.scan.state()).ss_currentRelation).rd_rel, self.descriptor().as_ref()?)
        };
        let is_known = class.reltuples > 0.0 && class.relpages > 0 && !self.is_bitmap;
        is_known.then(|| (class.reltuples / class.relpages as f32 * scan.rs_nblocks as f32) as u64)
    }

    #[inline]
    fn descriptor(self) -> *mut HeapScanDescData {
        // SAFETY: a heap's scans have this descriptor, once they have begun.
        unsafe { (*self.scan.state()).ss_currentScanDesc.cast() }
    }
}

/// The rows. Any of these can raise an ERROR.
///
/// # Safety
/// They are called only while the node is being asked for a row.
impl HeapScan {
    /// Whether it is moving forward, and lists each page's visible rows in advance. That takes an
    /// MVCC snapshot.
    #[inline]
    pub unsafe fn goes_by_pages(self) -> bool {
        // SAFETY: the executor is running.
        unsafe {
            if self.descriptor().is_null() && !self.is_bitmap {
                self.begin();
            }
            let direction = (*self.scan.node().executor()).es_direction;
            direction == ScanDirection::ForwardScanDirection
                && (self.is_bitmap
                    || (*self.descriptor()).rs_base.rs_flags & SO_ALLOW_PAGEMODE != 0)
        }
    }

    /// A Seq Scan that is not parallel does this at its first row.
    #[cold]
    unsafe fn begin(self) {
        let options = SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_SYNC | SO_ALLOW_PAGEMODE;
        // SAFETY: these are the arguments of `table_beginscan`, and the node ends the scan.
        unsafe {
            let state = self.scan.state();
            let (table, snapshot) = ((*state).ss_currentRelation, (*(*state).ps.state).es_snapshot);
            (*state).ss_currentScanDesc =
                raw::heap_beginscan(table, snapshot, 0, ptr::null_mut(), ptr::null_mut(), options);
        }
    }

    /// The page that it is on, unless it has not begun, has ended or has been rescanned. It must
    /// go by pages.
    #[inline]
    pub unsafe fn page(self) -> Option<Page> {
        // SAFETY: the flag says what the node is.
        let needs_recheck = unsafe {
            match self.is_bitmap {
                true => needs_recheck(&*self.scan.state().cast())?,
                false if (*self.descriptor()).rs_inited => false,
                false => return None,
            }
        };
        Some(Page { scan: self, descriptor: self.descriptor(), needs_recheck })
    }

    /// Has PostgreSQL go on to the next page that has a visible row. `None` at the end. `function`
    /// is the node's own, and every row of the current page has been taken.
    #[inline]
    pub unsafe fn turn_page(self, function: Produce) -> Option<Page> {
        // SAFETY: the server has no function that only turns a page. So we have it fetch a row
        // without evaluating anything, and put that row back.
        unsafe {
            let has_row = if self.is_bitmap {
                let slot =
                    self.scan.without_any_expression(|| function(self.scan.node().pointer()));
                !slot.is_null() && u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0
            } else {
                let forward = ScanDirection::ForwardScanDirection;
                raw::heap_getnextslot(self.descriptor().cast(), forward, self.scan.slot())
            };
            let page = if has_row { self.page()? } else { return None };
            page.seek(page.next_row() - 1);
            Some(page)
        }
    }
}

/// `None` unless the scan is on a page.
#[inline]
unsafe fn needs_recheck(node: &BitmapHeapScanState) -> Option<bool> {
    #[cfg(since_pg18)]
    return node.initialized.then_some(node.recheck);
    // SAFETY: the bitmap's entry for a page lasts until the scan leaves that page.
    #[cfg(not(since_pg18))]
    unsafe { node.tbmres.as_ref() }.filter(|_| node.initialized).map(|entry| entry.recheck)
}

/// The page that a scan is on, and has pinned. It is valid until the scan's next fetch. Its rows
/// are the visible ones, counted from zero.
#[derive(Clone, Copy)]
pub struct Page {
    scan: HeapScan,
    descriptor: *mut HeapScanDescData,
    pub needs_recheck: bool,
}

impl Page {
    #[inline]
    fn descriptor(&self) -> &HeapScanDescData {
        // SAFETY: the descriptor lasts as long as the node.
        unsafe { &*self.descriptor }
    }

    /// `rs_cindex` is the last row that a Seq Scan has fetched, but a bitmap scan's next.
    #[inline]
    fn lag(self) -> i32 {
        i32::from(!self.scan.is_bitmap)
    }

    /// The first row that has not been fetched.
    #[inline]
    pub fn next_row(self) -> usize {
        (i64::from(self.descriptor().rs_cindex) as i32 + self.lag()) as usize
    }

    #[inline]
    pub fn rows(self) -> usize {
        self.descriptor().rs_ntuples as usize
    }

    /// The array that has each row's `OffsetNumber`.
    #[inline]
    pub fn offsets(self) -> Address {
        self.descriptor().rs_vistuples.as_ptr().into()
    }

    #[inline]
    pub fn header(self) -> *mut pg_sys::PageHeaderData {
        // SAFETY: a pinned buffer is one of the shared ones, from 1 up, or of ours, from -1 down.
        unsafe {
            match self.descriptor().rs_cbuf {
                shared @ 1.. => {
                    pg_sys::BufferBlocks.add((shared - 1) as usize * pg_sys::BLCKSZ as usize).cast()
                }
                local => (*pg_sys::LocalBufferBlockPointers.add((-local - 1) as usize)).cast(),
            }
        }
    }

    /// Prefetches for a Seq Scan's following pages, now and then, and tells for how many. A bitmap
    /// has a stand-in for that.
    #[inline]
    pub fn look_ahead(self) -> u64 {
        unsafe extern "C-unwind" {
            fn jit_look_ahead_of_seq_scan(scan: *mut HeapScanDescData) -> u64;
        }
        // SAFETY: the scan is on this page.
        if self.scan.is_bitmap { 0 } else { unsafe { jit_look_ahead_of_seq_scan(self.descriptor) } }
    }

    /// Makes `row` the next to be fetched, and counts those before it as read.
    #[inline]
    pub fn seek(self, row: usize) {
        let moved = row as i64 - self.next_row() as i64;
        // SAFETY: the server's next fetch adds one to the index before it uses it, also to an
        // unsigned -1. Its last has set up the relation's counters, if there are to be any.
        unsafe {
            (*self.descriptor).rs_cindex = (row as i32 - self.lag()) as _;
            let Some(table) = (*self.descriptor().rs_base.rs_rd).pgstat_info.as_mut() else {
                return;
            };
            #[cfg(not(since_pg16))]
            let counts =
                [&mut table.t_counts.t_tuples_returned, &mut table.t_counts.t_tuples_fetched];
            #[cfg(since_pg16)]
            let counts = [&mut table.counts.tuples_returned, &mut table.counts.tuples_fetched];
            *counts[usize::from(self.scan.is_bitmap)] += moved;
        }
    }

    /// Puts a row in the scan's slot, as a fetch would have.
    ///
    /// # Safety
    /// `row` is below [`Self::rows`].
    #[inline]
    pub unsafe fn store(self, row: usize) {
        // SAFETY: a visible tuple has a line pointer in use. The block's number is already set.
        unsafe {
            let (page, number) = (self.header(), self.descriptor().rs_vistuples[row]);
            let item = &*(*page).pd_linp.as_ptr().add(usize::from(number) - 1);
            let tuple = &raw mut (*self.descriptor).rs_ctup;
            (*tuple).t_data = page.byte_add(item.lp_off() as usize).cast();
            (*tuple).t_len = item.lp_len();
            (*tuple).t_self.ip_posid = number;
            raw::ExecStoreBufferHeapTuple(tuple, self.scan.scan.slot(), self.descriptor().rs_cbuf);
        }
    }
}
