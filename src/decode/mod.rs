//! Turns an expression's steps, or a pipeline, into a Program and its Bindings.
//!
//! Steps only ever jump forward. So they are executed symbolically in order, with a map from the
//! executor's cells to SSA values, and the maps are merged wherever jumps meet.

mod aggregate;
mod calls;
mod cells;
mod chains;
pub mod coverage;
mod lists;
mod live;
mod logic;
pub mod pipeline;
mod rows;

use std::any::Any;
use std::collections::BTreeMap;

use enum_map::EnumMap;
use jit_program::{
    Address, Bindings, Builder, Comparison, Datum, Entry, Exit, Field, Helper, Input, Nullable, Op,
    Path, Place, Program, Type, Value,
};
use rustc_hash::FxHashMap;

use self::cells::Cells;
use self::live::Live;
use self::pipeline::{Fused, Purpose};
use self::rows::{Output, Row, RowId, SlotRow};
use crate::kernels::LazyShelves;
use crate::pg::embedded;
use crate::pg::step::{Kind, Slot, Step, Steps, Target, server};
use crate::stable::Stable;

/// What a Program needs of one execution.
pub struct Bound {
    pub words: Bindings,
    /// The kernels' states, to which some of the words point.
    _kernels: Vec<Stable<dyn Any>>,
}

/// What the settings allow a Program to contain.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    /// Compiled deforming.
    pub deform: bool,
    /// The names of called functions, for inlining.
    pub symbols: bool,
}

pub fn expression(steps: &Steps, features: Features, shelves: &LazyShelves) -> (Program, Bound) {
    let mut decoder = Decoder::new(Entry::Expression, features, shelves);
    // The interpreter, too, reads the slots on entry. Unused ones are simplified away.
    decoder.scope = EnumMap::from_fn(|slot: Slot| {
        let pointer = decoder.b.load(Place::of(decoder.context, slot.field()));
        decoder.add_row(Row::InSlot(SlotRow::new(pointer)))
    });
    decoder.expression(steps);
    decoder.finish()
}

struct Decoder<'a> {
    b: Builder,
    features: Features,
    /// Present while the expression is one of a pipeline's.
    stage: Option<Fused>,
    /// For the transitions of a pipeline: the states of each grouping set that the loop has looked
    /// up, and the `ExprContext` that they live in if it is not the node's.
    group_states: Vec<Option<Value>>,
    state_context: Option<Address>,
    /// The expression at hand.
    current: Option<&'a Steps>,
    cells: Cells,
    rows: Vec<Row<'a>>,
    /// The row that each of the expression's slots stands for.
    scope: EnumMap<Slot, RowId>,
    /// The `ExprState`, its `ExprContext` and its plan node's state.
    state: Value,
    context: Value,
    node: Value,
    /// The jumps that wait for their step to be reached.
    arrivals: BTreeMap<Target, Vec<(Path, Live)>>,
    /// The values that have been read from a `Kind::PlanParameter`, each with its number.
    parameters: FxHashMap<Value, usize>,
    kernels: Vec<Stable<dyn Any>>,
    shelves: &'a LazyShelves,
}

impl<'a> Decoder<'a> {
    fn new(entry: Entry, features: Features, shelves: &'a LazyShelves) -> Self {
        let mut b = Builder::new(entry);
        #[allow(unsafe_code)]
        // SAFETY: a value becomes a decimal only as the argument or the result of a numeric function,
        // or where it is merged with one, and a literal lasts as long as its executor.
        unsafe {
            b.open_numerics_with(embedded::open_decimal)
        };
        Self {
            b,
            features,
            stage: None,
            group_states: Vec::new(),
            state_context: None,
            current: None,
            cells: Cells::default(),
            rows: Vec::new(),
            scope: EnumMap::default(),
            state: Value::Input(Input::State),
            context: Value::Input(Input::Context),
            node: Value::ZERO,
            arrivals: BTreeMap::new(),
            parameters: FxHashMap::default(),
            kernels: Vec::new(),
            shelves,
        }
    }

    fn finish(self) -> (Program, Bound) {
        assert!(!self.b.is_reachable(), "control leaves the steps");
        let (program, words) = self.b.finish();
        (program, Bound { words, _kernels: self.kernels })
    }

    fn expression(&mut self, expression: &'a Steps) {
        (self.current, self.cells) = (Some(expression), Cells::new(expression));
        self.node = self.b.bind(Address::from(expression.node));
        for (index, step) in expression.steps.iter().enumerate() {
            self.arrive(index);
            if self.b.is_reachable() && self.choose_arm(index).is_none() {
                self.follow_chain(index);
                self.step(index, step);
            }
        }
        assert!(self.arrivals.is_empty(), "a step jumps backward");
    }

    fn current(&self) -> &'a Steps {
        self.current.expect("an expression is being decoded")
    }

    fn purpose(&self) -> Option<Purpose> {
        self.stage.as_ref().map(|stage| stage.purpose)
    }

    fn step(&mut self, index: usize, step: &Step) {
        let cell = step.result;
        let result = match step.kind {
            Kind::Transition(_) if self.purpose() == Some(Purpose::Guess) => return,
            Kind::Return if self.purpose() == Some(Purpose::Value) => {
                let result = self.read(self.current().result);
                return self.stage.iter_mut().for_each(|stage| stage.result = result);
            }
            // In a pipeline, the next stage follows, and columns are prepared clause by clause.
            Kind::Return | Kind::Finish | Kind::Fetch { .. } if self.stage.is_some() => return,
            Kind::Qual { .. } if self.stage.is_some() => {
                let fails = self.is_not_true(cell);
                return self.end_clause(fails, &self.current().steps[index + 1..]);
            }

            Kind::Return => {
                let result = self.read(self.current().result);
                let value = self.b.datum(result.value);
                return self.b.exit(Exit::Return(Nullable { value, ..result }));
            }
            Kind::Finish => return self.b.exit(Exit::Finish),

            Kind::Fetch { slot, count, ref stored } => {
                return self.fetch(index, slot, count, stored.as_ref());
            }
            Kind::Column { slot, index, .. } => self.column(self.scope[slot], index),
            Kind::SystemColumn { slot } => {
                let slot = self.slot_for_helper(slot);
                self.helper(step, server::system_column(), &[slot], None);
                return;
            }
            Kind::AssignColumn { slot, index, output } => {
                return self.assign(output, Output::Column(self.scope[slot], index));
            }
            Kind::AssignResult { output, read_only } => {
                let value = self.take(self.current().result);
                let value = if read_only { self.read_only(value) } else { value };
                return self.assign(output, Output::Computed(value));
            }

            Kind::Literal(datum) => self.literal(datum),
            Kind::Copy { from, read_only } => {
                let value = self.read(from);
                if read_only { self.read_only(value) } else { value }
            }
            Kind::Supplied { value, null } => {
                self.load(Place::of(self.context, value), Place::of(self.context, null))
            }
            Kind::PlanParameter(id) => self.plan_parameter(step, id),

            Kind::Call(call) => self.call(call),
            Kind::Distinct { call, negate } => self.distinct(call, negate),
            Kind::NullIf { call, read_only } => self.null_if(call, read_only),
            Kind::CoerceViaText { output, input } => self.coerce_via_text(cell, output, input),
            Kind::CompareRows { call, null, decided } => {
                return self.compare_rows(cell, call, null, decided);
            }
            Kind::RowOrder(how) => {
                let order = self.read(cell).value;
                let order = self.b.convert(order, Type::I32);
                Nullable::some(self.b.compare_zero(how, order))
            }
            Kind::Membership(list) => self.membership(step, list),
            Kind::Hash { call, previous, null } => return self.hash(cell, call, previous, null),

            Kind::Logic { deciding, operand, any_null, done } => {
                return self.logic(cell, deciding, operand, any_null, done);
            }
            Kind::Not => {
                let input = self.read(cell);
                Nullable { value: self.b.not(input.value), ..input }
            }
            Kind::Qual { failed } => return self.qual(cell, failed),
            Kind::Jump { condition, to } => return self.jump(cell, condition, to),
            Kind::IsNull { negate } => {
                let null = self.read_null(cell);
                self.test(null, negate)
            }
            Kind::Is { expected, negate } => {
                let input = self.read(cell);
                let holds = self.b.is(input, expected);
                self.test(holds, negate)
            }
            Kind::Returning { absent, done } => {
                let flags = self.b.load(Place::of(self.state, Field::StateFlags));
                let flag = self.b.and(flags, Value::word(absent.into()));
                let is_absent = self.b.truth(flag);
                return self.leave_with(is_absent, done, cell, Nullable::NULL);
            }

            Kind::SlotHelper(function) => {
                self.slot_for_helper(Slot::Scan);
                self.helper(step, function, &[], None);
                return;
            }
            Kind::HashedSubplan { function, subplan, slot, index } => {
                let value = self.column(self.scope[slot], index);
                self.subplan_membership(step, function, subplan, value)
            }
            Kind::Helper(function) => {
                self.helper(step, function, &[], None);
                return;
            }
            Kind::Subscripts { function, null } => {
                let present = self.helper(step, function, &[], Some(Type::Bool));
                let absent = self.b.not(present);
                return self.leave(absent, null);
            }
            Kind::Dispatch { function, ref targets } => {
                return self.dispatch(step, function, targets);
            }

            Kind::AggregateResult(number) => self.aggregate_result(Value::word(number as i64)),
            Kind::WindowResult(function) => self.window_result(function),
            Kind::Deserialize { call, null } => return self.deserialize(cell, call, null),
            Kind::SkipIfAnyNull { ref cells, to } => return self.skip_if_any_null(cells, to),
            Kind::SkipIfSpilled { groups, to } => return self.skip_if_spilled(groups, to),
            Kind::SkipIfRepeated { function, call, per_transition, to } => {
                return self.skip_if_repeated(function, call, per_transition, to);
            }
            Kind::SortInput { function, distinct } => {
                return self.sort_input(step, function, distinct);
            }
            Kind::Transition(transition) => return self.transition(transition),
        };
        self.write(cell, result);
    }

    /// Keeps a kernel's state for as long as the bindings, and gives its address.
    fn keep(&mut self, kernel: impl Any) -> Value {
        let kernel = Stable::from(Box::new(kernel) as Box<dyn Any>);
        let address = kernel.address();
        self.kernels.push(kernel);
        self.b.bind(address)
    }

    /// Only whether it is NULL is part of the Program.
    fn literal(&mut self, datum: Option<Datum>) -> Nullable {
        datum.map_or(Nullable::NULL, |datum| Nullable::some(self.b.bind(datum)))
    }

    fn load(&mut self, value: Place, null: Place) -> Nullable {
        Nullable { value: self.b.load(value), null: self.b.load(null) }
    }

    fn read_only(&mut self, input: Nullable) -> Nullable {
        if input.value.ty() != Type::Word {
            return input;
        }
        let protect = |b: &mut Builder| Nullable {
            value: b.helper(Helper::ReadOnly, &[input.value]),
            ..input
        };
        self.b.choose(input.null, |_| input, protect)
    }

    fn plan_parameter(&mut self, step: &Step, id: usize) -> Nullable {
        let params = self.b.load(Place::of(self.context, Field::Params));
        let plan = self.b.load(Place::at(params, Field::ParamPlan, id));
        let pending = self.b.compare_zero(Comparison::Ne, plan);
        let (state, context) = (self.state, self.context);
        self.b.when(pending, |b| {
            let (function, step) = (b.bind(server::plan_parameter()), b.bind(step.address));
            b.perform(Op::Invoke(function, vec![state, step, context]));
        });
        let [value, null] =
            [Field::ParamValue, Field::ParamNull].map(|it| Place::at(params, it, id));
        let parameter = self.load(value, null);
        self.parameters.insert(parameter.value, id);
        parameter
    }

    /// Has the interpreter's function for a step do it. Of the cells that we keep in registers,
    /// such a function uses only the step's own.
    fn helper(
        &mut self,
        step: &Step,
        function: Address,
        extra: &[Value],
        returns: Option<Type>,
    ) -> Value {
        self.spill(step.result);
        let function = self.b.bind(function);
        let args = [&[self.state, self.b.bind(step.address), self.context], extra].concat();
        let returned = self.b.compute(returns.unwrap_or(Type::Word), Op::Invoke(function, args));
        self.reload(step.result);
        returned
    }

    fn dispatch(&mut self, step: &Step, function: Address, targets: &[Target]) {
        let next = self.helper(step, function, &[], Some(Type::I32));
        let (&last, others) = targets.split_last().expect("a step has a successor");
        for &to in others {
            let chosen =
                self.b.compare(Comparison::Eq, next, Value::Constant(Type::I32, to as i64));
            self.leave(chosen, to);
        }
        self.leave(Value::TRUE, last);
    }
}
