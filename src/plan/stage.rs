//! What a pipeline does to each row on its way.

use pgrx::pg_sys::NodeTag;

use super::body::Body;
use super::source::Source;
use crate::pg::expr::Expr;
use crate::pg::node::scan::Scan;
use crate::pg::node::{Node, Projection};

/// One expression of a node that the pipeline stands in for.
pub struct Stage {
    pub node: Node,
    pub action: Action,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub enum Action {
    /// Drops the rows that fail a bitmap's condition, on the pages for which that is not exact.
    Recheck,
    /// Drops the rows that fail a qual.
    Filter,
    /// Replaces the row with one that is computed from it.
    Project(Projection),
}

/// Whether a node only filters and projects the rows of its outer child, one by one.
pub(super) fn is_streaming(node: Node) -> bool {
    matches!(node.tag(), NodeTag::T_SubqueryScan | NodeTag::T_Result) && !node.is_gate()
}

/// The actions of a source's own node, in their order.
pub(super) fn actions_of_source(source: Source) -> Vec<(Action, Expr)> {
    let recheck = match source {
        Source::HeapPages(heap) => heap.scan().recheck().map(|expr| (Action::Recheck, expr)),
        Source::Pull(_) => None,
    };
    recheck
        .into_iter()
        .chain(source.scan().into_iter().flat_map(|scan| actions_of(scan.node())))
        .collect()
}

/// The actions of a scan or of a streaming node, in their order.
pub(super) fn actions_of(node: Node) -> impl Iterator<Item = (Action, Expr)> {
    let filter = node.qual().map(|qual| (Action::Filter, qual));
    filter.into_iter().chain(node.projection().map(|it| (Action::Project(it), it.expr())))
}

impl Stage {
    /// Reads the expressions of one node. `scan` is that node, if it is a scan.
    pub(super) fn all_of(
        node: Node,
        scan: Option<Scan>,
        actions: impl IntoIterator<Item = (Action, Expr)>,
    ) -> impl Iterator<Item = Self> {
        let layout = scan.map(|scan| scan.row_type().layout());
        actions.into_iter().map(move |(action, expr)| {
            let body = match &layout {
                Some(layout) => Body::of_scan(expr, layout),
                None => Body::of_outer(expr),
            };
            Self { node, action, body }
        })
    }

    pub fn name(&self) -> &'static str {
        match self.action {
            Action::Recheck => "recheck",
            Action::Filter => "filter",
            Action::Project(_) => "projection",
        }
    }
}
