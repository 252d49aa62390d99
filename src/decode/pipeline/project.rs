//! The stage that computes a new row.

use jit_program::Helper;

use super::{Purpose, RowLoop};
use crate::decode::rows::{Row, RowId, SlotRow};
use crate::pg::node::Projection;
use crate::plan::Body;

impl<'a> RowLoop<'a> {
    pub(super) fn project(
        &mut self,
        input: RowId,
        inner: Option<RowId>,
        body: &'a Body,
        projection: Projection,
    ) -> RowId {
        let row = match &body.steps {
            Ok(_) => {
                let outputs = self.evaluate(input, inner, body, Purpose::Effect).outputs;
                Row::Projected { outputs, projection }
            }
            Err(_) => {
                self.decoder.supply_all(input, inner, body.input);
                let argument = self.decoder.b.bind(projection.address());
                let slot = self.decoder.b.helper(Helper::CallProjection, &[argument]);
                Row::InSlot(SlotRow::deformed_by(slot, projection.result_type(), Vec::new()))
            }
        };
        self.decoder.add_row(row)
    }
}
