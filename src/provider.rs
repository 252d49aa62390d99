//! The callbacks of `jit.h`.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use pgrx::pg_sys::{Datum, ExprState, JitContext, JitProviderCallbacks, PlanState};

use crate::code::{compiler, linked};
use crate::exec::expression;
use crate::exec::query::{self, Query};
use crate::pg::expr::Expr;
use crate::pg::{context, run_hook, server};
use crate::stats::Fallback;
use crate::tier::Policy;
use crate::{release, sql};

/// The server calls this once per backend, when it first has an expression to offer. Each page of
/// ours that it touches is a page fault for every connection, so it does without pgrx's guard.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _PG_jit_provider_init(callbacks: *mut JitProviderCallbacks) {
    server::at_exit(at_exit);
    // SAFETY: the server passes its own struct to be filled.
    unsafe {
        (*callbacks).compile_expr = Some(compile_expr);
        (*callbacks).release_context = Some(release_context);
        (*callbacks).reset_after_error = Some(reset_after_error);
    }
}

/// Not guarded: it runs for every expression, and owns nothing where an ERROR can be raised.
unsafe extern "C-unwind" fn compile_expr(state: *mut ExprState) -> bool {
    if release::mismatch().is_some() {
        Fallback::ServerVersion.count();
        return false;
    }
    run_hook::install(before_run);
    // SAFETY: the server offers only finished expressions that have a parent, and in their own
    // memory context. If we decline, it readies them again, which changes nothing.
    unsafe {
        let expr = Expr::ready(state);
        if expr.executor().is_only_shown() {
            sql::explain::capture(expr);
            return false;
        }
        let policy = Policy::current();
        if policy.passes_over(expr) {
            return false;
        }
        expression::watch(expr, policy);
    }
    true
}

/// The hook stays when `accept_release` is withdrawn.
unsafe fn before_run(root: *mut PlanState) {
    if release::mismatch().is_none() {
        // SAFETY: the hook passes the executor's topmost node.
        unsafe { query::before_run(root) }
    }
}

/// Runs at the executor's end, or from its resource owner when a (sub)transaction aborts. An open
/// cursor's executor has been freed by then, so nothing that is dropped here may look into it.
unsafe extern "C-unwind" fn release_context(context: *mut JitContext) {
    // SAFETY: every JitContext of this backend is ours.
    let query = unsafe { context::release::<Query>(context) };
    if catch_unwind(AssertUnwindSafe(|| drop(query))).is_err() {
        Fallback::Panic.count();
    }
}

/// We keep no state that an error could leave half changed.
extern "C-unwind" fn reset_after_error() {}

extern "C-unwind" fn at_exit(_code: i32, _: Datum) {
    let _ = catch_unwind(|| {
        compiler::disconnect();
        linked::clear();
    });
}
