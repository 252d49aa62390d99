//! The candidates of a merge join: the next rows of its inner plan that have the outer row's keys.

use jit_program::{Address, Comparison, Helper, Outcome, Value};

use super::RowLoop;
use super::join::Round;
use crate::decode::cells;
use crate::decode::rows::RowId;
use crate::pg::node::merge_join::MergeKey;
use crate::plan::join::Join;

impl RowLoop<'_> {
    /// Gives the loop's cursor, which says whether the outer row has had a candidate.
    pub(super) fn load_outer_keys(&mut self, outer: RowId, keys: &[MergeKey]) -> Value {
        self.decoder.prepare(outer, &Vec::from_iter(keys.iter().map(|key| key.outer)));
        for key in keys {
            let value = self.decoder.column(outer, key.outer);
            cells::store(&mut self.decoder.b, key.cell, value);
        }
        Value::ZERO
    }

    pub(super) fn next_of_merge(&mut self, join: &Join, keys: &[MergeKey], cursor: Value) -> Round {
        let columns = Vec::from_iter(keys.iter().map(|key| key.inner as i32));
        let address = Address::from(columns.as_ptr());
        self.decoder.keep(columns);
        let b = &mut self.decoder.b;
        let args = [b.bind(join.node.node().address()), b.bind(address), cursor];
        let candidate = b.helper(Helper::MergeInner, &args);
        if !join.rules.fills_outer {
            // No later outer row can have a partner, and PostgreSQL reads none of them.
            let is_over = b.split_uncovered(candidate);
            b.end(is_over, |b| Self::leave_after_row(b, self.frame, self.index, Outcome::Ended));
        }
        let is_exhausted = b.compare_zero(Comparison::Eq, candidate);
        let exhausted = b.split(is_exhausted);
        Round { candidate, next: Value::word(1), exhausted, other_hash: None }
    }
}
