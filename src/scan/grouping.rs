//! What the scans below one Agg node know of its groups.

use jit_kernels::Memory;
use jit_kernels::groups::{Groups, LONGEST_KEY};
use jit_program::Outcome;

use super::tally::Tally;
use crate::decode::scan::key_words;
use crate::kernels::without_panic;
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
/// Enough for the first table, however wide the key.
const LEAST_GROUP_BYTES: usize = 32 << 10;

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
    /// `None` if there is no room. Can raise an ERROR.
    pub fn new(node: Agg, memory: &Memory) -> Option<Self> {
        let watch = node.watch();
        let budget = (node.memory_limit() / 4).clamp(LEAST_GROUP_BYTES, MOST_GROUP_BYTES);
        let groups =
            Groups::new(key_words(&node.keys()).min(LONGEST_KEY), &memory.with_budget(budget))?;
        let window =
            if node.estimated_novelty() > MOST_NOVELTY { SHORT_GROUP_WINDOW } else { GROUP_WINDOW };
        Some(Self {
            groups,
            node,
            watch,
            is_learning: false,
            tally: Tally::new(window),
            pays: true,
        })
    }

    /// Takes in what the node has done since it was last given a row. False if the loop must not
    /// be used any more.
    #[inline]
    pub fn catch_up(&mut self) -> bool {
        let has_dropped_groups = self.node.has_dropped_groups(&mut self.watch);
        let is_learning = std::mem::take(&mut self.is_learning) && self.node.last_states() != 0;
        let updated = without_panic(|| {
            if has_dropped_groups {
                self.groups.clear();
            }
            if is_learning {
                self.groups.learn(self.node.last_states());
            }
            Some(())
        });
        self.pays &= updated.is_some();
        self.pays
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
