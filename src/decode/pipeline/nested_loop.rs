//! The candidates of a nested loop: the rows of its inner plan, which is run anew for each outer row.

use jit_program::{Address, Comparison, Field, Helper, Place, Value};

use super::RowLoop;
use super::join::Round;
use crate::decode::rows::{Row, RowId, SlotRow};
use crate::plan::join::Join;

impl RowLoop<'_> {
    /// The loop needs no cursor, so this gives zero.
    pub(super) fn restart_inner(
        &mut self,
        outer: RowId,
        join: &Join,
        parameters: &[(usize, usize)],
    ) -> Value {
        self.decoder.prepare(outer, &Vec::from_iter(parameters.iter().map(|&(_, column)| column)));
        let context = self.decoder.b.bind(Address::from(join.node.node().context()));
        let all = self.decoder.b.load(Place::of(context, Field::Params));
        for &(id, column) in parameters {
            let column = self.decoder.column(outer, column);
            self.decoder.b.store_nullable(
                [Field::ParamValue, Field::ParamNull].map(|it| Place::at(all, it, id)),
                column,
            );
        }
        let node = self.decoder.b.bind(join.node.node().address());
        self.decoder.b.helper(Helper::RestartInner, &[node]);
        Value::ZERO
    }

    pub(super) fn next_of_inner(&mut self, join: &Join) -> Round {
        let b = &mut self.decoder.b;
        let node = b.bind(join.node.node().address());
        let candidate = b.helper(Helper::PullInner, &[node]);
        let is_exhausted = b.compare_zero(Comparison::Eq, candidate);
        Round { candidate, next: Value::ZERO, exhausted: b.split(is_exhausted), other_hash: None }
    }

    pub(super) fn inner_row_of_slot(&mut self, slot: Value, join: &Join, width: usize) -> RowId {
        let row = SlotRow::deformed_by(slot, join.node.inner().result_type(), vec![width]);
        self.decoder.add_row(Row::InSlot(row))
    }
}
