//! Moves an expression from the interpreter to compiled code, between two of its calls.
//!
//! The functions here stand in for its `evalfunc`. An ERROR in the expression jumps over them, so
//! they own nothing, and all that does is kept inside [`Expression::advance`].
#![allow(unsafe_code)]

mod policy;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Instant;

use jit_llvm::Options;
use pgrx::pg_sys::{Datum, ExprContext, ExprState};

pub use self::policy::Policy;
use crate::decode::{Features, decode};
use crate::pg::context::Context;
use crate::pg::expr::{Evaluate, Expr};
use crate::pg::{raw, server};
use crate::run::{Decoded, Progress, Run};
use crate::stats::{Counter, Fallback};
use crate::worker;

/// Decoding takes about as long as interpreting a hundred calls, so it is not even begun for an
/// expression that is sure to be too large.
const MOST_STEPS: usize = 40_000;

/// Counts down the interpreted calls of all expressions. Only this thread uses it.
static UNTIL_SAMPLE: AtomicI32 = AtomicI32::new(policy::SAMPLE_PERIOD);

/// What `evalfunc_private` points to while we count an expression's calls.
struct Expression {
    expr: Expr,
    /// The calls left before the next checkpoint.
    countdown: i32,
    /// What `countdown` started from.
    period: i32,
    policy: Policy,
    decoded: Option<Decoded>,
}

enum Next {
    /// Interpret this call and so many more.
    Count(i32),
    /// Ask again once the compiler has moved on.
    Wait,
    Compiled(usize, *const usize),
    Interpret(Fallback),
}

/// Starts counting an expression's calls. Can raise an ERROR.
///
/// # Safety
/// The current memory context is the expression's own.
pub unsafe fn watch(expr: Expr, policy: Policy) {
    let period = policy.first_checkpoint();
    // SAFETY: the expression's executor is starting or running. The Expression owns nothing, and
    // goes with the memory of its ExprState.
    unsafe {
        Context::<Run>::of(expr.executor());
        let expression = raw::palloc(size_of::<Expression>()).cast::<Expression>();
        expression.write(Expression { expr, countdown: period, period, policy, decoded: None });
        // In a batch, an ExprState may be gone by the time that another is first called.
        if policy == Policy::Eager
            && let Err(reason) = (*expression).guarded(Expression::join_batch)
        {
            return reason.count();
        }
        expr.route(first_call, expression.cast());
    }
}

/// Decodes an expression into its run.
pub fn add(run: &mut Run, expr: Expr, options: Options) -> Result<Decoded, Fallback> {
    (expr.step_count() <= MOST_STEPS).then_some(()).ok_or(Fallback::TooLarge)?;
    let started = Instant::now();
    let steps = expr.steps().ok_or(Fallback::UnknownStep)?;
    let (program, bindings) =
        decode(&steps, Features { deform: expr.may_deform(), symbols: options.inline });
    let decoded = run.add(program, bindings, options);
    run.spent.generation += started.elapsed();
    decoded
}

unsafe extern "C-unwind" fn first_call(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: `watch` has routed the expression here, with its Expression.
    unsafe {
        // The interpreter's own first call, which we bypass because it would unroute us.
        raw::CheckExprStillValid(state, context);
        (*state).evalfunc = Some(counted_call);
        counted_call(state, context, null)
    }
}

unsafe extern "C-unwind" fn counted_call(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: as in `first_call`.
    unsafe {
        let expression = (*state).evalfunc_private.cast::<Expression>();
        let until_sample = UNTIL_SAMPLE.load(Relaxed) - 1;
        UNTIL_SAMPLE.store(until_sample, Relaxed);
        (*expression).countdown -= 1;
        if ((*expression).countdown | until_sample) < 0 {
            return checkpoint(state, context, null);
        }
        ((*expression).expr.interpreter)(state, context, null)
    }
}

#[cold]
#[inline(never)]
unsafe extern "C-unwind" fn checkpoint(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: as in `first_call`. Compiled code takes its bindings from `evalfunc_private`, and
    // the run keeps both for as long as the executor lasts.
    unsafe {
        let expression = (*state).evalfunc_private.cast::<Expression>();
        let expr = (*expression).expr;
        let function = loop {
            match (*expression).guarded(Expression::advance).unwrap_or_else(Next::Interpret) {
                Next::Wait => {
                    worker::wait();
                    server::check_for_interrupts();
                }
                Next::Count(calls) => {
                    ((*expression).countdown, (*expression).period) = (calls, calls);
                    break expr.interpreter;
                }
                Next::Compiled(address, bindings) => {
                    let function = std::mem::transmute::<usize, Evaluate>(address);
                    expr.route(function, bindings.cast_mut().cast());
                    break function;
                }
                Next::Interpret(reason) => {
                    reason.count();
                    expr.route(expr.interpreter, expr.interpreter as *mut _);
                    break expr.interpreter;
                }
            }
        };
        function(state, context, null)
    }
}

impl Expression {
    /// Runs `work` so that a panic costs no more than this expression's code.
    fn guarded<T>(
        &mut self,
        work: fn(&mut Self, &mut Context<Run>) -> Result<T, Fallback>,
    ) -> Result<T, Fallback> {
        // SAFETY: the expression's executor is live, and `watch` has made its context.
        let mut context = unsafe { Context::<Run>::of(self.expr.executor()) };
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self, &mut context)));
        let spent = std::mem::take(&mut context.payload().spent);
        context.count_time(spent);
        outcome.unwrap_or(Err(Fallback::Panic))
    }

    fn decode(&mut self, context: &mut Context<Run>) -> Result<Decoded, Fallback> {
        if let Some(decoded) = self.decoded {
            return Ok(decoded);
        }
        let options = if self.policy == Policy::Eager {
            context.planned_options()
        } else {
            server::allowed_options()
        };
        Ok(*self.decoded.insert(add(context.payload(), self.expr, options)?))
    }

    fn join_batch(&mut self, context: &mut Context<Run>) -> Result<(), Fallback> {
        let decoded = self.decode(context)?;
        context.payload().add_to_batch(decoded);
        context.count_function(Options::default());
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Run>) -> Result<Next, Fallback> {
        let sampled = UNTIL_SAMPLE.load(Relaxed) < 0;
        if sampled {
            UNTIL_SAMPLE.store(policy::SAMPLE_PERIOD, Relaxed);
        }
        let waits = self.policy != Policy::Adaptive;
        if waits && self.countdown >= 0 {
            return Ok(Next::Count(self.countdown));
        }
        // A sample stands for all the calls of short-lived expressions since the last.
        let stands_in = sampled && self.decoded.is_none();
        let calls = if stands_in { policy::SAMPLE_PERIOD } else { self.period - self.countdown };
        let decoded = self.decode(context)?;
        let run = context.payload();
        let progress = if waits {
            run.demand(decoded)
        } else {
            run.heat(decoded, calls as u64, policy::is_hot)
        };
        match progress {
            Progress::Pending if waits => Ok(Next::Wait),
            Progress::Pending => Ok(Next::Count(policy::CHECKPOINT_PERIOD)),
            Progress::Failed(reason) => Err(reason),
            Progress::Ready(address, bindings) => {
                let (_, _, options) = run.program(decoded);
                if self.policy != Policy::Eager {
                    context.count_function(options);
                }
                Counter::TierChanges.add(1);
                Ok(Next::Compiled(address, bindings))
            }
        }
    }
}
