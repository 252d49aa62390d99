//! An expression of a pipeline, and whether its steps can go into the loop.

use jit_program::Helper;
use jit_program::builtins::{Builtin, Needs};

use super::refusal::Refusal;
use crate::pg::expr::Expr;
use crate::pg::function;
use crate::pg::step::{Kind, Slot, Step, Steps};
use crate::pg::tupdesc::Layout;

/// Past this, compiling the deformer takes longer than most queries would gain from it.
pub const MOST_COMPILED_COLUMNS: usize = 400;
/// A loop with more is not optimised, and then no faster than its expressions one by one.
const MOST_STEPS: usize = 1000;

pub struct Body {
    pub expr: Expr,
    /// The slot of its `ExprContext` in which it expects the row.
    pub input: Slot,
    /// If they are refused, the loop calls the expression as the executor would.
    pub steps: Result<Steps, Refusal>,
}

impl Body {
    /// An expression that reads a scan's rows, which have this layout now.
    pub fn of_scan(expr: Expr, layout: &Layout) -> Self {
        // PostgreSQL raises an error at the first call of an expression whose columns have changed
        // since it was planned. Calling such an expression has that happen at the same row.
        let is_stale = |step: &Step| matches!(step.kind, Kind::Column { index, expected, .. } if !layout.has(index, expected));
        let steps = match read(expr) {
            Ok(steps) if steps.steps.iter().any(is_stale) => Err(Refusal::StalePlan),
            steps => steps,
        };
        Self { expr, input: Slot::Scan, steps }
    }

    /// An expression that reads the rows of the node below.
    pub fn of_outer(expr: Expr) -> Self {
        Self { expr, input: Slot::Outer, steps: read(expr) }
    }

    /// For an expression that the loop cannot call instead.
    pub(super) fn require_steps(&self) -> Result<(), Refusal> {
        self.steps.as_ref().map(drop).map_err(|&refusal| refusal)
    }

    fn each_step(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().flat_map(|steps| &steps.steps)
    }

    /// The columns of a slot that the loop reads for it.
    pub fn columns(&self, of: Slot) -> impl Iterator<Item = usize> {
        self.each_step()
            .filter_map(Step::column)
            .filter(move |&(slot, _)| slot == of)
            .map(|(_, index)| index)
    }

    /// For a projection: the column of its input that it gives unchanged as this one.
    pub fn passed_on(&self, column: usize) -> Option<usize> {
        self.passed_on_from(self.input, column)
    }

    pub fn passed_on_from(&self, from: Slot, column: usize) -> Option<usize> {
        self.each_step().find_map(|step| match step.kind {
            Kind::AssignColumn { slot, index, output } if (slot, output) == (from, column) => {
                Some(index)
            }
            _ => None,
        })
    }

    /// Whether it can neither raise an error nor have an effect, so that nobody can tell how often
    /// it is evaluated.
    pub fn is_harmless(&self) -> bool {
        self.calls_only(|builtin| !builtin.raises)
    }

    /// Whether it is harmless, and does not allocate or detoast either.
    pub fn is_plain(&self) -> bool {
        self.calls_only(|builtin| !builtin.raises && !builtin.allocates)
            && !self.each_step().any(|step| matches!(step.kind, Kind::Membership(_)))
    }

    /// Whether it has a fast path throughout that keeps no state, so that trying it has no effect.
    pub fn can_be_guessed(&self) -> bool {
        self.calls_only(|builtin| !matches!(builtin.needs, Needs::Pattern(..)))
    }

    /// Whether a guess that comes to nothing has also cost little.
    pub fn can_be_guessed_ahead(&self) -> bool {
        self.can_be_guessed()
            && self.calls_only(|builtin| !builtin.lowering.helper().is_some_and(Helper::detoasts))
    }

    fn calls_only(&self, is_allowed: impl Fn(&Builtin) -> bool) -> bool {
        use Kind::*;
        let lowering = |call: function::Call| {
            let name = call.builtin_name().filter(|_| !call.collation.has_to_be_loaded())?;
            function::lowering(name, call.collation)
        };
        let is_simple = |step: &Step| match step.kind {
            Call(call) | Hash { call, .. } => lowering(call).is_some_and(&is_allowed),
            CoerceViaText { output, input } => {
                function::lowering_of_cast(output, input).is_some_and(&is_allowed)
            }
            Membership(list) => lowering(list.call).is_some_and(|it| is_allowed(it) && !it.raises),
            Return
            | Finish
            | Fetch { .. }
            | Column { .. }
            | AssignColumn { .. }
            | AssignResult { .. } => true,
            Literal(_)
            | Logic { .. }
            | Not
            | Qual { .. }
            | Jump { .. }
            | IsNull { .. }
            | Is { .. } => true,
            // A guess skips transitions, and those below a Sort have been vetted.
            Transition(_)
            | SkipIfAnyNull { .. }
            | SortInput { .. }
            | SkipIfRepeated { .. }
            | Copy { .. } => true,
            _ => false,
        };
        self.steps.is_ok() && self.each_step().all(is_simple)
    }

    /// Whether the server's functions evaluate some of it, which may use its `ExprContext`.
    pub fn uses_context(&self) -> bool {
        self.steps.as_ref().map_or(true, |steps| steps.steps.iter().any(Step::is_delegated))
    }
}

fn read(expr: Expr) -> Result<Steps, Refusal> {
    if expr.step_count() > MOST_STEPS {
        return Err(Refusal::TooManySteps);
    }
    let steps = expr.steps().ok_or(Refusal::UnknownStep)?;
    if steps.steps.iter().filter_map(Step::column).any(|(_, index)| index >= MOST_COMPILED_COLUMNS)
    {
        return Err(Refusal::TooManyColumns);
    }
    Ok(steps)
}
