//! Slots: deforming, reading columns, and filling the result.

use jit_program::{Exit, Fetch, Field, Helper, Inst, Nullable, Op, Place, Value};

use super::Decoder;
use crate::pg::step::{Kind, Slot, Stored};

/// Past this, compiling the deformer takes longer than most queries would gain from it.
pub const MOST_COMPILED_COLUMNS: usize = 400;

pub struct SlotState {
    pub pointer: Value,
    /// Its values and null flags, once a fetch has shown that the slot exists on every path.
    arrays: Option<(Value, Value)>,
    /// The columns that are known not to be NULL, in order.
    trusted: Vec<usize>,
}

impl SlotState {
    pub fn new(pointer: Value) -> Self {
        Self { pointer, arrays: None, trusted: Vec::new() }
    }
}

impl Decoder<'_> {
    pub(super) fn fetch(&mut self, step: usize, slot: Slot, count: usize, stored: Option<&Stored>) {
        let pointer = self.slots[slot].pointer;
        let earlier = &self.current().steps[..step];
        let at_start = earlier.iter().all(|step| matches!(step.kind, Kind::Fetch { .. }));
        match stored.filter(|_| self.features.deform && at_start && count <= MOST_COMPILED_COLUMNS)
        {
            Some(stored) => self.deform(slot, stored),
            None => {
                self.b.perform(Op::Helper(Helper::Deform, vec![pointer, Value::word(count as i64)]))
            }
        }
        if at_start {
            self.slots[slot].arrays = Some(self.arrays(pointer));
        }
    }

    /// A snapshot from before SET NOT NULL still sees the old NULLs. Nothing has happened yet when
    /// the deformer meets one, so the interpreter can take the whole row.
    fn deform(&mut self, slot: Slot, stored: &Stored) {
        let mut trusted: Vec<usize> = (self.current().steps.iter())
            .filter_map(|step| match step.kind {
                Kind::Column { slot: read, index, .. } if read == slot => Some(index),
                _ => None,
            })
            .filter(|&index| stored.columns.get(index).is_some_and(|column| column.not_null))
            .collect();
        trusted.sort_unstable();
        trusted.dedup();
        let fetch = Fetch {
            slot: self.slots[slot].pointer,
            ops: self.b.bind(stored.ops),
            kind: stored.kind,
            columns: stored.columns.clone(),
            trusted: trusted.clone(),
        };
        self.slots[slot].trusted = trusted;
        let interpreter = self.current().interpreter;
        let failed = self.b.attempt(Inst { result: None, op: Op::Fetch(Box::new(fetch)) });
        self.b.end(failed, |b| Exit::Interpret(b.bind(interpreter)));
    }

    pub(super) fn column(&mut self, slot: Slot, index: usize) -> Nullable {
        if self.row.is_some() {
            return self.row_column(index);
        }
        let SlotState { pointer, arrays, .. } = self.slots[slot];
        let (values, nulls) = arrays.unwrap_or_else(|| self.arrays(pointer));
        let value = self.b.load(Place::at(values, Field::Word, index));
        if self.slots[slot].trusted.binary_search(&index).is_ok() {
            return Nullable::some(value);
        }
        Nullable { value, null: self.b.load(Place::at(nulls, Field::Flag, index)) }
    }

    pub(super) fn assign(&mut self, output: usize, contents: Nullable) {
        if let Some(outputs) = self.row.as_mut().and_then(|row| row.outputs.as_mut()) {
            assert_eq!(output, outputs.len(), "a projection fills its columns in order");
            return outputs.push(contents);
        }
        self.store_result(self.state, output, contents);
    }

    /// Writes a column of the slot that the projection with this `ExprState` fills.
    pub(super) fn store_result(&mut self, state: Value, output: usize, contents: Nullable) {
        let slot = self.b.load(Place::of(state, Field::ResultSlot));
        let (values, nulls) = self.arrays(slot);
        self.b.store(Place::at(values, Field::Word, output), contents.value);
        self.b.store(Place::at(nulls, Field::Flag, output), contents.null);
    }

    fn arrays(&mut self, slot: Value) -> (Value, Value) {
        (
            self.b.load(Place::of(slot, Field::SlotValues)),
            self.b.load(Place::of(slot, Field::SlotNulls)),
        )
    }
}
