//! Which calls of an expression stay calls, for `jit_provider.explain()`.

use super::aggregate::transition_lowering;
use super::lists::membership_lowering;
use crate::pg::function::{Call, lowering_of_cast};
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
            Kind::Membership(list) if membership_lowering(list).is_none() => {
                [Some(list.call), None]
            }
            Kind::CoerceViaText { output, input } if lowering_of_cast(output, input).is_none() => {
                [Some(output), Some(input)]
            }
            Kind::Transition(step) if transition_lowering(&step).is_none() => {
                [Some(step.call), None]
            }
            _ => [None, None],
        })
        .flatten()
}

fn unless_lowered(call: Call) -> Option<Call> {
    (call.lowering().is_none() && call.substitute().is_none()).then_some(call)
}
