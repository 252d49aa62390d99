//! Moves an expression from the interpreter to stencils and on to LLVM's code, between two calls.
//! The functions here stand in for its `evalfunc`.

use std::mem::transmute;

use jit_llvm::Options;
use pgrx::pg_sys::{Datum, ExprContext, ExprState};

use super::query::Query;
use crate::code::{Compiled, Decoded, Programs};
use crate::pg::expr::{Evaluate, Expr, Route, private};
use crate::pg::raw;
use crate::stats::Fallback;
use crate::tier::{Meter, Next, Policy, policy};

/// Stencils are handed their bindings, which leaves `evalfunc_private` to us.
type Stitched =
    unsafe extern "C-unwind" fn(*mut ExprState, *mut ExprContext, *mut bool, *const usize) -> Datum;

/// What `evalfunc_private` points to until an expression runs LLVM's code. It owns nothing, and
/// goes with the memory of its `ExprState`.
struct Expression {
    expr: Expr,
    /// The interpreter, or [`stitched_call`].
    current: Evaluate,
    /// The code and the bindings for that.
    stitched: Option<(Stitched, *const usize)>,
    meter: Meter,
    /// Whether it has given a pipeline time to take its calls.
    has_deferred: bool,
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
        let expression = raw::palloc(size_of::<Expression>()).cast::<Expression>();
        let (current, meter) = (expr.interpreter(), Meter::new(policy));
        expression.write(Expression { expr, current, stitched: None, meter, has_deferred: false });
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
        let is_due = (*expression).meter.tick();
        let function = if is_due { checkpoint(expression) } else { (*expression).current };
        function(state, context, null)
    }
}

unsafe extern "C-unwind" fn stitched_call(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: as in `first_call`. `checkpoint` sets the code before it names this function.
    unsafe {
        let (code, bindings) = (*private::<Expression>(state)).stitched.unwrap_unchecked();
        code(state, context, null, bindings)
    }
}

/// Gives the function that is to evaluate this call.
#[cold]
#[inline(never)]
unsafe fn checkpoint(expression: *mut Expression) -> Evaluate {
    // SAFETY: as in `first_call`. LLVM's code takes its bindings from `evalfunc_private`, and
    // the query keeps both for as long as the executor lasts.
    unsafe {
        let Expression { expr, current, meter, .. } = *expression;
        let (executor, query) = (expr.executor(), Query::of(expr.executor()));
        if policy::is_stack_shallow() {
            query.watch_sites(executor, meter.policy, Some((expr, meter)));
        }
        // The walk may have made this qual a bridge, so its route must now stay as it is.
        if query.covers(expr)
            && !std::mem::replace(&mut (*expression).has_deferred, true)
            && let Some(calls) = meter.policy.deferral()
        {
            (*expression).meter.postpone(calls);
            return current;
        }
        let next = query.workshop.settle(executor, |programs| (*expression).seek(query, programs));
        let meter = (*expression).meter;
        let route: Route = match next {
            Next::Compiled(code @ Compiled { is_stitched: true, address, bindings }) => {
                (*expression).stitched = Some((transmute::<usize, Stitched>(address), bindings));
                (*expression).current = stitched_call;
                if meter.outlasts(code) {
                    return stitched_call;
                }
                (stitched_call, expression.cast())
            }
            Next::Compiled(code) => {
                (transmute::<usize, Evaluate>(code.address), code.bindings.cast_mut().cast())
            }
            Next::Stay if meter.is_interpreted() => (current, current as *mut _),
            Next::Stay => (current, expression.cast()),
            Next::Count | Next::Wait => return current,
        };
        expr.route(route);
        route.0
    }
}

impl Expression {
    fn decode(&mut self, query: &Query, programs: &mut Programs) -> Result<Decoded, Fallback> {
        if let Some(decoded) = self.meter.decoded {
            return Ok(decoded);
        }
        let options = self.meter.options(self.expr.executor());
        Ok(*self
            .meter
            .decoded
            .insert(query.workshop.decode_expression(programs, self.expr, options)?))
    }

    fn join_batch(&mut self, query: &Query) -> Result<(), Fallback> {
        let executor = self.expr.executor();
        query.workshop.guarded(executor, |programs| {
            let decoded = self.decode(query, programs)?;
            programs.add_to_batch(decoded);
            query.offered.borrow_mut().push((self.expr, Ok(decoded)));
            executor.count_functions(1, Options::default());
            Ok(())
        })
    }

    fn seek(&mut self, query: &Query, programs: &mut Programs) -> Result<Next, Fallback> {
        self.decode(query, programs)?;
        self.meter.seek(programs, self.expr.executor(), 1, self.meter.policy != Policy::Eager)
    }
}
