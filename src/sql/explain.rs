//! `jit_provider.explain(query)`.

use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pgrx::prelude::*;

use crate::pg::expr::Expr;
use crate::pg::{embedded, planning, server};
use crate::run::{Decoded, Run};
use crate::scan::{self, Scans};
use crate::stats::Fallback;
use crate::subject::Subject;
use crate::worker::{self, Job, Urgency};
use crate::{remedy, tier};

/// The expressions of a statement that is being started only to be shown.
#[derive(Default)]
struct Capture {
    run: Run,
    /// The expressions of the executor that is starting.
    offered: Vec<Expr>,
    parts: Vec<Part>,
}

/// An expression, or a scan's loop.
struct Part {
    node_id: i32,
    node: String,
    decoded: Option<Result<Decoded, Fallback>>,
    note: Option<String>,
}

impl Capture {
    fn add_scans(&mut self) {
        let offered = std::mem::take(&mut self.offered)
            .into_iter()
            .filter(|&expr| tier::scans::is_wanted(expr));
        for scan in offered.flat_map(tier::scans::served_by) {
            let Some(driver) = self.run.scans.adopt(scan) else { continue };
            #[allow(unsafe_code)]
            // SAFETY: the driver is new, and its scan never runs.
            let (plan, decoded) =
                scan::add(&mut self.run, unsafe { &mut *driver }, server::allowed_options());
            let note = Some(plan.describe(scan));
            self.parts.push(Part {
                node_id: scan.number() as i32,
                node: Subject::title(pg_sys::NodeTag::T_SeqScan, true),
                decoded,
                note,
            });
        }
        self.run.scans = Scans::default();
    }
}

thread_local! {
    /// Present while the statement's executor starts.
    static CAPTURE: RefCell<Option<Box<Capture>>> = const { RefCell::new(None) };
}

/// Spares every other query the look at [`CAPTURE`].
static HAS_EXPLAINED: AtomicBool = AtomicBool::new(false);

/// Takes an expression that the executor offers, if `explain` is what started the executor.
#[inline]
pub fn capture(expr: Expr) -> bool {
    HAS_EXPLAINED.load(Relaxed) && take(expr)
}

fn take(expr: Expr) -> bool {
    // Starting an executor can run functions, to prune partitions, and those can run queries.
    if !expr.is_only_explained() {
        return false;
    }
    let Some(mut capture) = CAPTURE.take() else { return false };
    let add = || tier::add(&mut capture.run, expr, server::allowed_options());
    let decoded =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(add)).unwrap_or(Err(Fallback::Panic));
    let (node_id, tag) = expr.node();
    let node = Subject::title(tag, false);
    capture.parts.push(Part { node_id, node, decoded: Some(decoded), note: None });
    capture.offered.push(expr);
    if let Some(node) = tier::scans::parent(expr) {
        capture.run.scans.note(node);
    }
    CAPTURE.set(Some(capture));
    true
}

/// Ends the capture, also when an error unwinds.
struct Capturing;

impl Drop for Capturing {
    fn drop(&mut self) {
        CAPTURE.set(None);
    }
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
    let Capture { run, parts, .. } = start(&CString::new(query).expect("text has no zero byte"));
    let rows = parts.into_iter().map(|Part { node_id, node, decoded, note }| match decoded {
        Some(Ok(decoded)) => {
            let subject @ Subject { program, .. } = run.subject(decoded);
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

fn start(query: &CStr) -> Capture {
    let _capturing = Capturing;
    HAS_EXPLAINED.store(true, Relaxed);
    CAPTURE.set(Some(Box::default()));
    let add_scans = || {
        let mut capture = CAPTURE.take();
        capture.iter_mut().for_each(|capture| capture.add_scans());
        CAPTURE.set(capture);
    };
    server::with_setting(c"jit", c"on", || planning::start_and_end(query, add_scans));
    *CAPTURE.take().unwrap_or_default()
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
