//! The allowance for one known difference: hashed groups can come in another order than with
//! `jit = off` if the aggregation spills, or if its table is crowded.
//!
//! A query in which that can happen is drawn again, as one whose order is free. To end the
//! allowance, delete this file and what the compiler then misses.

use super::Generator;
use super::settings::SMALL_WORK_MEM;
use crate::fuzz::query::Query;

/// The most groups that any aggregation of a query can have. DISTINCT, UNION and the inner side of
/// a semi join count too, since the planner may give each a HashAggregate.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Groups {
    None,
    /// About as many as a small table has rows.
    Few,
    Many,
}

pub fn may_differ(query: &Query, groups: Groups) -> bool {
    let has = |setting: &str| query.settings.iter().any(|each| each == setting);
    let may_spill = groups > Groups::None && has(SMALL_WORK_MEM);
    !has("enable_hashagg = off") && (may_spill || groups == Groups::Many)
}

impl Generator<'_> {
    /// Records an aggregation over the rows in scope.
    pub(super) fn note_groups(&mut self, has_few_keys: bool) {
        let has_many_rows = self.is_large || self.fan_outs > 1;
        let groups = if has_many_rows && !has_few_keys { Groups::Many } else { Groups::Few };
        self.groups = self.groups.max(groups);
    }
}
