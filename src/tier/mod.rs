//! Moves an expression from the interpreter to stencils and on to LLVM's code, between two calls.
//!
//! The functions here stand in for its `evalfunc`. An ERROR in the expression jumps over them, so
//! they own nothing, and all that does is kept inside [`guarded`].
#![allow(unsafe_code)]

mod countdown;
mod policy;
pub mod scans;

use std::mem::transmute;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jit_llvm::Options;
use pgrx::pg_sys::{Datum, EState, ExprContext, ExprState};

pub use self::countdown::Countdown;
pub use self::policy::Policy;
use crate::decode::{Features, decode};
use crate::pg::context::Context;
use crate::pg::expr::{Evaluate, Expr, Route, private};
use crate::pg::{raw, server};
use crate::run::{Compiled, Decoded, Run};
use crate::scan::{self, Driver};
use crate::stats::Fallback;
use crate::{reserve, worker};

/// Decoding is not even begun for an expression that is sure to be too large.
const MOST_STEPS: usize = 40_000;
/// More than decoding takes per step.
const DECODING_BYTES: usize = 4 << 10;

/// Code of the baseline tier is handed its bindings, which leaves `evalfunc_private` to us.
type Stitched =
    unsafe extern "C-unwind" fn(*mut ExprState, *mut ExprContext, *mut bool, *const usize) -> Datum;

/// What `evalfunc_private` points to until an expression runs LLVM's code.
struct Expression {
    expr: Expr,
    /// The interpreter, or [`baseline_call`].
    current: Evaluate,
    /// The code and the bindings for that.
    baseline: Option<(Stitched, *const usize)>,
    countdown: Countdown,
    role: Role,
}

enum Role {
    /// It has had no checkpoint yet.
    Unknown,
    /// It is a scan's qual, and its calls go to the scan's loop. Its own countdown waits here.
    Qual(*mut Driver, Countdown),
    Alone,
}

enum Next {
    /// Stay in this tier, and go on counting.
    Count,
    /// Ask again once the compiler has moved on.
    Wait,
    Compiled(Compiled),
    /// Stay for good, with the reason if that is a fallback.
    Stay(Option<Fallback>),
}

/// Starts counting an expression's calls. Can raise an ERROR.
///
/// # Safety
/// The current memory context is the expression's own.
pub unsafe fn watch(expr: Expr, policy: Policy) {
    // SAFETY: the expression's executor is starting or running. The Expression owns nothing, and
    // goes with the memory of its ExprState.
    unsafe {
        let mut context = Context::<Run>::of(expr.executor());
        if let Some(node) = scans::parent(expr) {
            match reserve::admit(0) {
                Ok(()) => context.payload().scans.note(node),
                Err(reason) => return reason.count(),
            }
        }
        let expression = raw::palloc(size_of::<Expression>()).cast::<Expression>();
        let (current, countdown) = (expr.interpreter(), Countdown::new(policy));
        expression.write(Expression {
            expr,
            current,
            baseline: None,
            countdown,
            role: Role::Unknown,
        });
        // In a batch, an ExprState may be gone by the time that another is first called.
        if policy == Policy::Eager
            && let Err(reason) =
                guarded(expr.executor(), |context| (*expression).join_batch(context))
        {
            return reason.count();
        }
        expr.route((first_call, expression.cast()));
    }
}

/// Decodes an expression into its run.
pub fn add(run: &mut Run, expr: Expr, options: Options) -> Result<Decoded, Fallback> {
    (expr.step_count() <= MOST_STEPS).then_some(()).ok_or(Fallback::TooLarge)?;
    reserve::admit(expr.step_count() * DECODING_BYTES)?;
    let features = Features { deform: expr.may_deform(), symbols: options.inline };
    run.add(expr.node().1, options, |shelves| {
        Ok(decode(&expr.steps().ok_or(Fallback::UnknownStep)?, features, shelves))
    })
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
        let expression = private::<Expression>(state);
        (*expression).expr.route((counted_call, expression.cast()));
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
        let expression = private::<Expression>(state);
        let function = if (*expression).countdown.tick() {
            checkpoint(expression)
        } else {
            (*expression).current
        };
        function(state, context, null)
    }
}

unsafe extern "C-unwind" fn baseline_call(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: as in `first_call`. `checkpoint` sets the code before it names this function.
    unsafe {
        let (code, bindings) = (*private::<Expression>(state)).baseline.unwrap_unchecked();
        code(state, context, null, bindings)
    }
}

/// Gives the function that is to evaluate this call.
#[cold]
#[inline(never)]
unsafe fn checkpoint(expression: *mut Expression) -> Evaluate {
    // SAFETY: as in `first_call`. LLVM's code takes its bindings from `evalfunc_private`, and
    // the run keeps both for as long as the executor lasts.
    unsafe {
        let Expression { expr, current, .. } = *expression;
        let next = settle(expr.executor(), |context| (*expression).advance(context));
        let countdown = (*expression).countdown;
        if let Role::Qual(driver, own) = (*expression).role {
            if !matches!(next, Next::Count) {
                ((*expression).role, (*expression).countdown) = (Role::Alone, own);
            }
            let Next::Compiled(code) = next else { return current };
            (*driver).start(code, countdown, Some(expr));
            return scan::bridge;
        }
        let route: Route = match next {
            Next::Compiled(code @ Compiled { is_baseline: true, address, bindings }) => {
                (*expression).baseline = Some((transmute::<usize, Stitched>(address), bindings));
                (*expression).current = baseline_call;
                if countdown.outlasts(code) {
                    return baseline_call;
                }
                (baseline_call, expression.cast())
            }
            Next::Compiled(code) => {
                (transmute::<usize, Evaluate>(code.address), code.bindings.cast_mut().cast())
            }
            Next::Stay(_) if countdown.is_interpreted() => (current, current as *mut _),
            Next::Stay(_) => (current, expression.cast()),
            Next::Count | Next::Wait => return current,
        };
        expr.route(route);
        route.0
    }
}

/// Repeats `step` for as long as it says to wait, which a cancel can end with an ERROR.
unsafe fn settle(
    executor: *mut EState,
    mut step: impl FnMut(&mut Context<Run>) -> Result<Next, Fallback>,
) -> Next {
    if server::stack_usage() > policy::MOST_STACK_USAGE {
        Fallback::DeepStack.count();
        return Next::Stay(Some(Fallback::DeepStack));
    }
    loop {
        // SAFETY: our callers own nothing, and run within this executor.
        unsafe {
            match guarded(executor, &mut step).unwrap_or_else(|reason| Next::Stay(Some(reason))) {
                Next::Wait => {
                    worker::wait();
                    server::check_for_interrupts();
                }
                next => {
                    if let Next::Stay(Some(reason)) = next {
                        reason.count();
                    }
                    return next;
                }
            }
        }
    }
}

/// Runs `work` so that a panic costs no more than some code, and tells EXPLAIN the time.
unsafe fn guarded<T>(
    executor: *mut EState,
    work: impl FnOnce(&mut Context<Run>) -> Result<T, Fallback>,
) -> Result<T, Fallback> {
    reserve::admit(0)?;
    // SAFETY: the executor is live, and `watch` has made its context.
    let mut context = unsafe { Context::<Run>::of(executor) };
    let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut context)));
    let spent = std::mem::take(&mut context.payload().spent);
    context.count_time(spent);
    outcome.unwrap_or(Err(Fallback::Panic))
}

impl Expression {
    fn decode(&mut self, context: &mut Context<Run>) -> Result<Decoded, Fallback> {
        if let Some(decoded) = self.countdown.decoded {
            return Ok(decoded);
        }
        let options = self.countdown.options(context);
        Ok(*self.countdown.decoded.insert(add(context.payload(), self.expr, options)?))
    }

    fn join_batch(&mut self, context: &mut Context<Run>) -> Result<(), Fallback> {
        let decoded = self.decode(context)?;
        // The scan's loop will most likely take its place, and it is then never called.
        if !(scans::is_wanted(self.expr) && self.expr.scan().is_some()) {
            context.payload().add_to_batch(decoded);
        }
        context.count_functions(1, Options::default());
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Run>) -> Result<Next, Fallback> {
        let is_first = matches!(self.role, Role::Unknown);
        if is_first {
            self.role = Role::Alone;
            if let Some(driver) = scans::adopt(context.payload(), self.expr, self.countdown.policy)
            {
                self.role = Role::Qual(driver, self.countdown);
                self.countdown.decoded = None;
            }
        }
        if let Role::Qual(driver, own) = self.role {
            // SAFETY: the run keeps its drivers, and this one's scan is not in its loop.
            match scans::advance(&mut self.countdown, context, unsafe { &mut *driver }) {
                Some(next) => return next,
                None => (self.role, self.countdown) = (Role::Alone, own),
            }
        }
        if self.countdown.policy.passes_over(self.expr) {
            return Ok(Next::Stay(None));
        }
        // The loop that is on its way will take this expression's calls.
        let is_adaptive = self.countdown.policy == Policy::Adaptive;
        if is_adaptive && self.expr.may_join_scan() && context.payload().awaits_scan() {
            return Ok(self.countdown.restart());
        }
        // The loop below leaves only each group's first row to these transitions.
        let is_baseline = self.countdown.policy == Policy::Baseline;
        if is_first && is_baseline && scans::feed(self.expr) {
            return Ok(self.countdown.postpone(policy::FEW_GROUPS));
        }
        self.decode(context)?;
        self.countdown.seek(context, 1, self.countdown.policy != Policy::Eager)
    }
}
