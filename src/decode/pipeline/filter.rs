//! The stages that drop rows: a qual, and a bitmap's recheck.

use jit_program::{Comparison, Field, Helper, Place, Value};

use super::RowLoop;
use crate::decode::rows::RowId;
use crate::plan::Body;

impl<'a> RowLoop<'a> {
    /// `position` is that of the stage, and so of its count in the frame.
    pub(super) fn filter(&mut self, row: RowId, qual: &'a Body, position: usize) {
        self.drop_failing(row, qual);
        self.count_passed(position);
    }

    pub(super) fn recheck(&mut self, row: RowId, qual: &'a Body, position: usize) {
        let b = &mut self.decoder.b;
        let needs_recheck = b.load(Place::of(self.frame, Field::FrameNeedsRecheck));
        let is_exact = b.not(needs_recheck);
        let exact = b.split(is_exact);
        // What the recheck prepares is not there for the rows of exact pages.
        let rows = self.decoder.rows.clone();
        self.drop_failing(row, qual);
        self.decoder.rows = rows;
        self.decoder.b.meet(exact);
        self.count_passed(position);
    }

    fn drop_failing(&mut self, row: RowId, qual: &'a Body) {
        if let Ok(steps) = &qual.steps {
            let fused = self.evaluate(row, qual.input, steps, Value::ZERO);
            return self.finished.extend(fused.failed);
        }
        self.decoder.supply(row, qual.input);
        let b = &mut self.decoder.b;
        let state = b.bind(qual.expr.address());
        let passes = b.helper(Helper::CallQual, &[state, self.decoder.context]);
        let fails = b.compare_zero(Comparison::Eq, passes);
        self.finished.extend(b.split(fails));
    }

    fn count_passed(&mut self, position: usize) {
        if self.decoder.b.is_reachable() {
            self.decoder.b.increment(Place::at(self.frame, Field::FramePassed, position));
        }
    }
}
