//! The steps that advance aggregates and read their results.

use jit_program::builtins::{self, Builtin, Lowering, Needs};
use jit_program::{
    Address, Builder, Comparison, Field, Helper, Nullable, Op, Place, Storage, Type, Value,
};

use super::calls::Callee;
use super::{Decoder, cells};
use crate::kernels::DistinctKernel;
use crate::pg::aggregate;
use crate::pg::cell::Cell;
use crate::pg::function::Call;
use crate::pg::step::{Step, Target, Transition, server};

impl Decoder<'_> {
    pub(super) fn aggregate_result(&mut self, index: Value) -> Nullable {
        let values = self.b.load(Place::of(self.context, Field::AggValues));
        let nulls = self.b.load(Place::of(self.context, Field::AggNulls));
        self.load(
            Place { base: values, field: Field::Word, index },
            Place { base: nulls, field: Field::Flag, index },
        )
    }

    pub(super) fn window_result(&mut self, function: Address) -> Nullable {
        let function = self.b.bind(function);
        let number = self.b.load(Place::of(function, Field::WindowNumber));
        let index = self.b.datum(number);
        self.aggregate_result(index)
    }

    pub(super) fn deserialize(&mut self, cell: Cell, call: Call, null: Option<Target>) {
        let function = self.callee(call, 0);
        if let Some(skip) = null {
            self.leave(function.args[0].null, skip);
        }
        if self.b.is_reachable() {
            let state = in_row_memory(&mut self.b, Some(self.node), |b| function.invoke(b));
            self.write(cell, state);
        }
    }

    pub(super) fn skip_if_any_null(&mut self, cells: &[Cell], to: Target) {
        let any = cells.iter().fold(Value::FALSE, |any, &cell| {
            let null = self.read_null(cell);
            self.b.or(any, null)
        });
        self.leave(any, to);
    }

    /// A row whose group did not fit in memory has no states.
    pub(super) fn skip_if_spilled(&mut self, groups: usize, to: Target) {
        let states = self.states(groups);
        let spilled = self.b.compare_zero(Comparison::Eq, states);
        self.leave(spilled, to);
    }

    pub(super) fn skip_if_repeated(
        &mut self,
        function: Address,
        call: Call,
        per_transition: Address,
        to: Target,
    ) {
        if self.is_below_sort() {
            return self.leave(Value::TRUE, to);
        }
        call.arguments(1).for_each(|cell| self.spill(cell));
        let (function, args) =
            (self.b.bind(function), vec![self.node, self.b.bind(per_transition)]);
        let distinct = self.b.compute(Type::Bool, Op::Invoke(function, args));
        let repeated = self.b.not(distinct);
        self.leave(repeated, to);
    }

    /// There a row gets to the transitions only if no aggregate with DISTINCT needs it.
    fn is_below_sort(&self) -> bool {
        self.state_context.is_some()
    }

    pub(super) fn sort_input(
        &mut self,
        step: &Step,
        function: Address,
        distinct: Option<(Storage, Address)>,
    ) {
        if self.is_below_sort() {
            return;
        }
        let value = self.read(step.result);
        let repeated = distinct.and_then(|(storage, states)| {
            let is_repeated = self.is_repeated(Value::ZERO, value, storage, states);
            self.b.split(is_repeated)
        });
        cells::store(&mut self.b, step.result, value);
        let (function, args) =
            (self.b.bind(function), vec![self.state, self.b.bind(step.address), self.context]);
        self.b.helper(Helper::AdoptInputSort, &args[1..2]);
        self.b.perform(Op::Invoke(function, args));
        self.b.meet(repeated);
    }

    /// Whether a group is known to have had this value since the memory of `states` was last reset.
    pub(super) fn is_repeated(
        &mut self,
        group: Value,
        value: Nullable,
        storage: Storage,
        states: Address,
    ) -> Value {
        #[allow(unsafe_code)]
        // SAFETY: our callers take both from the aggregate whose input this is.
        let kernel = unsafe { DistinctKernel::new(self.shelves, storage, states) };
        let kernel = self.keep(kernel);
        let is_repeated =
            self.b.helper(Helper::IsRepeated, &[kernel, group, value.value, value.null]);
        self.b.compare_zero(Comparison::Ne, is_repeated)
    }

    pub(super) fn transition(&mut self, mut step: Transition) {
        step.context = self.state_context.unwrap_or(step.context);
        let native = transition_lowering(&step)
            .filter(|builtin| builtin.needs != Needs::Subtotal || step.redirect_functions());
        let states = self.states(step.groups);
        let mut advance = Advance {
            step,
            node: self.node,
            states,
            is_in_pipeline: self.stage.is_some(),
            function: self.callee(step.call, 1),
        };
        advance.function.native = native;
        let state = self.load(advance.place(Field::GroupValue), advance.place(Field::GroupNull));
        advance.function.replace(0, state);
        let empty = if step.starts_from_input {
            self.b.load(advance.place(Field::GroupEmpty))
        } else {
            Value::FALSE
        };
        // Once a strict function has returned NULL, the state stays NULL.
        let stuck = if step.call.strict { state.null } else { Value::FALSE };
        self.b.either(
            empty,
            |b| advance.start(b),
            |b| b.either(stuck, |_| {}, |b| advance.update(b)),
        );
    }

    fn states(&mut self, groups: usize) -> Value {
        if let Some(&Some(states)) = self.group_states.get(groups) {
            return states;
        }
        let all = self.b.load(Place::of(self.node, Field::AggGroups));
        self.b.load(Place::at(all, Field::Word, groups))
    }
}

/// One state of the current group, and the row's call of the transition function.
struct Advance {
    step: Transition,
    node: Value,
    states: Value,
    is_in_pipeline: bool,
    function: Callee,
}

impl Advance {
    fn place(&self, field: Field) -> Place {
        Place::at(self.states, field, self.step.index)
    }

    fn set(&self, b: &mut Builder, state: Nullable) {
        b.store(self.place(Field::GroupValue), state.value);
        b.store(self.place(Field::GroupNull), state.null);
    }

    /// The first input becomes the state.
    fn start(&self, b: &mut Builder) {
        if self.step.by_value {
            self.set(b, Nullable::some(self.function.args[1].value));
            return b.store(self.place(Field::GroupEmpty), Value::FALSE);
        }
        let fcinfo = b.bind(self.step.call.fcinfo);
        self.function.pass(b, fcinfo, 1);
        let state = b.compute(Type::Word, Op::Address(self.place(Field::GroupValue)));
        let args =
            vec![self.node, b.bind(self.step.per_transition), state, b.bind(self.step.context)];
        let start_group = b.bind(server::start_group());
        b.perform(Op::Invoke(start_group, args));
    }

    fn update(&self, b: &mut Builder) {
        let Some(builtin) = self.function.native else { return self.call(b) };
        // The transitions that are not strict make their state from NULL, and skip NULL inputs.
        let (unmade, skipped) = match self.function.args[..] {
            [state, input] if !self.step.call.strict => (state.null, input.null),
            _ => (Value::FALSE, Value::FALSE),
        };
        let unmade = b.split(unmade);
        let mut failed = None;
        b.either(
            skipped,
            |_| {},
            |b| {
                let state;
                (state, failed) = self.function.attempt(b, builtin);
                if !matches!(builtin.lowering, Lowering::InPlace(_)) {
                    b.store(self.place(Field::GroupValue), state);
                }
            },
        );
        let left = b.unite(unmade, failed);
        b.aside(left, |b| self.call(b));
    }

    fn call(&self, b: &mut Builder) {
        // What `AggCheckCallContext` and its kin tell the function.
        let (context, per_transition) =
            (b.bind(self.step.context), b.bind(self.step.per_transition));
        b.store(Place::of(self.node, Field::AggCurrentContext), context);
        b.store(
            Place::of(self.node, Field::AggCurrentSet),
            Value::Constant(Type::I32, self.step.set as i64),
        );
        b.store(Place::of(self.node, Field::AggCurrentTransition), per_transition);
        let state = in_row_memory(b, (!self.is_in_pipeline).then_some(self.node), |b| {
            let new = self.function.invoke_plainly(b);
            if self.step.by_value { new } else { self.keep(b, per_transition, new) }
        });
        self.set(b, state);
    }

    /// A by-reference state that was not updated in place must outlive the row.
    fn keep(&self, b: &mut Builder, per_transition: Value, new: Nullable) -> Nullable {
        let old = self.function.args[0];
        let moved = b.compare(Comparison::Ne, new.value, old.value);
        let copy = |b: &mut Builder| {
            let args = vec![
                self.node,
                per_transition,
                new.value,
                b.datum(new.null),
                old.value,
                b.datum(old.null),
            ];
            let keep_state = b.bind(server::keep_state());
            Nullable { value: b.compute(Type::Word, Op::Invoke(keep_state, args)), ..new }
        };
        b.choose(moved, copy, |_| new)
    }
}

pub(super) fn transition_lowering(step: &Transition) -> Option<&'static Builtin> {
    builtins::find(step.call.builtin_name()?).filter(|builtin| match builtin.needs {
        Needs::Aggregate | Needs::Subtotal => aggregate::states_match(),
        Needs::Moments => aggregate::moments_match(),
        Needs::AggregateByBytes => step.call.collation.orders_by_bytes(),
        // A state by reference would have to be copied, and none of these results is ever NULL.
        _ => {
            step.by_value
                && !matches!(builtin.lowering, Lowering::Optional(_))
                && step.call.lowering().is_some()
        }
    })
}

/// Runs `body` in the row memory of an Agg `node`. A pipeline passes none, since it runs in its own.
/// Either way the context is put back, which a function that copies a state leaves changed.
fn in_row_memory(
    b: &mut Builder,
    node: Option<Value>,
    body: impl FnOnce(&mut Builder) -> Nullable,
) -> Nullable {
    let current = Place::of(b.bind(server::current_memory()), Field::Word);
    let outer = b.load(current);
    if let Some(node) = node {
        let row_context = b.load(Place::of(node, Field::AggRowContext));
        let row_memory = b.load(Place::of(row_context, Field::TupleMemory));
        b.store(current, row_memory);
    }
    let result = body(b);
    b.store(current, outer);
    result
}
