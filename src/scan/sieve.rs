//! What the scans below one Hash Join know of its table: a bit for each hash that it has.
//!
//! The join compares hashes before anything else. So a row whose bit is clear has no effect on it,
//! and need never leave the scan's loop.

use std::ptr;

use jit_kernels::{Buffer, Memory};

use super::tally::Tally;
use crate::pg::hash_join::HashJoin;
use crate::pg::memory;
use crate::pg::watch::ResetWatch;
use crate::stats::Counter;

/// At least. One row in so many passes although it has no partner.
const BITS_PER_ROW: usize = 16;
/// Marking this many rows of the table takes about as long as one row that is sieved out saves.
const MARKS_PER_SAVING: usize = 8;
/// A table with no more rows is marked whatever the planner expects.
const FEW_ROWS: usize = 4096;
/// A row that passes is hashed twice. Beyond this share of them, sieving does not pay.
const MOST_PASSING: f64 = 0.6;
/// The rows over which that share is taken.
const WINDOW: usize = 4096;

/// Generated code reads its first two members.
#[repr(C)]
pub struct Sieve {
    address: *const u64,
    mask: usize,
    node: HashJoin,
    watch: ResetWatch,
    memory: Memory,
    table: Table,
    tally: Tally,
    pays: bool,
    /// The windows to wait before it is tried again, and those that the last failure had it wait.
    rest: u32,
    last_rest: u32,
}

enum Table {
    /// There is none yet, or its rows are in several batches.
    Unusable,
    /// It is marked only after so many more rows, so that a short scan loses nothing.
    Unmarked {
        rows: usize,
        patience: usize,
    },
    Marked(Buffer<u64>),
}

impl Sieve {
    /// Can raise an ERROR.
    pub fn new(node: HashJoin, memory: &Memory) -> Self {
        let (watch, table, tally) = (node.watch(), Table::Unusable, Tally::new(WINDOW));
        Self {
            address: ptr::null(),
            mask: 0,
            node,
            watch,
            memory: memory.with_budget(memory::hash_limit()),
            table,
            tally,
            pays: false,
            rest: 0,
            last_rest: 0,
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.mask != 0
    }

    /// Takes in what the node has done since it was last given a row.
    ///
    /// # Safety
    /// One of its scans is being asked for a row.
    #[inline]
    pub unsafe fn catch_up(&mut self) {
        let is_wanted = self.is_on() || self.node.has_matched();
        self.count(usize::from(!is_wanted), is_wanted);
        // SAFETY: as the caller promises.
        unsafe {
            if !self.watch.is_watching() {
                self.meet_table();
            }
            if let Table::Unmarked { rows, patience } = &mut self.table {
                *patience = patience.saturating_sub(1);
                if let (0, true, rows) = (*patience, self.pays, *rows) {
                    self.mark(rows);
                }
            }
        }
        (self.address, self.mask) = match &self.table {
            Table::Marked(words) if self.pays && self.node.has_had_a_row() => {
                (words.as_ptr(), words.len() * u64::BITS as usize - 1)
            }
            _ => (ptr::null(), 0),
        };
    }

    /// Counts rows that the join had no use for, and perhaps one that it had.
    #[inline]
    pub fn count(&mut self, unwanted: usize, wanted: bool) {
        let Some(share) = self.tally.count(unwanted, wanted) else { return };
        self.rest = self.rest.saturating_sub(1);
        // While it is off, rows that only fail the join's filter look as if it would pay.
        if self.is_on() && self.pays && share >= MOST_PASSING {
            self.last_rest = self.last_rest.saturating_mul(2).max(1);
            self.rest = self.last_rest;
        }
        self.pays = share < MOST_PASSING && self.rest == 0;
    }

    #[cold]
    unsafe fn meet_table(&mut self) {
        // SAFETY: as for `catch_up`.
        let rows = unsafe { self.node.watch_table(&mut self.watch) };
        self.table = rows.map_or(Table::Unusable, |rows| Table::Unmarked {
            rows,
            patience: rows / MARKS_PER_SAVING,
        });
        self.pays = rows <= Some(FEW_ROWS) || self.node.estimated_yield() < MOST_PASSING;
    }

    #[cold]
    unsafe fn mark(&mut self, rows: usize) {
        let bits = (rows.max(64) * BITS_PER_ROW).next_power_of_two().min(1 << u32::BITS);
        let count = bits / u64::BITS as usize;
        // Marking can raise an ERROR, so this frame must not own the words.
        self.table = self.memory.filled(0, count).map_or(Table::Unusable, Table::Marked);
        if let Table::Marked(words) = &mut self.table
            // SAFETY: as for `catch_up`, which has seen that the table has all rows.
            && unsafe { self.node.mark_hashes(words) }
        {
            return Counter::Sieves.add(1);
        }
        self.table = Table::Unusable;
    }
}
