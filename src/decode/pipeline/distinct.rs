//! The sinks that keep the rows which a Unique or a SetOp node knows already from it.

use jit_program::{Address, Helper, Value};

use super::{RowLoop, SetState};
use crate::decode::rows::RowId;
use crate::pg::node::distinct::{SetInput, Side, Unique};
use crate::plan::aggregate::Key;

impl RowLoop<'_> {
    pub(super) fn unique(&mut self, row: RowId, node: Unique, keys: &[Key], is_open: Address) {
        self.decoder.prepare(row, &Vec::from_iter(keys.iter().map(|&(index, _)| index)));
        let mut returned = Vec::from_iter(self.unless_open(is_open));
        returned.extend(self.other_group(row, keys, node.last_row()));
        self.finished.extend(self.decoder.b.suspend());
        self.decoder.b.meet(returned);
        self.return_row(row);
    }

    pub(super) fn count_in_set(&mut self, row: RowId, input: SetInput, state: &SetState) {
        self.decoder.store_columns(row, &Vec::from_iter(0..input.keys()), state.row);
        let (side, first_side) = input.sides();
        let side = match side {
            Side::Always(side) => Value::word(side.into()),
            Side::InColumn(column) => {
                self.decoder.prepare(row, &[column]);
                self.decoder.column(row, column).value
            }
        };
        let b = &mut self.decoder.b;
        let args = [b.bind(state.grouper), side, Value::word(first_side.into())];
        let counted = b.helper(Helper::CountInSet, &args);
        self.finished.extend(b.split_covered(counted));
        self.return_row(row);
    }
}
