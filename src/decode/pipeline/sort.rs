//! The sink that puts rows into the sort of the node above.

use jit_program::{Address, Comparison, Helper, Path, Value};

use super::{RowLoop, Tally};
use crate::decode::rows::RowId;
use crate::pg::node::sort::Sort;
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
            self.drop_rows(Vec::from_iter(dropped), input.node.node(), Tally::BeyondBound);
        }
        self.put_in_sort(row, feeder);
    }

    /// Sorts the row on another path, if there is one, on which the sink has not taken it.
    pub(super) fn sort_row_on(
        &mut self,
        path: Option<Path>,
        row: RowId,
        sort: Sort,
        feeder: Address,
    ) {
        let Some(path) = self.count_on(Vec::from_iter(path), sort.node(), Tally::Sorted) else {
            return;
        };
        let (rest, feeder) = (self.decoder.b.suspend(), self.decoder.b.bind(feeder));
        self.decoder.b.resume(path);
        self.put_in_sort(row, feeder);
        self.decoder.b.meet(rest);
    }

    fn put_in_sort(&mut self, row: RowId, feeder: Value) {
        let slot = self.decoder.put_in_slot(row);
        self.decoder.b.helper(Helper::PutInSort, &[feeder, slot]);
        self.finished.extend(self.decoder.b.suspend());
    }
}
