//! What the pipelines below one Agg node know of its groups.

use jit_kernels::Memory;
use jit_kernels::groups::Groups;
use jit_program::Outcome;

use crate::kernels::without_panic;
use crate::pg::node::agg::Agg;
use crate::pg::watch::ResetWatch;
use crate::plan;
use crate::tier::{Payoff, policy};

/// More would not stay in the processor's caches, and so not be faster than PostgreSQL's table.
const MOST_BYTES: usize = 16 << 20;
/// Enough for the first table, however wide the key.
const LEAST_BYTES: usize = 32 << 10;

/// Generated code finds the groups at its address.
#[repr(C)]
pub struct Aggregate {
    groups: Groups,
    node: Agg,
    watch: ResetWatch,
    /// True if the node has just been given a row of an unknown group.
    is_learning: bool,
    /// False after a panic, which may have left the groups in any state.
    is_sound: bool,
    payoff: Payoff,
}

impl Aggregate {
    /// `None` if there is no room. Can raise an ERROR.
    pub(super) fn new(plan: &plan::sink::Aggregate, memory: &Memory) -> Option<Self> {
        let (node, watch) = (plan.node, plan.node.watch());
        let budget = (node.memory_limit() / 4).clamp(LEAST_BYTES, MOST_BYTES);
        let groups = Groups::new(plan.key_words(), &memory.with_budget(budget))?;
        let payoff = Payoff::new(policy::grouping_trial(node.estimated_novelty()), true);
        Some(Self { groups, node, watch, is_learning: false, is_sound: true, payoff })
    }

    /// False if the node must be given the next row itself.
    #[inline]
    pub(super) fn catch_up(&mut self) -> bool {
        let has_dropped_groups = self.node.has_dropped_groups(&mut self.watch);
        let has_new_group = std::mem::take(&mut self.is_learning) && self.node.last_states() != 0;
        let updated = without_panic(|| {
            if has_dropped_groups {
                self.groups.clear();
            }
            if has_new_group {
                self.groups.learn(self.node.last_states());
            }
            Some(())
        });
        self.is_sound &= updated.is_some();
        self.payoff.begin_call() && self.is_sound && !self.node.is_due_to_grow()
    }

    #[inline]
    pub(super) fn observe(&mut self, rows: usize, outcome: Outcome) {
        self.payoff.count(rows, outcome.has_row());
        self.is_learning = outcome == Outcome::NewGroup;
    }
}
