//! The rows that expressions read: where each one's columns are, and how it gets into a slot.

use jit_program::{Address, Exit, Fetch, Field, Helper, Inst, Nullable, Op, Place, Tuple, Value};

use super::Decoder;
use crate::pg::node::Projection;
use crate::pg::slot::{SlotType, Stored};
use crate::pg::step::{Kind, Slot};
use crate::pg::tupdesc::Layout;
use crate::plan::MOST_COMPILED_COLUMNS;

/// An index into the decoder's rows.
#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct RowId(usize);

#[derive(Clone)]
pub enum Row<'a> {
    InSlot(SlotRow),
    Stored(StoredRow<'a>),
    /// What a projection has given, which stays in registers.
    Projected {
        outputs: Vec<Output>,
        projection: Projection,
    },
}

#[derive(Clone)]
pub struct SlotRow {
    slot: Value,
    /// Its values and null flags, once it is known that the slot exists on every path.
    arrays: Option<(Value, Value)>,
    /// The columns that are known not to be NULL, in order.
    trusted: Vec<usize>,
    /// For a pipeline's row: what the slot is like, and the numbers of columns that are still to
    /// be made valid in one go each, the least last.
    pending: Option<(SlotType, Vec<usize>)>,
    valid: usize,
}

impl SlotRow {
    /// The row of an expression's slot, which its own steps deform.
    pub fn new(slot: Value) -> Self {
        Self { slot, arrays: None, trusted: Vec::new(), pending: None, valid: 0 }
    }

    /// A row of a pipeline. It is deformed up to one of these `widths` at a time, because compiled
    /// deforming starts afresh each time.
    pub fn deformed_by(slot: Value, ty: SlotType, mut widths: Vec<usize>) -> Self {
        widths.sort_by(|a, b| b.cmp(a));
        Self { pending: (!ty.is_virtual()).then_some((ty, widths)), ..Self::new(slot) }
    }
}

/// A tuple on a heap page or in a join's table, which is put in its slot only if something needs that.
#[derive(Clone)]
pub struct StoredRow<'a> {
    pub tuple: Tuple,
    pub layout: &'a Layout,
    pub slot: Value,
    /// The call that puts it there.
    pub filling: (Helper, [Value; 2]),
}

/// One column of a projection.
#[derive(Clone, Copy)]
pub enum Output {
    Computed(Nullable),
    /// A column of an input, which is not read before it is needed.
    Column(RowId, usize),
}

/// The steps that deal with slots.
impl Decoder<'_> {
    pub(super) fn fetch(&mut self, step: usize, slot: Slot, count: usize, stored: Option<&Stored>) {
        let (row, steps) = (self.scope[slot], &self.current().steps);
        let at_start = steps[..step].iter().all(|step| matches!(step.kind, Kind::Fetch { .. }));
        let pointer = self.slot_row(row).slot;
        match stored.filter(|_| self.features.deform && at_start && count <= MOST_COMPILED_COLUMNS)
        {
            Some(stored) => self.deform_trusting(slot, stored),
            None => self.deform_by_postgres(pointer, count),
        }
        if at_start {
            self.slot_row(row).arrays = Some(self.arrays(pointer));
        }
    }

    /// A snapshot from before SET NOT NULL still sees the old NULLs. Nothing has happened yet when
    /// the deformer meets one, so the interpreter can take the whole row.
    fn deform_trusting(&mut self, slot: Slot, stored: &Stored) {
        let mut trusted: Vec<usize> = (self.current().steps.iter())
            .filter_map(|step| match step.kind {
                Kind::Column { slot: read, index, .. } if read == slot => Some(index),
                _ => None,
            })
            .filter(|&index| stored.columns.get(index).is_some_and(|column| column.not_null))
            .collect();
        trusted.sort_unstable();
        trusted.dedup();
        let row = self.slot_row(self.scope[slot]);
        row.trusted.clone_from(&trusted);
        let pointer = row.slot;
        let fetch = self.compiled_fetch(pointer, stored.clone(), trusted);
        let (failed, interpreter) = (self.b.attempt(fetch), self.current().interpreter);
        self.b.end(failed, |b| Exit::Interpret(b.bind(interpreter)));
    }

    fn compiled_fetch(&mut self, slot: Value, stored: Stored, trusted: Vec<usize>) -> Inst {
        let Stored { kind, ops, columns } = stored;
        let fetch = Fetch { slot, ops: self.b.bind(ops), kind, columns, trusted };
        Inst { result: None, op: Op::Fetch(Box::new(fetch)) }
    }

    fn deform_by_postgres(&mut self, slot: Value, count: usize) {
        self.b.perform(Op::Helper(Helper::Deform, vec![slot, Value::word(count as i64)]));
    }

    /// Gives the projection's next column.
    pub(super) fn assign(&mut self, index: usize, output: Output) {
        if let Some(stage) = &mut self.stage {
            assert_eq!(index, stage.outputs.len(), "a projection fills its columns in order");
            return stage.outputs.push(output);
        }
        let contents = self.output(output);
        let slot = self.b.load(Place::of(self.state, Field::ResultSlot));
        let arrays = self.arrays(slot);
        self.store_column(arrays, index, contents);
    }

    /// The slot in which a step of the interpreter's finds a row.
    pub(super) fn slot_for_helper(&mut self, slot: Slot) -> Value {
        match &self.stage {
            Some(stage) => {
                let inner = stage.has_inner.then(|| self.scope[Slot::Inner]);
                self.supply_all(self.scope[stage.input], inner, stage.input)
            }
            None => self.slot_row(self.scope[slot]).slot,
        }
    }

    /// Puts an expression's rows in slots, and those in the current `ExprContext`. Gives the first's.
    pub(super) fn supply_all(&mut self, row: RowId, inner: Option<RowId>, input: Slot) -> Value {
        let mut supply = |row: RowId, as_slot: Slot| {
            let slot = self.put_in_slot(row);
            self.b.store(Place::of(self.context, as_slot.field()), slot);
            slot
        };
        inner.map(|inner| supply(inner, Slot::Inner));
        supply(row, input)
    }
}

/// Columns.
impl<'a> Decoder<'a> {
    pub(super) fn add_row(&mut self, row: Row<'a>) -> RowId {
        self.rows.push(row);
        RowId(self.rows.len() - 1)
    }

    pub(super) fn row(&self, RowId(index): RowId) -> &Row<'a> {
        &self.rows[index]
    }

    fn slot_row(&mut self, RowId(index): RowId) -> &mut SlotRow {
        match &mut self.rows[index] {
            Row::InSlot(row) => row,
            _ => unreachable!("outside a pipeline every row is in a slot"),
        }
    }

    /// Gets some columns of a pipeline's row ready to be read, here and on every later path.
    pub(super) fn prepare(&mut self, row: RowId, columns: &[usize]) {
        let Some(width) = columns.iter().max().map(|last| last + 1) else { return };
        match &mut self.rows[row.0] {
            Row::Stored(row) => row.tuple.pass(&mut self.b, width),
            Row::InSlot(SlotRow { slot, pending: Some((ty, widths)), valid, .. })
                if width > *valid =>
            {
                widths.retain(|&planned| planned >= width);
                *valid = widths.pop().unwrap_or(width);
                let (slot, count) = (*slot, *valid);
                match ty.stored(count) {
                    Some(stored) => {
                        let Inst { op, .. } = self.compiled_fetch(slot, stored, Vec::new());
                        self.b.perform(op);
                    }
                    None => self.deform_by_postgres(slot, count),
                }
            }
            Row::InSlot(_) => {}
            Row::Projected { outputs, .. } => {
                let passed_on = columns.iter().filter_map(|&index| match outputs[index] {
                    Output::Column(input, index) => Some((input, index)),
                    Output::Computed(_) => None,
                });
                let passed_on = passed_on.collect();
                self.prepare_all(passed_on);
            }
        }
    }

    /// Likewise for columns of several rows.
    pub(super) fn prepare_all(&mut self, mut columns: Vec<(RowId, usize)>) {
        columns.sort_unstable();
        for of_row in columns.chunk_by(|a, b| a.0 == b.0) {
            self.prepare(of_row[0].0, &Vec::from_iter(of_row.iter().map(|&(_, index)| index)));
        }
    }

    /// Decodes a path that rejoins the main one or ends. What it prepares does not hold afterwards.
    pub(super) fn on_side_path<T>(&mut self, decode: impl FnOnce(&mut Self) -> T) -> T {
        let rows = self.rows.clone();
        let result = decode(self);
        self.rows = rows;
        result
    }

    pub(super) fn column(&mut self, row: RowId, index: usize) -> Nullable {
        match &self.rows[row.0] {
            Row::InSlot(row) => {
                let (slot, is_trusted) = (row.slot, row.trusted.binary_search(&index).is_ok());
                let (values, nulls) = row.arrays.unwrap_or_else(|| self.arrays(slot));
                let value = self.b.load(Place::at(values, Field::Word, index));
                if is_trusted {
                    return Nullable::some(value);
                }
                Nullable { value, null: self.b.load(Place::at(nulls, Field::Flag, index)) }
            }
            Row::Stored(StoredRow { tuple, layout, .. }) => {
                let stored = tuple.column(&mut self.b, index);
                let Some(default) = layout.defaults[index] else { return stored };
                let is_missing = tuple.lacks(&mut self.b, index);
                self.b.choose(is_missing, |b| Nullable::some(b.bind(default)), |_| stored)
            }
            Row::Projected { outputs, .. } => self.output(outputs[index]),
        }
    }

    fn output(&mut self, output: Output) -> Nullable {
        match output {
            Output::Computed(value) => value,
            Output::Column(input, index) => self.column(input, index),
        }
    }

    /// The slot that the row would be in without us, once it is there.
    pub(super) fn put_in_slot(&mut self, row: RowId) -> Value {
        match self.rows[row.0] {
            Row::InSlot(SlotRow { slot, .. }) => slot,
            Row::Stored(StoredRow { slot, filling: (helper, args), .. }) => {
                self.b.helper(helper, &args);
                slot
            }
            Row::Projected { ref outputs, projection, .. } => {
                let (columns, address) =
                    (Vec::from_iter(0..outputs.len()), projection.slot().into());
                let slot =
                    self.on_side_path(|decoder| decoder.store_columns(row, &columns, address));
                self.b.helper(Helper::MarkFilled, &[slot]);
                slot
            }
        }
    }

    /// Writes some of a row's columns to the start of a slot's arrays, and gives the slot.
    pub(super) fn store_columns(&mut self, row: RowId, columns: &[usize], slot: Address) -> Value {
        self.prepare(row, columns);
        let slot = self.b.bind(slot);
        let arrays = self.arrays(slot);
        for (position, &index) in columns.iter().enumerate() {
            let contents = self.column(row, index);
            self.store_column(arrays, position, contents);
        }
        slot
    }

    /// Likewise, each to its own place.
    pub(super) fn store_in_place(&mut self, row: RowId, columns: &[usize], slot: Address) {
        self.prepare(row, columns);
        let slot = self.b.bind(slot);
        let arrays = self.arrays(slot);
        for &index in columns {
            let contents = self.column(row, index);
            self.store_column(arrays, index, contents);
        }
    }

    fn store_column(&mut self, (values, nulls): (Value, Value), index: usize, contents: Nullable) {
        self.b.store_nullable(
            [Place::at(values, Field::Word, index), Place::at(nulls, Field::Flag, index)],
            contents,
        );
    }

    pub(super) fn arrays(&mut self, slot: Value) -> (Value, Value) {
        let [values, nulls] =
            [Field::SlotValues, Field::SlotNulls].map(|it| self.b.load(Place::of(slot, it)));
        (values, nulls)
    }
}
