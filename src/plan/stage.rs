//! What a pipeline does to each row on its way.

use pgrx::pg_sys::NodeTag;

use super::body::Body;
use super::join::{Join, Method};
use super::refusal::Refusal;
use super::source::Source;
use crate::pg::expr::Expr;
use crate::pg::node::hash_join::{HashJoin, Side};
use crate::pg::node::scan::Scan;
use crate::pg::node::{Node, Projection, join, merge_join};
use crate::pg::step::Slot;

/// One part of the work of a node that the pipeline stands in for.
pub struct Stage {
    pub node: Node,
    pub work: Work,
}

pub enum Work {
    /// Drops the rows that fail a bitmap's condition, on the pages for which that is not exact.
    Recheck(Body),
    /// Goes on once for each partner of the row.
    Join(Box<Join>),
    /// Drops the rows that fail a qual.
    Filter(Body),
    /// Replaces the row with one that is computed from it.
    Project(Body, Projection),
}

/// Whether a node takes the rows of its outer child one by one, and keeps none of them.
pub(super) fn is_streaming(node: Node) -> bool {
    use NodeTag::*;
    match node.tag() {
        T_SubqueryScan | T_HashJoin | T_NestLoop => true,
        T_Result => !node.is_gate(),
        _ => merge_join::keys(node).is_some(),
    }
}

/// The expressions with which a scan or a streaming node works on its rows.
pub(super) fn expressions_of(node: Node) -> impl Iterator<Item = Expr> {
    let recheck = Scan::new(node).and_then(Scan::recheck);
    let probe = HashJoin::new(node)
        .into_iter()
        .flat_map(|join| join.hashing(Side::Outer).into_iter().chain(join.clauses()));
    let join_qual = join::Join::new(node).and_then(join::Join::qual);
    recheck
        .into_iter()
        .chain(probe)
        .chain(join_qual)
        .chain(node.qual())
        .chain(node.projection().map(Projection::expr))
}

impl Stage {
    /// Those of the source's own node.
    pub(super) fn of_source(source: Source) -> Result<Vec<Self>, Refusal> {
        match source {
            Source::HeapPages(heap) => {
                Self::all(heap.scan().node(), Some(heap.scan()), heap.scan().recheck())
            }
            Source::Pull(pull) => {
                pull.scan.map_or(Ok(Vec::new()), |scan| Self::of_node(scan.node()))
            }
            Source::Batch(join) => Self::of_node(join.join().node()),
        }
    }

    /// Those of a streaming node.
    pub(super) fn of_node(node: Node) -> Result<Vec<Self>, Refusal> {
        Self::all(node, Scan::new(node), None)
    }

    fn all(node: Node, scan: Option<Scan>, recheck: Option<Expr>) -> Result<Vec<Self>, Refusal> {
        let layout = scan.map(|scan| scan.row_type().layout());
        let read = |expr| {
            layout.as_ref().map_or_else(|| Body::of_outer(expr), |it| Body::of_scan(expr, it))
        };
        let works = [
            recheck.map(read).map(Work::Recheck),
            join::Join::new(node)
                .map(Join::new)
                .transpose()?
                .map(|join| Work::Join(Box::new(join))),
            node.qual().map(read).map(Work::Filter),
            node.projection().map(|it| Work::Project(read(it.expr()), it)),
        ];
        Ok(works.into_iter().flatten().map(|work| Self { node, work }).collect())
    }

    pub fn name(&self) -> &'static str {
        match &self.work {
            Work::Recheck(_) => "recheck",
            Work::Join(join) => match join.method {
                Method::Probe(_) => "hash join",
                Method::NestedLoop(_) => "nested loop",
                Method::Merge(_) => "merge join",
            },
            Work::Filter(_) => "filter",
            Work::Project(..) => "projection",
        }
    }

    pub fn join(&self) -> Option<&Join> {
        match &self.work {
            Work::Join(join) => Some(join),
            _ => None,
        }
    }

    pub fn bodies(&self) -> Vec<&Body> {
        match &self.work {
            Work::Recheck(body) | Work::Filter(body) | Work::Project(body, _) => vec![body],
            Work::Join(join) => join.bodies().collect(),
        }
    }

    /// The columns that it reads of the row from below.
    pub(super) fn columns(&self) -> Vec<usize> {
        match self.join() {
            Some(join) => join.outer_columns().collect(),
            None => self.bodies().iter().flat_map(|body| body.columns(body.input)).collect(),
        }
    }

    /// Those that it reads of its join's inner row.
    pub(super) fn inner_columns(&self) -> Vec<usize> {
        self.bodies().iter().flat_map(|body| body.columns(Slot::Inner)).collect()
    }
}
