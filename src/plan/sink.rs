//! Where a pipeline's rows go.

use super::aggregate::Aggregate;
use super::body::Body;
use super::join::Hashing;
use super::refusal::Refusal;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::node::agg::Agg;
use crate::pg::node::hash_join::{HashJoin, Side};
use crate::pg::step::Slot;

pub enum Sink {
    /// To the node above, one at a time.
    Return,
    /// Into the states of the Agg node above.
    Aggregate(Aggregate),
    /// Into the table of the Hash node above.
    HashBuild(HashBuild),
}

pub struct HashBuild {
    pub node: HashJoin,
    pub hashing: Hashing,
}

/// A node that the pipelines below it could do some work for.
#[derive(Clone, Copy)]
pub enum Consumer {
    Agg(Agg),
    /// The Sort below this Agg node.
    BelowSort(Agg),
    /// The Hash node of this join.
    Hash(HashJoin),
}

impl Consumer {
    /// The node that consumes rows for `node`, which is that itself unless it is a hash join.
    pub(super) fn of(node: Node) -> Option<Self> {
        let agg = Agg::new(node).filter(|agg| agg.has_work()).map(Self::Agg);
        agg.or_else(|| HashJoin::new(node).map(Self::Hash))
    }

    pub fn node(self) -> Node {
        match self {
            Self::Agg(agg) => agg.node(),
            Self::BelowSort(agg) => agg.input(),
            Self::Hash(join) => join.join().inner(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agg(_) => "aggregation",
            Self::BelowSort(_) => "aggregation before the sort",
            Self::Hash(_) => "hash build",
        }
    }

    /// Those with which it takes a row in.
    pub(super) fn expressions(self) -> Vec<Expr> {
        match self {
            Self::Agg(agg) | Self::BelowSort(agg) => Vec::from_iter(agg.transitions()),
            Self::Hash(join) => join.hashing(Side::Inner),
        }
    }

    /// What can be told against it without reading its expressions.
    pub(super) fn refusal(self) -> Option<Refusal> {
        match self {
            _ if !self.node().is_stock() => Some(Refusal::Wrapped),
            Self::Agg(agg) if agg.sorts_again() => Some(Refusal::GroupingSets),
            Self::BelowSort(agg) if !agg.node().is_stock() => Some(Refusal::Wrapped),
            _ => None,
        }
    }

    pub(super) fn sink(self) -> Result<Sink, Refusal> {
        match self {
            Self::Agg(node) => Aggregate::new(node).map(Sink::Aggregate),
            Self::BelowSort(node) => Aggregate::below_sort(node).map(Sink::Aggregate),
            Self::Hash(node) => {
                Ok(Sink::HashBuild(HashBuild { node, hashing: Hashing::new(node, Side::Inner)? }))
            }
        }
    }
}

impl Sink {
    pub(super) fn name(&self) -> Option<&'static str> {
        match self {
            Self::Return => None,
            Self::Aggregate(Aggregate { node, sort: Some(_), .. }) => {
                Some(Consumer::BelowSort(*node).name())
            }
            Self::Aggregate(aggregate) => Some(Consumer::Agg(aggregate.node).name()),
            Self::HashBuild(build) => Some(Consumer::Hash(build.node).name()),
        }
    }

    pub(super) fn bodies(&self) -> &[Body] {
        match self {
            Self::Return => &[],
            Self::Aggregate(aggregate) => std::slice::from_ref(&aggregate.transitions),
            Self::HashBuild(build) => &build.hashing.bodies,
        }
    }

    /// The columns of its input that it reads.
    pub(super) fn columns(&self) -> Vec<usize> {
        match self {
            Self::Aggregate(aggregate) => aggregate.columns().collect(),
            _ => self.bodies().iter().flat_map(|body| body.columns(Slot::Outer)).collect(),
        }
    }
}
