//! Which of the executor's cells live in registers, and what each holds on the current path.
//!
//! A cell is kept in a register only if every step that reads it is one that we decode: the
//! arguments of calls, the expression's result and a few scratch cells. All others are written to
//! memory, where the interpreter's helpers find them.

use std::cmp::Reverse;

use jit_program::{Address, Builder, Field, Nullable, Place, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Decoder;
use super::live::{Live, Rank, Stacks};
use crate::pg::cell::Cell;
use crate::pg::step::{Kind, Steps, Target};

/// A cell is known by its null flag's address.
#[derive(Default)]
pub struct Cells {
    registers: FxHashMap<Address, Rank>,
    /// The cells that some step writes.
    written: FxHashSet<Address>,
    stacks: Stacks,
    live: Live,
}

impl Cells {
    pub fn new(expression: &Steps) -> Self {
        let mut registers = FxHashMap::default();
        for (index, step) in expression.steps.iter().enumerate() {
            let mut read = |cell: Cell| {
                let serial = Reverse(registers.len());
                registers
                    .entry(cell.null_address())
                    .or_insert(Rank { until: index, serial })
                    .until = index;
            };
            match step.kind {
                Kind::Call(call)
                | Kind::Distinct { call, .. }
                | Kind::NullIf { call, .. }
                | Kind::CompareRows { call, .. }
                | Kind::Deserialize { call, .. } => call.arguments(0).for_each(read),
                Kind::Hash { call, previous, .. } => {
                    call.arguments(0).chain(previous).for_each(read)
                }
                Kind::Transition(transition) => transition.call.arguments(1).for_each(read),
                Kind::Membership(list) => read(list.call.argument(0)),
                Kind::Logic { any_null, .. } => read(any_null),
                _ => {}
            }
        }
        let lasting = Rank { until: Target::MAX, serial: Reverse(0) };
        registers.insert(expression.result.null_address(), lasting);
        let written = expression.steps.iter().map(|step| step.result.null_address()).collect();
        Self { registers, written, ..Self::default() }
    }

    /// The executor puts a constant argument in place once, and gives it no step.
    pub fn is_constant(&self, argument: Cell) -> bool {
        !self.written.contains(&argument.null_address())
    }

    fn in_register(&self, cell: Cell) -> bool {
        self.registers.contains_key(&cell.null_address())
    }

    fn held(&self, cell: Cell) -> Option<Nullable> {
        self.stacks.get(self.live, *self.registers.get(&cell.null_address())?)
    }

    /// Has a cell in a register hold a value, or none.
    fn hold(&mut self, cell: Cell, value: Option<Nullable>) {
        if let Some(&rank) = self.registers.get(&cell.null_address()) {
            self.live = self.stacks.set(self.live, rank, value);
        }
    }
}

/// Reading and writing.
impl Decoder<'_> {
    pub(super) fn read(&mut self, cell: Cell) -> Nullable {
        if self.cells.in_register(cell) {
            return self.cells.held(cell).expect("a cell is written before it is read");
        }
        load(&mut self.b, cell)
    }

    /// Some steps name only the flag.
    pub(super) fn read_null(&mut self, cell: Cell) -> Value {
        if self.cells.in_register(cell) {
            return self.read(cell).null;
        }
        let flag = self.b.bind(cell.null_address());
        self.b.load(Place::of(flag, Field::Flag))
    }

    /// Reads a cell that will next hold something else, perhaps of another type.
    pub(super) fn take(&mut self, cell: Cell) -> Nullable {
        let value = self.read(cell);
        self.cells.hold(cell, None);
        value
    }

    pub(super) fn write(&mut self, cell: Cell, value: Nullable) {
        if self.cells.in_register(cell) {
            self.cells.hold(cell, Some(value));
        } else {
            store(&mut self.b, cell, value);
        }
    }

    /// Lets a helper read the cell.
    pub(super) fn spill(&mut self, cell: Cell) {
        if let Some(value) = self.cells.held(cell) {
            store(&mut self.b, cell, value);
        }
    }

    /// Takes up what a helper has written to the cell.
    pub(super) fn reload(&mut self, cell: Cell) {
        if self.cells.in_register(cell) {
            let value = load(&mut self.b, cell);
            self.write(cell, value);
        }
    }
}

/// Writes a cell's memory.
pub fn store(b: &mut Builder, cell: Cell, contents: Nullable) {
    let (value, null) = places(b, cell);
    b.store(value, contents.value);
    b.store(null, contents.null);
}

/// Reads a cell's memory.
pub fn load(b: &mut Builder, cell: Cell) -> Nullable {
    let (value, null) = places(b, cell);
    Nullable { value: b.load(value), null: b.load(null) }
}

fn places(b: &mut Builder, cell: Cell) -> (Place, Place) {
    let (value, null) = (b.bind(cell.value_address()), b.bind(cell.null_address()));
    (Place::of(value, Field::Word), Place::of(null, Field::Flag))
}

/// Jumps.
impl Decoder<'_> {
    /// Jumps to a step if `condition` holds.
    pub(super) fn leave(&mut self, condition: Value, to: Target) {
        if let Some(path) = self.b.split(condition) {
            self.arrivals.entry(to).or_default().push((path, self.cells.live));
        }
    }

    /// Jumps to a step if `condition` holds, and only then sets `cell`.
    pub(super) fn leave_with(&mut self, condition: Value, to: Target, cell: Cell, value: Nullable) {
        let Some(taken) = self.b.split(condition) else { return };
        let (rest, live) = (self.b.suspend(), self.cells.live);
        self.b.resume(taken);
        self.write(cell, value);
        self.leave(Value::TRUE, to);
        self.cells.live = live;
        rest.into_iter().for_each(|path| self.b.resume(path));
    }

    /// Merges the paths that lead to a step. A cell survives if it has a value on all of them.
    pub(super) fn arrive(&mut self, step: Target) {
        let Cells { stacks, live, .. } = &mut self.cells;
        *live = stacks.at(*live, step);
        let Some(mut arrivals) = self.arrivals.remove(&step) else { return };
        arrivals.extend(self.b.suspend().map(|path| (path, *live)));
        let (paths, lives): (Vec<_>, _) =
            arrivals.into_iter().map(|(path, live)| (path, stacks.at(live, step))).unzip();
        let (shared, cells, values) = stacks.part(lives);
        let merged = self.b.join(paths.into_iter().zip(values).collect());
        *live = stacks.push(shared, cells.into_iter().zip(merged));
    }
}
