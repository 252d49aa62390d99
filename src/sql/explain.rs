//! `jit_provider.explain(query)`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};

use itertools::Itertools;
use pgrx::prelude::*;
use rustc_hash::FxHashMap;

use super::{await_outcome, normalized};
use crate::code::compiler::{Job, Product};
use crate::code::{Keyed, Programs};
use crate::decode::coverage::plain_calls;
use crate::exec::query::{self, Query};
use crate::exec::workshop::{self, Workshop};
use crate::pg::context::Executor;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::planning::Statement;
use crate::pg::{embedded, server, session};
use crate::plan::{self, Findings, Pipeline, Site};
use crate::stats::Fallback;
use crate::tier::Policy;

/// What has been said of each node.
type Places = FxHashMap<Node, Vec<String>>;

/// An expression, a node without any, or a site of a pipeline.
struct Part {
    node_id: i32,
    node: String,
    program: Option<Result<Keyed, Fallback>>,
    notes: Vec<String>,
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
    let Findings { mut sites, stand_ins } = query::walk(root);
    sites.retain(|site| query::gets_loop(site, Policy::current()) || !site.left.is_empty());
    sites.sort_by_key(|site| site.nodes[0].number());
    let mut places = Places::default();
    let pipelines = Vec::from_iter(sites.iter().map(|site| {
        let mut notes = Vec::new();
        let program = workshop.guarded(executor, |programs| {
            describe(site, workshop, programs, &mut notes, &mut places)
        });
        notes.extend(without_fast_path(site.expressions()));
        let (node_id, node) = (site.nodes[0].number() as i32, workshop::pipeline_title(site));
        Part { node_id, node, program: program.transpose(), notes }
    }));
    for (node, role) in stand_ins {
        places.entry(node).or_default().push(format!("a stand-in {role}"));
    }

    let of_node = |node: Node, program, further: Option<String>| {
        let mut notes =
            places.get(&node).cloned().unwrap_or_else(|| vec![why_in_no_pipeline(node)]);
        notes.extend(further);
        Part { node_id: node.number() as i32, node: node.title(), program, notes }
    };
    let (mut parts, mut bare) = (Vec::new(), root.all_below());
    for (expr, decoded) in offered.take() {
        // SAFETY: the executor has initialised all its nodes by now.
        let node = unsafe { Node::new(expr.parent()) };
        let program = workshop.guarded(executor, |programs| Ok(programs.keyed(decoded?).clone()));
        parts.push(of_node(node, Some(program), without_fast_path([expr])));
        bare.remove(&node);
    }
    let bare = bare.into_iter().sorted_by_key(|node| node.number());
    parts.into_iter().chain(bare.map(|node| of_node(node, None, None))).chain(pipelines).collect()
}

/// The Program of a site's pipeline, if it has one. The `notes` say what is in that, and what not.
fn describe(
    site: &Site,
    workshop: &Workshop,
    programs: &mut Programs,
    notes: &mut Vec<String>,
    places: &mut Places,
) -> Result<Option<Keyed>, Fallback> {
    let (mut program, mut left) = (None, site.left.clone());
    let mut members = Vec::from_iter(site.members());
    if query::gets_loop(site, Policy::current()) {
        let mut pipeline = Pipeline::at(site);
        let built =
            workshop.decode_pipeline(programs, site, &mut pipeline, server::allowed_options())?;
        program = built.map(|(_, decoded)| programs.keyed(decoded).clone());
        notes.extend(pipeline.describe().into_iter().filter(|_| program.is_some()));
        if matches!(pipeline.sink, plan::Sink::Return) {
            members.retain(|node| site.nodes.contains(node));
        }
        left.extend(pipeline.left);
    }
    notes.extend(left.iter().map(|(part, refusal)| format!("left {part}: {refusal}")));

    let mut place = |node: Node, note: String| places.entry(node).or_default().push(note);
    for &node in members.iter().filter(|_| program.is_some()) {
        place(node, format!("in the loop of node {}", site.nodes[0].number()));
    }
    if let Some((_, refusal)) = left.last() {
        let outside = site
            .members()
            .chain(site.refused)
            .filter(|it| program.is_none() || !members.contains(it));
        outside.for_each(|node| place(node, format!("in no loop: {refusal}")));
    }
    Ok(program)
}

fn why_in_no_pipeline(node: Node) -> String {
    let reason = if !query::allows_pipelines(node) {
        "jit_provider.compile_scans or jit_tuple_deforming is off"
    } else if plan::is_fusible(node) {
        "there is nothing to fuse it with"
    } else if node.tag() == pg_sys::NodeTag::T_MergeJoin {
        "it returns inner rows without a partner, computes a key, or has unsorted outer rows"
    } else {
        "PostgreSQL runs nodes of this kind"
    };
    format!("in no loop: {reason}")
}

fn without_fast_path(expressions: impl IntoIterator<Item = Expr>) -> Option<String> {
    let steps = Vec::from_iter(expressions.into_iter().filter_map(|expr| expr.steps()));
    let names = steps.iter().flat_map(plain_calls).map(|call| call.signature()).unique().join(", ");
    (!names.is_empty()).then(|| format!("no fast path: {names}"))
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
    super::require_provider();
    let parts = start(&CString::new(normalized::parsable(query)).expect("text has no zero byte"));
    let rows = parts.into_iter().map(|Part { node_id, node, program, mut notes }| {
        let (mut text, mut stencils, mut listing) = (None, None, None);
        match program {
            Some(Ok(ref keyed @ Keyed { ref program, .. })) => {
                match await_outcome(&Job::list(keyed)) {
                    Ok(Product::Object(object)) => listing.clone_from(&object.listing),
                    Ok(Product::BitcodeProblem(_)) => {}
                    Err((_, detail)) => notes.insert(0, detail.clone()),
                }
                stencils =
                    jit_stencil::select(program, &embedded::ABI).ok().map(|it| it.to_string());
                text = Some(program.to_string());
            }
            Some(Err(reason)) => notes.insert(0, <&str>::from(reason).into()),
            None => {}
        }
        let (ir, assembly) = listing.map(|listing| (listing.ir, listing.assembly)).unzip();
        (node_id, node, text, stencils, ir, assembly, Some(notes.iter().unique().join("; ")))
    });
    TableIterator::new(rows.collect::<Vec<_>>())
}

fn start(query: &CStr) -> Vec<Part> {
    let mut all = Vec::new();
    // SAFETY: the executor is up while this is called.
    let started = |root| all.extend(unsafe { parts(Node::new(root)) });
    session::with_setting(c"jit", c"on", || Statement::parse(query, false).start_and_end(started));
    all
}
