//! `jit_provider.explain(query)`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::panic::{AssertUnwindSafe, catch_unwind};

use pgrx::prelude::*;

use crate::pg::context::Context;
use crate::pg::expr::Expr;
use crate::pg::{embedded, planning, server};
use crate::run::{Decoded, Run};
use crate::stats::Fallback;
use crate::subject::Subject;
use crate::worker::{self, Job, Urgency};
use crate::{remedy, scan, tier};

/// An expression, or a scan's loop.
struct Part {
    node_id: i32,
    node: String,
    subject: Option<Result<Subject, Fallback>>,
    note: Option<String>,
}

/// Decodes an expression of the executor that [`explain`] has started. Can raise an ERROR.
///
/// # Safety
/// The executor is starting.
#[cold]
pub unsafe fn capture(expr: Expr) {
    // SAFETY: as the caller promises.
    let mut context = unsafe { Context::<Run>::of(expr.executor()) };
    let run = context.payload();
    let add = AssertUnwindSafe(|| tier::add(run, expr, server::allowed_options()));
    let decoded = catch_unwind(add).unwrap_or(Err(Fallback::Panic));
    run.shown.push((expr, decoded));
    if let Some(node) = tier::scans::parent(expr) {
        run.scans.note(node);
    }
}

/// The parts of an executor that has started.
fn parts(run: &mut Run) -> Vec<Part> {
    let subject = |run: &Run, decoded: Result<Decoded, Fallback>| Ok(run.subject(decoded?).clone());
    let (shown, mut parts) = (std::mem::take(&mut run.shown), Vec::new());
    for &(expr, decoded) in &shown {
        let (node_id, tag) = expr.node();
        let (node, subject) = (Subject::title(tag, false), Some(subject(run, decoded)));
        parts.push(Part { node_id, node, subject, note: None });
    }
    let wanted =
        shown.into_iter().map(|(expr, _)| expr).filter(|&expr| tier::scans::is_wanted(expr));
    for scan in wanted.flat_map(tier::scans::served_by) {
        let Some(driver) = run.scans.adopt(scan) else { continue };
        // SAFETY: the driver is new, and its scan never runs.
        let (plan, decoded) = scan::add(run, unsafe { &mut *driver }, server::allowed_options());
        parts.push(Part {
            node_id: scan.number() as i32,
            node: Subject::title(pg_sys::NodeTag::T_SeqScan, true),
            subject: decoded.map(|decoded| subject(run, decoded)),
            note: Some(plan.describe(scan)),
        });
    }
    parts
}

/// The query is taken as bytes, because it is in the database's encoding.
#[pg_extern(sql = false)]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn explain(
    query: &[u8],
) -> TableIterator<
    'static,
    (
        name!(node_id, i32),
        name!(node, String),
        name!(program, Option<String>),
        name!(stencils, Option<String>),
        name!(ir, Option<String>),
        name!(assembly, Option<String>),
        name!(note, Option<String>),
    ),
> {
    if let Some(obstacle) = remedy::obstacle() {
        ereport!(ERROR, PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, obstacle);
    }
    let parts = start(&CString::new(query).expect("text has no zero byte"));
    let rows = parts.into_iter().map(|Part { node_id, node, subject, note }| match subject {
        Some(Ok(ref subject @ Subject { ref program, .. })) => {
            let job = Job::start(&[subject], Urgency::Awaited, true);
            let (listing, note) = match await_outcome(&job) {
                Ok(object) => (object.listing.clone(), note),
                Err((_, detail)) => (None, Some(detail.clone())),
            };
            let (ir, assembly) = listing.map(|listing| (listing.ir, listing.assembly)).unzip();
            let stencils = jit_stencil::select(program, &embedded::ABI)
                .ok()
                .map(|sequence| sequence.to_string());
            (node_id, node, Some(program.to_string()), stencils, ir, assembly, note)
        }
        Some(Err(reason)) => {
            (node_id, node, None, None, None, None, Some(<&str>::from(reason).into()))
        }
        None => (node_id, node, None, None, None, None, note),
    });
    TableIterator::new(rows.collect::<Vec<_>>())
}

fn start(query: &CStr) -> Vec<Part> {
    let mut all = Vec::new();
    // SAFETY: the executor is up while this is called.
    let started = |executor| all.extend(parts(unsafe { Context::<Run>::of(executor) }.payload()));
    server::with_setting(c"jit", c"on", || planning::start_and_end(query, started));
    all
}

fn await_outcome(job: &Job) -> &Result<jit_llvm::Object, (Fallback, String)> {
    loop {
        if let Some(outcome) = job.outcome() {
            return outcome;
        }
        worker::wait();
        pgrx::check_for_interrupts!();
    }
}
