//! `jit_provider.explain(query)`.

use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use pgrx::prelude::*;

use super::status;
use crate::pg::expr::Expr;
use crate::pg::{planning, server};
use crate::run::{Decoded, Run};
use crate::stats::Fallback;
use crate::tier;
use crate::worker::{self, Job, Urgency};

/// The expressions of a statement that is being started only to be shown.
#[derive(Default)]
struct Capture {
    run: Run,
    /// Each with its node's number and name.
    expressions: Vec<(i32, String, Result<Decoded, Fallback>)>,
}

thread_local! {
    /// Present while the statement's executor starts.
    static CAPTURE: RefCell<Option<Box<Capture>>> = const { RefCell::new(None) };
}

/// Takes an expression that the executor offers, if `explain` is what started the executor.
pub fn capture(expr: Expr) -> bool {
    // Starting an executor can run functions, to prune partitions, and those can run queries.
    if CAPTURE.with_borrow(Option::is_none) || !expr.is_only_explained() {
        return false;
    }
    let Some(mut capture) = CAPTURE.take() else { return false };
    let add = || tier::add(&mut capture.run, expr, server::allowed_options());
    let decoded =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(add)).unwrap_or(Err(Fallback::Panic));
    let (number, tag) = expr.node();
    capture.expressions.push((number, format!("{tag:?}").trim_start_matches("T_").into(), decoded));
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
#[pg_extern]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn explain(
    query: &[u8],
) -> TableIterator<
    'static,
    (
        name!(node_id, i32),
        name!(node, String),
        name!(program, Option<String>),
        name!(ir, Option<String>),
        name!(assembly, Option<String>),
        name!(note, Option<String>),
    ),
> {
    if let Some(obstacle) = status::obstacle() {
        ereport!(ERROR, PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, obstacle);
    }
    let Capture { run, expressions } = start(&CString::new(query).expect("text has no zero byte"));
    let rows = expressions.into_iter().map(|(node_id, node, decoded)| match decoded {
        Ok(decoded) => {
            let (key, program, options) = run.program(decoded);
            let job = Job::start(vec![(key, Arc::clone(program))], options, Urgency::Awaited, true);
            let (listing, note) = match await_outcome(&job) {
                Ok(object) => (object.listing.clone(), None),
                Err((_, detail)) => (None, Some(detail.clone())),
            };
            let (ir, assembly) = listing.map(|listing| (listing.ir, listing.assembly)).unzip();
            (node_id, node, Some(program.to_string()), ir, assembly, note)
        }
        Err(reason) => (node_id, node, None, None, None, Some(<&str>::from(reason).into())),
    });
    TableIterator::new(rows.collect::<Vec<_>>())
}

fn start(query: &CStr) -> Capture {
    let _capturing = Capturing;
    CAPTURE.set(Some(Box::default()));
    server::with_setting(c"jit", c"on", || planning::start_and_end(query));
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
