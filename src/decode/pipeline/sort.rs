//! The sink that puts rows into the sort of the node above.

use jit_program::{Address, Comparison, Helper};

use super::RowLoop;
use crate::decode::rows::RowId;
use crate::plan::sink::SortInput;

impl RowLoop<'_> {
    pub(super) fn sort(&mut self, row: RowId, input: &SortInput, feeder: Address) {
        let feeder = self.decoder.b.bind(feeder);
        // Under a LIMIT most rows are dropped for their first key, and their others are never read.
        if let Some(column) = input.bounded_by {
            self.decoder.prepare(row, &[column]);
            let key = self.decoder.column(row, column);
            let b = &mut self.decoder.b;
            let is_beyond = b.helper(Helper::IsBeyondBound, &[feeder, key.value, key.null]);
            let is_beyond = b.compare_zero(Comparison::Ne, is_beyond);
            let dropped = b.split(is_beyond);
            self.drop_rows(Vec::from_iter(dropped), input.node.node(), super::Tally::BeyondBound);
        }
        let slot = self.decoder.put_in_slot(row);
        self.decoder.b.helper(Helper::PutInSort, &[feeder, slot]);
        self.finished.extend(self.decoder.b.suspend());
    }
}
