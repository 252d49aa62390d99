//! What the pipelines below one Hash Join know of its table: a bit for each hash that it has.
//!
//! The join compares hashes before anything else. So a row whose bit is clear has no effect on it,
//! and need never leave the loop.

use jit_kernels::{Buffer, Memory};
use jit_program::{Address, HashBits, Outcome};

use crate::pg::memory;
use crate::pg::node::hash_join::HashJoin;
use crate::pg::watch::ResetWatch;
use crate::stats::Counter;
use crate::tier::{Payoff, policy};

/// The least bits per inner row. 16 gives about 6% false positives.
const BITS_PER_ROW: usize = 16;
const OFF: HashBits = HashBits { words: Address::NULL, mask: 0 };

/// Generated code finds the bits at its address.
#[repr(C)]
pub struct Sieve {
    bits: HashBits,
    node: HashJoin,
    watch: ResetWatch,
    memory: Memory,
    table: Table,
    payoff: Payoff,
}

enum Table {
    /// There is none yet, or its rows are in several batches.
    Unusable,
    /// It is marked only after so many more calls, so that a short scan loses nothing.
    Unmarked {
        rows: usize,
        patience: usize,
    },
    Marked(Buffer<u64>),
}

/// # Safety
/// The unsafe ones are called only while the join's outer side is being asked for a row.
impl Sieve {
    /// Can raise an ERROR.
    pub(super) fn new(node: HashJoin, memory: &Memory) -> Self {
        let (watch, memory) = (node.watch(), memory.with_budget(memory::hash_limit()));
        let payoff = Payoff::new(policy::SIEVING, true);
        Self { bits: OFF, node, watch, memory, table: Table::Unusable, payoff }
    }

    /// True if the code is to test the rows of this call.
    #[inline]
    pub(super) unsafe fn catch_up(&mut self) -> bool {
        // SAFETY: as the caller promises.
        unsafe {
            if !self.watch.is_watching() {
                self.meet_table();
            }
            self.payoff.begin_call();
            if let Table::Unmarked { rows, patience } = &mut self.table {
                *patience = patience.saturating_sub(1);
                if let (0, true, rows) = (*patience, self.payoff.is_paying(), *rows) {
                    self.mark(rows);
                }
            }
        }
        self.bits = match &self.table {
            Table::Marked(words) if self.payoff.is_paying() && self.node.has_had_a_row() => {
                HashBits {
                    words: words.as_ptr().into(),
                    mask: words.len() * u64::BITS as usize - 1,
                }
            }
            _ => OFF,
        };
        self.bits.mask != 0
    }

    #[inline]
    pub(super) fn observe(&mut self, rows: usize, outcome: Outcome) {
        if self.bits.mask != 0 {
            self.payoff.count(rows, outcome.has_row());
        }
    }

    #[cold]
    unsafe fn meet_table(&mut self) {
        // SAFETY: as the caller promises.
        let Some(rows) = (unsafe { self.node.watch_table(&mut self.watch) }) else {
            self.table = Table::Unusable;
            return;
        };
        self.table = Table::Unmarked { rows, patience: policy::calls_before_sieving(rows) };
        let is_promising = policy::is_sieve_promising(rows, self.node.estimated_yield());
        self.payoff = Payoff::new(policy::SIEVING, is_promising);
    }

    #[cold]
    unsafe fn mark(&mut self, rows: usize) {
        let bits = (rows.max(64) * BITS_PER_ROW).next_power_of_two().min(1 << u32::BITS);
        // Marking can raise an ERROR, so this frame must not own the words.
        let words = self.memory.filled(0, bits / u64::BITS as usize);
        self.table = words.map_or(Table::Unusable, Table::Marked);
        if let Table::Marked(words) = &mut self.table
            // SAFETY: as the caller promises, and `meet_table` has seen that the table has all rows.
            && unsafe { self.node.mark_hashes(words) }
        {
            return Counter::Sieves.add(1);
        }
        self.table = Table::Unusable;
    }
}
