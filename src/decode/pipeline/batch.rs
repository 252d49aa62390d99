//! The source that reads the outer rows which a hash join has saved for its current batch.

use jit_program::{Comparison, Field, Helper, Outcome, Place, Value};

use super::RowLoop;
use crate::decode::rows::RowId;
use crate::pg::node::hash_join::{HashJoin, Side};

impl RowLoop<'_> {
    /// Also gives the hash that was saved with the row.
    pub(super) fn saved_row(&mut self, join: HashJoin) -> (RowId, Value) {
        let b = &mut self.decoder.b;
        let args = [join.join().node().address(), join.input(Side::Outer).new_former()]
            .map(|it| b.bind(it));
        let saved = b.helper(Helper::NextSavedRow, &args);
        let has_ended = b.compare_zero(Comparison::Eq, saved);
        let ended = b.split(has_ended);
        self.leave_before_row(ended, Outcome::Ended);

        let hash = self.decoder.b.load(Place::of(saved, Field::JoinRowHash));
        let layout = self.pipeline.layout.as_ref().expect("saved rows have a layout");
        (
            self.stored_join_row(
                saved,
                layout,
                self.pipeline.source_width(),
                join.slot(Side::Outer),
            ),
            hash,
        )
    }
}
