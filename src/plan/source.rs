//! Where a pipeline's rows come from.

use crate::pg::node::Node;
use crate::pg::node::hash_join::{HashJoin, Side};
use crate::pg::node::heap_scan::HeapScan;
use crate::pg::node::scan::Scan;
use crate::pg::slot::SlotType;
use crate::pg::tupdesc::Layout;

#[derive(Clone, Copy)]
pub enum Source {
    /// The tuples on the pages of a Seq Scan or a Bitmap Heap Scan, read where they lie.
    HeapPages(HeapScan),
    /// What any node's own function returns.
    Pull(Pull),
    /// The outer rows that a hash join has saved for its current batch.
    Batch(HashJoin),
}

#[derive(Clone, Copy)]
pub struct Pull {
    pub node: Node,
    /// Present if the node is a scan that leaves its qual and its projection to the pipeline.
    pub scan: Option<Scan>,
}

impl Source {
    pub fn of(node: Node) -> Self {
        HeapScan::new(node)
            .map_or(Self::Pull(Pull { node, scan: Scan::new(node) }), Self::HeapPages)
    }

    /// The node as a scan, if its qual and its projection are the pipeline's first stages.
    pub fn scan(self) -> Option<Scan> {
        match self {
            Self::HeapPages(heap) => Some(heap.scan()),
            Self::Pull(pull) => pull.scan,
            Self::Batch(_) => None,
        }
    }

    /// That of its rows, if they are read as stored tuples.
    pub(super) fn layout(self) -> Option<Layout> {
        match self {
            Self::HeapPages(heap) => Some(heap.scan().row_type().layout()),
            Self::Pull(_) => None,
            Self::Batch(join) => Some(join.input(Side::Outer).result_type().layout()),
        }
    }
}

impl Pull {
    pub fn row_type(self) -> SlotType {
        self.scan.map_or_else(|| self.node.result_type(), Scan::row_type)
    }
}
