//! What the scans below one Agg node know of its groups.

use jit_kernels::groups::Groups;
use jit_program::Outcome;

use super::tally::Tally;
use crate::decode::scan::key_words;
use crate::pg::agg_node::Agg;
use crate::pg::watch::ResetWatch;

/// The rows over which the share that start a group is taken, which is high at first however few
/// groups there are. The short one is for aggregations that the planner expects to merge little.
const GROUP_WINDOW: usize = 1 << 17;
const SHORT_GROUP_WINDOW: usize = 1 << 14;
/// Beyond this share, looking for a row's group before PostgreSQL does costs more than it saves.
const MOST_NOVELTY: f64 = 0.7;
/// More would not stay in the processor's caches, and so not be faster than PostgreSQL's table.
const MOST_GROUP_BYTES: usize = 16 << 20;

/// Generated code finds the groups at its address.
#[repr(C)]
pub struct Grouping {
    groups: Groups,
    node: Agg,
    watch: ResetWatch,
    /// Whether the node has just been given a row of an unknown group.
    is_learning: bool,
    tally: Tally,
    pays: bool,
}

impl Grouping {
    pub fn new(node: Agg) -> Self {
        let groups =
            Groups::new(key_words(&node.keys()), (node.memory_limit() / 4).min(MOST_GROUP_BYTES));
        let window =
            if node.estimated_novelty() > MOST_NOVELTY { SHORT_GROUP_WINDOW } else { GROUP_WINDOW };
        Self {
            groups,
            node,
            watch: node.watch(),
            is_learning: false,
            tally: Tally::new(window),
            pays: true,
        }
    }

    /// Takes in what the node has done since it was last given a row.
    #[inline]
    pub fn catch_up(&mut self) {
        if self.node.has_dropped_groups(&mut self.watch) {
            self.groups.clear();
        }
        if std::mem::take(&mut self.is_learning) && self.node.last_states() != 0 {
            self.groups.learn(self.node.last_states());
        }
    }

    /// Takes in a run of the loop. False once fusing has ceased to pay.
    #[inline]
    pub fn observe(&mut self, absorbed: usize, outcome: Outcome) -> bool {
        let novelty = self.tally.count(absorbed, outcome != Outcome::Exhausted);
        self.pays &= novelty.is_none_or(|share| share < MOST_NOVELTY);
        self.is_learning = self.pays && outcome == Outcome::Ungrouped;
        self.pays
    }
}
