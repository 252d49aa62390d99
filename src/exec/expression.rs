//! Moves an expression from the interpreter to stencils and on to LLVM's code, between two calls.
//! The functions here stand in for its `evalfunc`.

use std::mem::transmute;
use std::time::Instant;

use jit_llvm::Options;
use pgrx::pg_sys::{Datum, ExprContext, ExprState};

use super::query::Query;
use crate::code::Compiled;
use crate::pg::expr::{Evaluate, Expr, Route, private};
use crate::pg::raw;
use crate::stats::Fallback;
use crate::tier::{Grain, Meter, Policy, Subject, policy};

/// Stencils are handed their bindings, which leaves `evalfunc_private` to us.
type Stitched =
    unsafe extern "C-unwind" fn(*mut ExprState, *mut ExprContext, *mut bool, *const usize) -> Datum;

/// What `evalfunc_private` points to until an expression runs LLVM's code for good. It owns nothing,
/// and goes with the memory of its `ExprState`.
struct Expression {
    /// The calls that are left of the meter's period.
    left: i32,
    /// The interpreter, [`stitched_call`] or [`linked_call`], and the code for the last two.
    current: Evaluate,
    code: Option<Compiled>,
    expr: Expr,
    meter: Meter,
}

/// Starts counting an expression's calls. Can raise an ERROR.
///
/// # Safety
/// The expression's executor is starting or running, and the current memory context is the
/// expression's own.
pub unsafe fn watch(expr: Expr, policy: Policy) {
    // SAFETY: as the caller promises.
    unsafe {
        expr.executor().begin_jit();
        let expression = expr.allocate(size_of::<Expression>()).cast::<Expression>();
        let meter = Meter::new(policy, Subject { grain: Grain::Call, steps: expr.step_count() });
        let (left, current) = (meter.period(), expr.interpreter());
        expression.write(Expression { left, current, code: None, expr, meter });
        // In a batch, an ExprState may be gone by the time that another is first called.
        if policy == Policy::Eager
            && let Err(reason) = (*expression).join_batch(Query::of(expr.executor()))
        {
            return reason.count();
        }
        expr.route((first_call, expression.cast()));
    }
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
        (*expression).left -= 1;
        let function = if (*expression).left < 0 { last_call } else { (*expression).current };
        function(state, context, null)
    }
}

unsafe extern "C-unwind" fn stitched_call(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: as in `first_call`. `resume` sets the code when it names this function.
    unsafe {
        let code = (*private::<Expression>(state)).code.unwrap_unchecked();
        transmute::<usize, Stitched>(code.address)(state, context, null, code.bindings)
    }
}

/// Runs LLVM's code while it is still being timed.
unsafe extern "C-unwind" fn linked_call(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: as in `stitched_call`. An ERROR leaves the expression with a route that works.
    unsafe {
        let Expression { expr, code, .. } = *private::<Expression>(state);
        let route = route_to(code.unwrap_unchecked());
        let counted = expr.route(route);
        let result = route.0(state, context, null);
        expr.route(counted);
        result
    }
}

/// LLVM's code takes its bindings from `evalfunc_private`.
fn route_to(code: Compiled) -> Route {
    // SAFETY: it has been compiled from an expression.
    (unsafe { transmute::<usize, Evaluate>(code.address) }, code.bindings.cast_mut().cast())
}

/// The call that ends a period. A lap is just this one, and so is timed around it.
#[cold]
#[inline(never)]
unsafe extern "C-unwind" fn last_call(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: as in `first_call`. No reference to the Expression is held over a call.
    unsafe {
        let expression = private::<Expression>(state);
        if !(*expression).meter.is_lap() {
            end_period(expression, None);
            return (*expression).current_route().0(state, context, null);
        }
        let started = Instant::now();
        let result = ((*expression).current)(state, context, null);
        end_period(expression, Some(started.elapsed()));
        result
    }
}

/// Can raise an ERROR.
unsafe fn end_period(expression: *mut Expression, time: Option<std::time::Duration>) {
    // SAFETY: as in `first_call`. The query keeps code and bindings for as long as the executor lasts.
    unsafe {
        let meter = &mut (*expression).meter;
        let is_due = meter.end_period(meter.period() as u64 + 1, time, 0);
        if time.is_none() && (*expression).gives_way() {
            (*expression).meter.postpone((*expression).meter.policy.deferral());
        } else if is_due {
            (*expression).checkpoint();
        }
        (*expression).resume();
    }
}

impl Expression {
    /// True, once, if a pipeline may be about to take its calls. Timing it would then be wasted.
    ///
    /// # Safety
    /// As for [`Self::checkpoint`].
    unsafe fn gives_way(&self) -> bool {
        let executor = self.expr.executor();
        // SAFETY: as the caller promises.
        unsafe {
            let query = Query::of(executor);
            if policy::is_stack_shallow() {
                query.watch_sites(executor, self.meter.policy);
            }
            query.workshop.covered.borrow_mut().remove(&self.expr.address())
        }
    }

    /// # Safety
    /// The executor is running, and the callers own nothing.
    unsafe fn checkpoint(&mut self) {
        let (expr, executor) = (self.expr, self.expr.executor());
        // SAFETY: as the caller promises.
        unsafe {
            let query = Query::of(executor);
            query.workshop.checkpoint(executor, &mut self.meter, |programs, options| {
                query.workshop.decode_expression(programs, expr, options).map(Some)
            });
        }
    }

    /// Begins the next period, or stops counting if nothing will change any more.
    ///
    /// # Safety
    /// The expression is routed to `self`.
    unsafe fn resume(&mut self) {
        (self.left, self.code) = (self.meter.period(), self.meter.code());
        self.current = match self.code {
            None => self.expr.interpreter(),
            Some(Compiled { is_stitched: true, .. }) => stitched_call,
            Some(_) => linked_call,
        };
        if self.meter.is_settled() {
            let route = self.current_route();
            // SAFETY: as the caller promises.
            unsafe { self.expr.route(route) };
        }
    }

    fn current_route(&mut self) -> Route {
        match self.code {
            Some(code @ Compiled { is_stitched: false, .. }) if self.meter.is_settled() => {
                route_to(code)
            }
            None if self.meter.is_settled() => (self.current, self.current as *mut _),
            _ => (self.current, std::ptr::from_mut(self).cast()),
        }
    }

    fn join_batch(&mut self, query: &Query) -> Result<(), Fallback> {
        let executor = self.expr.executor();
        query.workshop.guarded(executor, |programs| {
            let options = self.meter.options(executor);
            let decoded = query.workshop.decode_expression(programs, self.expr, options)?;
            self.meter.decoded = Some(decoded);
            programs.add_to_batch(decoded);
            query.offered.borrow_mut().push((self.expr, Ok(decoded)));
            executor.count_functions(1, Options::default());
            Ok(())
        })
    }
}
