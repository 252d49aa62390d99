//! The stages that drop rows: a qual, and a bitmap's recheck.

use jit_program::{Comparison, Field, Helper, Path, Place};

use super::{Purpose, RowLoop, Tally};
use crate::decode::rows::RowId;
use crate::pg::node::Node;
use crate::plan::Body;

impl<'a> RowLoop<'a> {
    pub(super) fn filter(&mut self, row: RowId, inner: Option<RowId>, qual: &'a Body, node: Node) {
        let mut failed = Vec::new();
        if let Some(verdicts) = self.verdicts.filter(|_| node == self.pipeline.nodes[0]) {
            let rejected = verdicts.split(&mut self.decoder.b, self.index);
            failed.extend(self.count_on(Vec::from_iter(rejected), node, Tally::RejectedAhead));
        }
        failed.extend(self.test(row, inner, qual));
        // A join's first filter is its join qual.
        self.drop_rows(
            failed,
            node,
            if inner.is_some() { Tally::SecondFilter } else { Tally::FirstFilter },
        );
    }

    pub(super) fn recheck(&mut self, row: RowId, qual: &'a Body, node: Node) {
        let b = &mut self.decoder.b;
        let needs_recheck = b.load(Place::of(self.frame, Field::FrameNeedsRecheck));
        let is_exact = b.not(needs_recheck);
        let exact = b.split(is_exact);
        // What the recheck prepares is not there for the rows of exact pages.
        let rows = self.decoder.rows.clone();
        let failed = self.test(row, None, qual);
        self.drop_rows(failed, node, Tally::SecondFilter);
        self.decoder.rows = rows;
        self.decoder.b.meet(exact);
    }

    /// Goes on where the qual holds, and gives the paths on which it does not.
    pub(super) fn test(&mut self, row: RowId, inner: Option<RowId>, qual: &'a Body) -> Vec<Path> {
        if qual.steps.is_ok() {
            return self.evaluate(row, inner, qual, Purpose::Effect).failed;
        }
        self.decoder.supply_all(row, inner, qual.input);
        let b = &mut self.decoder.b;
        let state = b.bind(qual.expr.address());
        let passes = b.helper(Helper::CallQual, &[state, self.decoder.context]);
        let fails = b.compare_zero(Comparison::Eq, passes);
        Vec::from_iter(b.split(fails))
    }
}
