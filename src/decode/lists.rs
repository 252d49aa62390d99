//! IN lists and long CASEs, as lookups in a table that is built from this execution's values.

use jit_kernels::Element;
use jit_program::builtins::{Builtin, Lowering};
use jit_program::{
    Address, Builder, Comparison, Datum, Field, Helper, Nullable, Op, Place, Type, Value,
};

use super::calls::lazy_collation;
use super::{Decoder, cells};
use crate::kernels::{self, ArmKernel, ListKernel, Steadiness, SubplanKernel};
use crate::pg::function::Call;
use crate::pg::step::{Condition, Kind, Membership, Slot, Step, Target};
use crate::pg::subplan::HashedSubplan;

/// For fewer, comparing in turn is as fast.
const FEWEST_ARMS: usize = 6;

/// What an equality or inequality compares its first argument with, if a lookup can stand in.
fn equality(builtin: &Builtin) -> Option<(Element, Comparison)> {
    let (element, how) = match (builtin.lowering, builtin.args) {
        (Lowering::CompareSigned(how) | Lowering::CompareUnsigned(how), [_, right]) => {
            match right {
                Type::I16 => (Element::Int2, how),
                Type::I32 => (Element::Int4, how),
                Type::Word => (Element::Int8, how),
                _ => return None,
            }
        }
        (Lowering::Test(Helper::TextDiffer, how), _) => (Element::Text, how),
        (Lowering::Test(Helper::PaddedDiffer, how), _) => (Element::Padded, how),
        (Lowering::Test(Helper::UuidOrder, how), _) => (Element::Uuid, how),
        _ => return None,
    };
    matches!(how, Comparison::Eq | Comparison::Ne).then_some((element, how))
}

/// `WHEN source = literal`: three steps, then the result's.
struct Arm {
    literal: Datum,
    body: Target,
    next: Target,
}

/// Only `= ANY` and `<> ALL` are searches.
pub(super) fn membership_lowering(list: Membership) -> Option<(&'static Builtin, Element)> {
    let wanted = if list.negated && !list.hashed { Comparison::Ne } else { Comparison::Eq };
    let builtin = list.call.lowering()?;
    equality(builtin).filter(|(_, how)| *how == wanted).map(|(element, _)| (builtin, element))
}

impl Decoder<'_> {
    /// `= ANY` and `<> ALL`. Every other operator, and what the kernel leaves, goes to the helper.
    pub(super) fn membership(&mut self, step: &Step, list: Membership) -> Nullable {
        let (value, array) = (self.read(list.call.argument(0)), self.read(step.result));
        let (state, context) = (self.state, self.context);
        let by_postgres = |b: &mut Builder| {
            cells::store(b, list.call.argument(0), value);
            cells::store(b, step.result, array);
            let (function, args) =
                (b.bind(list.function), vec![state, b.bind(step.address), context]);
            b.perform(Op::Invoke(function, args));
            cells::load(b, step.result)
        };
        let Some((builtin, element)) =
            membership_lowering(list).filter(|_| array.null != Value::TRUE)
        else {
            return by_postgres(&mut self.b);
        };
        if let Some(literals) = self.short_list(array.value, element, list, builtin) {
            return self.compare_with_each(value, &literals, builtin, list.negated, by_postgres);
        }
        let (steadiness, collation) =
            (self.steadiness(array.value), lazy_collation(builtin, list.call.collation));
        let kernel =
            self.keep(ListKernel::new(self.shelves, element, steadiness, collation, list.hashed));
        let b = &mut self.b;
        let no_array = b.split(array.null);
        let key = b.extended(value.value, builtin.args[0]);
        let found = b.helper(Helper::FindInList, &[kernel, key, value.null, array.value]);
        let uncovered = b.split_uncovered(found);
        let left = b.unite(no_array, uncovered);
        b.rejoin(left, by_postgres, |b| Nullable {
            value: b.compare(Comparison::Eq, found, Value::word((!list.negated).into())),
            null: b.compare(Comparison::Eq, found, Value::word(2)),
        })
    }

    fn short_list(
        &self,
        array: Value,
        element: Element,
        list: Membership,
        builtin: &Builtin,
    ) -> Option<Vec<Datum>> {
        let array = self.b.literal(array).filter(|_| !list.hashed)?;
        #[allow(unsafe_code)]
        // SAFETY: `element` is what the function takes that each of the array's is passed to.
        let literals = unsafe { kernels::few_elements(array, element) };
        literals.filter(|_| lazy_collation(builtin, list.call.collation).is_none())
    }

    /// Whether any comparison holds, or all do. There is no branch between them.
    fn compare_with_each(
        &mut self,
        value: Nullable,
        literals: &[Datum],
        comparison: &'static Builtin,
        all: bool,
        by_postgres: impl FnOnce(&mut Builder) -> Nullable,
    ) -> Nullable {
        let compare = |b: &mut Builder| {
            let (mut result, mut left) = (if all { Value::TRUE } else { Value::FALSE }, None);
            for &literal in literals {
                let literal = b.bind(literal);
                let (holds, failed) = b.native(comparison, &[value.value, literal]);
                result = if all { b.and(result, holds) } else { b.or(result, holds) };
                left = b.unite(left, failed);
            }
            b.rejoin(left, by_postgres, |_| Nullable::some(result))
        };
        self.b.choose(value.null, |_| Nullable::NULL, compare)
    }

    /// `column IN (subquery)`. What the kernel leaves goes to the interpreter's `function`.
    pub(super) fn subplan_membership(
        &mut self,
        step: &Step,
        function: Address,
        subplan: HashedSubplan,
        value: Nullable,
    ) -> Nullable {
        let lowered = subplan.equality().and_then(|builtin| Some((builtin, equality(builtin)?)));
        let mut paths = Vec::new();
        if let Some((builtin, (element, Comparison::Eq))) =
            lowered.filter(|_| value.null != Value::TRUE)
        {
            let kernel = self.keep(SubplanKernel::new(self.shelves, subplan, element));
            let b = &mut self.b;
            let null = b.split(value.null);
            let key = b.extended(value.value, builtin.args[0]);
            let found = b.helper(Helper::FindInSubplan, &[kernel, key]);
            let uncovered = b.split_uncovered(found);
            let [value, unknown] =
                [1, 2].map(|code| b.compare(Comparison::Eq, found, Value::word(code)));
            paths.extend(b.suspend().map(|path| (path, vec![Nullable { value, null: unknown }])));
            b.meet(null.into_iter().chain(uncovered));
        }
        self.slot_for_helper(Slot::Scan);
        let (function, args) =
            (self.b.bind(function), vec![self.state, self.b.bind(step.address), self.context]);
        self.b.perform(Op::Invoke(function, args));
        let result = cells::load(&mut self.b, step.result);
        paths.extend(self.b.suspend().map(|path| (path, vec![result])));
        self.b.join(paths)[0]
    }

    fn steadiness(&self, array: Value) -> Steadiness {
        if let Value::Bound(_) = array {
            return Steadiness::WholeRun;
        }
        let watch = self.parameters.get(&array).and_then(|&id| self.current().watch_parameter(id));
        watch.map_or(Steadiness::OneRow, Steadiness::UntilRescan)
    }

    /// If the steps from `first` on test one value against many literals, jumps straight to the
    /// arm that matches. The tests are then never reached, and so never decoded.
    pub(super) fn choose_arm(&mut self, first: Target) -> Option<()> {
        let steps = &self.current().steps;
        let (call, _) = self.arm(first, first)?;
        let builtin = call.lowering()?;
        let (element, _) = equality(builtin).filter(|(_, how)| *how == Comparison::Eq)?;
        let arms =
            std::iter::successors(self.arm(first, first), |(_, arm)| self.arm(first, arm.next));
        let arms: Vec<Arm> = arms
            .take_while(|(other, _)| other.is_same_function(&call))
            .map(|(_, arm)| arm)
            .collect();
        if arms.len() < FEWEST_ARMS {
            return None;
        }
        let literals = arms.iter().map(|arm| arm.literal).collect();
        let collation = lazy_collation(builtin, call.collation);
        #[allow(unsafe_code)]
        // SAFETY: `element` is what the function takes that each literal is passed to.
        let kernel = unsafe { ArmKernel::new(self.shelves, element, call, literals, collation) }?;
        let kernel = self.keep(kernel);
        let source = match steps[first].kind {
            Kind::Column { slot, index, .. } => self.column(self.scope[slot], index),
            Kind::Copy { from, .. } => self.read(from),
            _ => unreachable!("an arm starts with one of these"),
        };
        let otherwise = arms[arms.len() - 1].next;
        self.leave(source.null, otherwise);
        if !self.b.is_reachable() {
            return Some(());
        }
        let key = self.b.extended(source.value, builtin.args[0]);
        let index = self.b.helper(Helper::FindArm, &[kernel, key]);
        if let Some((results, done)) = literal_results(steps, &arms) {
            let unmatched = self.b.compare_zero(Comparison::Lt, index);
            self.leave(unmatched, otherwise);
            let values = results.iter().map(|result| result.unwrap_or(Datum(0))).collect();
            let value = self.element_of::<Datum>(values, Field::Word, index);
            let null = match results.contains(&None) {
                true => self.element_of(
                    results.iter().map(Option::is_none).collect(),
                    Field::Flag,
                    index,
                ),
                false => Value::FALSE,
            };
            self.leave_with(
                Value::TRUE,
                done,
                steps[arms[0].body].result,
                Nullable { value, null },
            );
        } else {
            // LLVM makes a jump table of these.
            for (position, arm) in arms.iter().enumerate() {
                let chosen = self.b.compare(Comparison::Eq, index, Value::word(position as i64));
                self.leave(chosen, arm.body);
            }
            self.leave(Value::TRUE, otherwise);
        }
        Some(())
    }

    /// Keeps a table for as long as the bindings, and reads one of its elements.
    fn element_of<T: 'static>(&mut self, table: Vec<T>, field: Field, index: Value) -> Value {
        let base = self.b.bind(Address::from(table.as_ptr()));
        self.keep(table);
        self.b.load(Place { base, field, index })
    }

    /// The arm at `at`, if it tests the same source as the one at `first`.
    fn arm(&self, first: Target, at: Target) -> Option<(Call, Arm)> {
        let steps = &self.current().steps;
        let [source, test, skip] = steps.get(at..)?.first_chunk()?;
        let (&Kind::Call(call), &Kind::Jump { condition: Condition::NotTrue, to: next }) =
            (&test.kind, &skip.kind)
        else {
            return None;
        };
        let same_source = match (&steps[first].kind, &source.kind) {
            (Kind::Column { slot: a, index: i, .. }, Kind::Column { slot: b, index: j, .. }) => {
                (a, i) == (b, j)
            }
            (Kind::Copy { from: a, .. }, Kind::Copy { from: b, read_only: false }) => a == b,
            _ => false,
        };
        // After an aggregate's FILTER, control would go on into the next test.
        let ends_the_case =
            matches!(steps[next - 1].kind, Kind::Jump { condition: Condition::Always, .. });
        let is_test =
            call.arity == 2 && source.result == call.argument(0) && test.result == skip.result;
        if !(same_source && ends_the_case && is_test && self.cells.is_constant(call.argument(1))) {
            return None;
        }
        Some((call, Arm { literal: call.argument(1).contents()?, body: at + 3, next }))
    }
}

/// Each arm's result and where the CASE ends, if every arm gives a literal.
fn literal_results(steps: &[Step], arms: &[Arm]) -> Option<(Vec<Option<Datum>>, Target)> {
    let Kind::Jump { to: done, .. } = steps[arms[0].next - 1].kind else { return None };
    let result = |arm: &Arm| match &steps[arm.body..arm.next] {
        [
            Step { kind: Kind::Literal(datum), result, .. },
            Step { kind: Kind::Jump { to, .. }, .. },
        ] if *to == done && *result == steps[arms[0].body].result => Some(*datum),
        _ => None,
    };
    Some((arms.iter().map(result).collect::<Option<_>>()?, done))
}
