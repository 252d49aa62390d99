//! An Agg node, as the scans below it see it.

use jit_program::Storage;
use pgrx::pg_sys::AggStrategy::{AGG_HASHED, AGG_PLAIN};
use pgrx::pg_sys::{self, AggState};

use super::expr::Expr;
use super::scan::Feed;
use super::tupdesc;
use super::watch::ResetWatch;

#[derive(Clone, Copy, Debug)]
pub struct Agg(*mut AggState);

impl Agg {
    /// The node, if it is a plain or hashed aggregation of one grouping set that reads rows and
    /// not partial states. Such a node drains its input before it returns anything.
    ///
    /// # Safety
    /// `node` is an `AggState` that has its aggregates, and outlives the result.
    pub(super) unsafe fn new(node: *mut AggState) -> Option<Self> {
        // SAFETY: as the caller promises.
        let (state, plan) = unsafe { (&*node, &*(*node).ss.ps.plan.cast::<pg_sys::Agg>()) };
        let combines = state.aggsplit & pg_sys::AGGSPLITOP_COMBINE != 0;
        let is_simple =
            [AGG_PLAIN, AGG_HASHED].contains(&state.aggstrategy) && plan.groupingSets.is_null();
        let has_work = state.numtrans > 0 || state.aggstrategy == AGG_HASHED;
        (is_simple && !combines && has_work).then_some(Self(node))
    }

    fn state(&self) -> &AggState {
        // SAFETY: as promised to `new`.
        unsafe { &*self.0 }
    }

    fn plan(&self) -> &pg_sys::Agg {
        // SAFETY: a node's state points to its plan.
        unsafe { &*self.state().ss.ps.plan.cast() }
    }

    fn is_hashed(self) -> bool {
        self.state().aggstrategy == AGG_HASHED
    }

    pub fn scans(self) -> Vec<Feed> {
        // SAFETY: a node's children are initialised before it is.
        unsafe { Feed::all_of(self.0.cast()) }
    }

    /// The steps that advance the states of a group that is in memory.
    pub fn transitions(self) -> Option<Expr> {
        // SAFETY: the current phase, once there is one, is the only one that reads input.
        unsafe { Expr::of_node(self.state().phase.as_ref()?.evaltrans_cache[0][0]) }
    }

    /// The grouping columns of its input.
    pub fn keys(self) -> Vec<(usize, Storage)> {
        let plan = self.plan();
        // SAFETY: the plan has so many columns, and the child has a result type.
        unsafe {
            let input = tupdesc::layout((*self.state().ss.ps.lefttree).ps_ResultTupleDesc);
            let indexes =
                (0..plan.numCols as usize).map(|key| *plan.grpColIdx.add(key) as usize - 1);
            indexes.map(|index| (index, input.columns[index].storage)).collect()
        }
    }

    /// The bytes that its hash table may take.
    pub fn memory_limit(self) -> usize {
        self.state().hash_mem_limit
    }

    /// The planner's guess at the share of its input rows that start a group.
    pub fn estimated_novelty(self) -> f64 {
        // SAFETY: the plan has a child.
        self.plan().numGroups as f64 / unsafe { (*self.plan().plan.lefttree).plan_rows }.max(1.0)
    }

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

    /// Whether it has since the last call. The first call says so too.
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
