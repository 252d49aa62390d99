//! Which calls of an expression stay calls, for `jit_provider.explain()`.

use jit_program::builtins::{self, Needs};

use crate::pg::function::{Call, lowering, lowering_of_cast};
use crate::pg::step::{Kind, Steps};

/// The functions that have no fast path here.
pub fn plain_calls(steps: &Steps) -> impl Iterator<Item = Call> {
    steps
        .steps
        .iter()
        .flat_map(|step| match step.kind {
            Kind::Call(call)
            | Kind::Distinct { call, .. }
            | Kind::NullIf { call, .. }
            | Kind::CompareRows { call, .. }
            | Kind::Hash { call, .. } => [unless_lowered(call), None],
            Kind::Membership(membership) => [unless_lowered(membership.call), None],
            Kind::CoerceViaText { output, input } if lowering_of_cast(output, input).is_none() => {
                [Some(output), Some(input)]
            }
            Kind::Transition(transition) => {
                let call = transition.call;
                let row = call.builtin_name().and_then(builtins::find);
                let fits = row.is_some_and(|row| {
                    row.needs != Needs::AggregateByBytes || call.collation.orders_by_bytes()
                });
                [(!fits).then_some(call), None]
            }
            _ => [None, None],
        })
        .flatten()
}

fn unless_lowered(call: Call) -> Option<Call> {
    call.builtin_name().and_then(|name| lowering(name, call.collation)).is_none().then_some(call)
}
