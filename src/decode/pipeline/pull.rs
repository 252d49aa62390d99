//! The source that takes rows from any node, by calling its own function.

use jit_program::{Address, Comparison, Field, Helper, Outcome, Place};

use super::RowLoop;
use crate::decode::rows::{Row, RowId, SlotRow};
use crate::plan::source::Pull;
use crate::plan::stage::Work;

impl RowLoop<'_> {
    pub(super) fn pulled_row(&mut self, pull: Pull) -> RowId {
        let pipeline = self.pipeline;
        let b = &mut self.decoder.b;
        let function = b.load(Place::of(self.frame, Field::FrameProduce));
        let node = b.bind(Address::from(pull.node.pointer()));
        let slot = b.helper(Helper::PullRow, &[function, node]);
        let has_ended = b.compare_zero(Comparison::Eq, slot);
        let ended = b.split(has_ended);
        self.leave_before_row(ended, Outcome::Ended);

        // A row that fails the first qual is deformed only as far as that reads.
        let qual_width = pipeline.stages.first().and_then(|stage| match &stage.work {
            Work::Filter(qual) => qual.columns(qual.input).max().map(|last| last + 1),
            _ => None,
        });
        let widths = qual_width.into_iter().chain([pipeline.source_width()]).collect();
        self.decoder.add_row(Row::InSlot(SlotRow::deformed_by(slot, pull.row_type(), widths)))
    }
}
