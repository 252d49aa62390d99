//! Moves a scan to its compiled loop.
//!
//! A scan with a qual is counted through that. One without gets a counting `ExecProcNode`, once
//! its projection or the node above it has shown that there is work.

use pgrx::pg_sys::{PlanState, TupleTableSlot};

use super::{Countdown, Next, Policy};
use crate::pg::context::Context;
use crate::pg::expr::Expr;
use crate::pg::scan::SeqScan;
use crate::run::Run;
use crate::scan::{self, Driver, Parent};
use crate::settings;
use crate::stats::{Counter, Fallback};

/// A row through a compiled scan saves more than a call of a compiled expression does. Counting
/// it double also has the scan compiled before the expressions that it replaces.
const ROW_WEIGHT: u64 = 2;

pub fn is_wanted(expr: Expr) -> bool {
    settings::compile_scans() && expr.may_deform()
}

/// The scans whose loops could take this expression in.
pub fn served_by(expr: Expr) -> impl Iterator<Item = SeqScan> {
    let parent = expr.aggregation().map(Parent::Agg).or_else(|| expr.hash_join().map(Parent::Join));
    parent.into_iter().flat_map(Parent::scans).map(|feed| feed.scan).chain(expr.scan())
}

/// The node that scans are to find, for just one of its expressions.
pub fn parent(expr: Expr) -> Option<Parent> {
    let agg = expr.aggregation().filter(|node| node.transitions().is_none()).map(Parent::Agg);
    agg.or_else(|| expr.hash_clauses_of().map(Parent::Join)).filter(|_| is_wanted(expr))
}

/// Whether an expression is counted, however trivial, as the only sign that a scan has work.
#[inline]
pub fn is_gauge(expr: Expr) -> bool {
    expr.hash_join().is_some() && is_wanted(expr)
}

/// Whether this is an aggregation with scans below it whose loops could take it in.
pub(super) fn feed(expr: Expr) -> bool {
    is_wanted(expr) && expr.aggregation().is_some_and(|node| !node.scans().is_empty())
}

/// Called at an expression's first checkpoint. Gives the driver if it is a scan's qual.
pub(super) fn adopt(run: &mut Run, expr: Expr, policy: Policy) -> Option<*mut Driver> {
    is_wanted(expr).then_some(())?;
    for scan in served_by(expr).filter(|scan| scan.qual().is_none()) {
        if let Some(driver) = run.scans.adopt(scan) {
            // SAFETY: the driver is new, and `counted_rows` ends by calling the node's own function.
            unsafe {
                (*driver).countdown =
                    scan.route(counted_rows).map(|own| (Countdown::new(policy), own))
            };
        }
    }
    run.scans.adopt(expr.scan().filter(|scan| scan.qual() == Some(expr))?)
}

/// `None` if the scan has nothing to compile.
pub(super) fn advance(
    countdown: &mut Countdown,
    context: &mut Context<Run>,
    driver: &mut Driver,
) -> Option<Result<Next, Fallback>> {
    if countdown.decoded.is_none() {
        let options = countdown.options(context);
        match scan::add(context.payload(), driver, options).1? {
            Ok(decoded) => countdown.decoded = Some(decoded),
            Err(reason) => return Some(Err(reason)),
        }
    }
    let next = countdown.seek(context, ROW_WEIGHT, true);
    Counter::CompiledScans.add(matches!(next, Ok(Next::Compiled(_))).into());
    Some(next)
}

unsafe extern "C-unwind" fn counted_rows(node: *mut PlanState) -> *mut TupleTableSlot {
    // SAFETY: `adopt` has routed the node here, and given its driver a countdown. A scan's first
    // fetch is left to PostgreSQL, which begins it.
    unsafe {
        let driver = Driver::of(node);
        let (mut countdown, own) = (*driver).countdown.unwrap_unchecked();
        let scan = (*driver).scan;
        if scan.has_begun() && countdown.tick() {
            let step = |context: &mut Context<Run>| {
                advance(&mut countdown, context, &mut *driver).unwrap_or(Ok(Next::Stay(None)))
            };
            match super::settle(scan.executor(), step) {
                Next::Compiled(code) => (*driver).start(code, countdown, None),
                Next::Stay(_) => _ = scan.route(own),
                _ => {}
            }
        }
        (*driver).countdown = Some((countdown, own));
        own(node)
    }
}

/// A checkpoint of a loop in the baseline tier. Can raise an ERROR.
///
/// # Safety
/// The scan is being asked for a row, and its loop is not running.
#[cold]
pub unsafe fn promote(driver: *mut Driver, mut countdown: Countdown) {
    // SAFETY: as the caller promises. The code is that of the same Program.
    unsafe {
        let step = |context: &mut Context<Run>| countdown.seek(context, ROW_WEIGHT, true);
        match super::settle((*driver).scan.executor(), step) {
            Next::Compiled(code) => (*driver).switch_to(code, countdown),
            next => (*driver).climbing = matches!(next, Next::Count).then_some(countdown),
        }
    }
}
