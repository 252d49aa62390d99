//! A Sort node.

use jit_program::Address;
use pgrx::pg_sys::{self, MemoryContext, NodeTag, Oid, SortState};

use super::plan_state::Node;
use crate::pg::watch::ResetWatch;

#[derive(Clone, Copy, Debug)]
pub struct Sort(Node);

#[derive(Clone, Copy)]
pub struct SortKey {
    pub column: usize,
    pub operator: Oid,
}

impl Sort {
    /// `None` for any other node.
    pub fn new(node: Node) -> Option<Self> {
        (node.tag() == NodeTag::T_Sort).then_some(Self(node))
    }

    pub fn node(self) -> Node {
        self.0
    }

    fn state(&self) -> &SortState {
        // SAFETY: the tag says what the node is.
        unsafe { &*self.0.pointer().cast() }
    }

    pub fn keys(self) -> impl Iterator<Item = SortKey> {
        // SAFETY: a node's state points to its plan, whose arrays have this length.
        unsafe {
            let plan = &*self.state().ss.ps.plan.cast::<pg_sys::Sort>();
            (0..plan.numCols as usize).map(|key| SortKey {
                column: *plan.sortColIdx.add(key) as usize - 1,
                operator: *plan.sortOperators.add(key),
            })
        }
    }

    /// Whether a LIMIT has told it how many rows are wanted.
    pub fn is_bounded(self) -> bool {
        self.state().bounded
    }

    /// Whether it keeps its rows for a rescan, a mark or a backward fetch.
    pub fn is_read_again(self) -> bool {
        self.state().randomAccess
    }

    /// True if it is filling another sort than at the last call, and on the first call.
    ///
    /// # Safety
    /// It is asking for an input row.
    #[inline]
    pub unsafe fn has_begun_anew(self, watch: &mut ResetWatch) -> bool {
        unsafe extern "C-unwind" {
            fn jit_memory_of_sort(node: *mut pg_sys::PlanState) -> MemoryContext;
        }
        let is_new = !watch.is_watching();
        if is_new {
            // SAFETY: the sort is live, and its memory is deleted when it ends.
            unsafe { watch.watch(jit_memory_of_sort(self.0.pointer())) };
        }
        is_new
    }
}

unsafe extern "C-unwind" {
    fn jit_new_feeder(node: *mut pg_sys::PlanState) -> Feeder;
    fn jit_begin_feeding(feeder: Feeder) -> bool;
}

/// That of `bitcode/sort_node_called.c`, which puts rows into a node's sort. It lies in the query's
/// memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Feeder(pub Address);

/// Either can raise an ERROR.
impl Feeder {
    pub fn new(node: Sort) -> Self {
        // SAFETY: the node is a Sort.
        unsafe { jit_new_feeder(node.0.pointer()) }
    }

    /// Adopts the current sort, unless that has been done. False if it cannot be fed by us.
    ///
    /// # Safety
    /// The node is asking for an input row.
    #[inline]
    pub unsafe fn begin(self) -> bool {
        // SAFETY: as the caller promises.
        unsafe { jit_begin_feeding(self) }
    }
}
