//! `jit_provider.explain(query)`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};

use pgrx::prelude::*;

use super::await_outcome;
use crate::code::compiler::{Job, Product};
use crate::code::{Keyed, Programs};
use crate::exec::query::{self, Query};
use crate::exec::workshop::{self, Workshop};
use crate::pg::context::Executor;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::{embedded, planning, server};
use crate::plan::{Pipeline, Site};
use crate::remedy;
use crate::stats::Fallback;

/// An expression, or a site of a pipeline.
struct Part {
    node_id: i32,
    node: String,
    program: Option<Result<Keyed, Fallback>>,
    note: Option<String>,
}

/// Decodes an expression of the executor that [`explain`] has started. Can raise an ERROR.
///
/// # Safety
/// The executor is starting.
#[cold]
pub unsafe fn capture(expr: Expr) {
    // SAFETY: as the caller promises.
    let Query { workshop, offered, .. } = unsafe { Query::of(expr.executor()) };
    let decoded = workshop.guarded(expr.executor(), |programs| {
        workshop.decode_expression(programs, expr, server::allowed_options())
    });
    offered.borrow_mut().push((expr, decoded));
}

/// # Safety
/// `root` is the topmost node of an executor that has started.
unsafe fn parts(root: Node) -> Vec<Part> {
    // SAFETY: as the caller promises.
    let executor = unsafe { Executor::new(root.executor()) };
    // SAFETY: the executor outlasts this call.
    let Query { workshop, offered, .. } = unsafe { Query::of(executor) };
    let expressions = offered.take().into_iter().map(|(expr, decoded)| {
        // SAFETY: the executor has initialised all its nodes by now.
        let node = unsafe { Node::new(expr.parent()) };
        let program = workshop.guarded(executor, |programs| Ok(programs.keyed(decoded?).clone()));
        Part {
            node_id: node.number() as i32,
            node: node.title(),
            program: Some(program),
            note: None,
        }
    });
    let mut sites = query::walk(root).sites;
    sites.sort_by_key(|site| site.nodes[0].number());
    let pipelines = sites.iter().map(|site| {
        let mut notes = Vec::new();
        let program =
            workshop.guarded(executor, |programs| describe(site, workshop, programs, &mut notes));
        Part {
            node_id: site.nodes[0].number() as i32,
            node: workshop::pipeline_title(site),
            program: program.transpose(),
            note: Some(notes.join("; ")),
        }
    });
    expressions.chain(pipelines).collect()
}

/// The Program of a site's pipeline, if it has one. The `notes` say what is in that, and what not.
fn describe(
    site: &Site,
    workshop: &Workshop,
    programs: &mut Programs,
    notes: &mut Vec<String>,
) -> Result<Option<Keyed>, Fallback> {
    let (mut program, mut left) = (None, site.left.clone());
    if site.is_open() {
        let mut pipeline = Pipeline::at(site);
        let built =
            workshop.decode_pipeline(programs, site, &mut pipeline, server::allowed_options())?;
        program = built.map(|(_, decoded)| programs.keyed(decoded).clone());
        notes.extend(pipeline.describe().into_iter().filter(|_| program.is_some()));
        left.extend(pipeline.left);
    }
    notes.extend(left.iter().map(|(part, refusal)| format!("left {part}: {refusal}")));
    Ok(program)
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
    let rows = parts.into_iter().map(|Part { node_id, node, program, note }| match program {
        Some(Ok(ref keyed @ Keyed { ref program, .. })) => {
            let job = Job::list(keyed);
            let (listing, note) = match await_outcome(&job) {
                Ok(Product::Object(object)) => (object.listing.clone(), note),
                Ok(Product::BitcodeProblem(_)) => (None, note),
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
    let started = |root| all.extend(unsafe { parts(Node::new(root)) });
    server::with_setting(c"jit", c"on", || planning::start_and_end(query, started));
    all
}
