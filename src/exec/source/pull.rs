//! The source that has the code call a node's own function for each row.

use jit_program::{Frame, Outcome};
use pgrx::pg_sys::MemoryContext;

use crate::pg::memory;
use crate::pg::node::Node;
use crate::pg::node::scan::Scan;
use crate::pg::raw::Produce;

/// The code comes back to its driver after so many rows, which is when tiers change.
const ROWS_PER_RUN: usize = 256;

pub struct Pull {
    scan: Option<Scan>,
    /// Not the node's own, which it may reset at any time, or not have.
    pub(super) row_memory: MemoryContext,
}

impl Pull {
    /// Can raise an ERROR.
    pub(super) fn new(node: Node, scan: Option<Scan>) -> Self {
        // SAFETY: the node's executor outlives its pipelines' use of this.
        Self { scan, row_memory: unsafe { memory::for_rows(node.executor()) } }
    }

    #[inline]
    pub(super) fn offer_rows(frame: &mut Frame, function: Produce) {
        (frame.row, frame.end) = (0, ROWS_PER_RUN);
        frame.produce = (function as *const ()).into();
    }

    /// # Safety
    /// As for [`super::Source`].
    #[inline]
    pub(super) unsafe fn run(&self, code: impl FnOnce() -> Outcome) -> Outcome {
        match self.scan {
            // SAFETY: as the caller promises.
            Some(scan) => unsafe { scan.without_qual_and_projection(code) },
            None => code(),
        }
    }
}
