//! An Agg node, as the pipelines below it see it.

use jit_program::Storage;
use pgrx::pg_sys::AggStrategy::{AGG_HASHED, AGG_SORTED};
use pgrx::pg_sys::{self, AggState, ExprContext, NodeTag};

use super::plan_state::Node;
use crate::pg::expr::Expr;
use crate::pg::watch::ResetWatch;

#[derive(Clone, Copy, Debug)]
pub struct Agg(Node);

/// The plan.
impl Agg {
    /// `None` for any other node.
    pub fn new(node: Node) -> Option<Self> {
        (node.tag() == NodeTag::T_Agg).then_some(Self(node))
    }

    pub fn node(self) -> Node {
        self.0
    }

    #[inline]
    fn state(&self) -> &AggState {
        // SAFETY: the tag says what the node is.
        unsafe { &*self.0.pointer().cast() }
    }

    fn plan(&self) -> &pg_sys::Agg {
        // SAFETY: a node's state points to its plan.
        unsafe { &*self.state().ss.ps.plan.cast() }
    }

    fn is_hashed(self) -> bool {
        self.state().aggstrategy == AGG_HASHED
    }

    pub fn is_sorted(self) -> bool {
        self.state().aggstrategy == AGG_SORTED
    }

    pub fn has_grouping_sets(self) -> bool {
        !self.plan().groupingSets.is_null()
    }

    /// Whether its input is the partial states of other Agg nodes.
    pub fn combines(self) -> bool {
        self.state().aggsplit & pg_sys::AGGSPLITOP_COMBINE != 0
    }

    /// Whether it does anything with an input row.
    pub fn has_work(self) -> bool {
        self.state().numtrans > 0 || self.plan().numCols > 0
    }

    /// The context in which it evaluates its transitions.
    pub fn row_context(self) -> *mut ExprContext {
        self.state().tmpcontext
    }

    /// The steps that advance the states of a group that is in memory.
    pub fn transitions(self) -> Option<Expr> {
        // SAFETY: the current phase, once there is one, is the only one that reads input.
        unsafe { Expr::of_node(self.state().phase.as_ref()?.evaltrans_cache[0][0]) }
    }

    /// The grouping columns of its input.
    pub fn keys(self) -> Vec<(usize, Storage)> {
        let (plan, input) = (self.plan(), self.input().result_type().layout());
        // SAFETY: the plan has so many columns.
        let index = |key: usize| unsafe { *plan.grpColIdx.add(key) } as usize - 1;
        (0..plan.numCols as usize)
            .map(index)
            .map(|index| (index, input.columns[index].storage))
            .collect()
    }

    fn input(self) -> Node {
        self.0.outer().expect("an Agg node has an input")
    }

    /// The bytes that its hash table may take.
    pub fn memory_limit(self) -> usize {
        self.state().hash_mem_limit
    }

    /// The planner's guess at the share of its input rows that start a group.
    pub fn estimated_novelty(self) -> f64 {
        self.plan().numGroups as f64 / self.input().estimated_rows().max(1.0)
    }
}

/// The groups of a plain or hashed aggregation without grouping sets.
impl Agg {
    /// The states that the last input row went into. Zero if the row may have been spilled.
    pub fn last_states(self) -> usize {
        let state = self.state();
        // The groups of a DISTINCT have none, and any word but zero serves.
        if state.numtrans == 0 {
            return usize::from(!state.hash_spill_mode);
        }
        // SAFETY: there is one grouping set, so either array has one element.
        unsafe { *if self.is_hashed() { state.hash_pergroup } else { state.pergroups } as usize }
    }

    /// Whether its next row, of whichever group, will make its hash table grow. The table's size
    /// decides the order in which the groups come out.
    #[inline]
    pub fn is_due_to_grow(self) -> bool {
        let state = self.state();
        self.is_hashed() && !state.hash_spill_mode && {
            // SAFETY: there is one grouping set, which has its table while the node reads input.
            let table = unsafe { &*(*(*state.perhash).hashtable).hashtab };
            table.members >= table.grow_threshold
        }
    }

    /// For [`Self::has_dropped_groups`]. Can raise an ERROR.
    pub fn watch(self) -> ResetWatch {
        // SAFETY: the query's memory outlasts that of the states.
        unsafe { ResetWatch::new(self.state().ss.ps.state) }
    }

    /// True if the node has freed its group states since the last call, and on the first call.
    #[inline]
    pub fn has_dropped_groups(self, watch: &mut ResetWatch) -> bool {
        let (state, dropped) = (self.state(), !watch.is_watching());
        if dropped {
            // SAFETY: there is one grouping set, whose states live in this context.
            unsafe {
                let context = if self.is_hashed() { state.hashcontext } else { *state.aggcontexts };
                watch.watch((*context).ecxt_per_tuple_memory);
            }
        }
        dropped
    }
}
