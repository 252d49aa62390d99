//! Where a pipeline's rows go.

use super::aggregate::{Aggregate, Key};
use super::body::{Body, MOST_COMPILED_COLUMNS};
use super::join::Hashing;
use super::refusal::Refusal;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::node::agg::Agg;
use crate::pg::node::distinct::{self, SetInput, Unique};
use crate::pg::node::hash_join::{HashJoin, Side};
use crate::pg::node::sort::Sort;
use crate::pg::step::Slot;

pub enum Sink {
    /// To the node above, one at a time.
    Return,
    /// Into the states of the Agg node above.
    Aggregate(Aggregate),
    /// Into the table of the Hash node above.
    HashBuild(HashBuild),
    /// Into the sort of the Sort node above.
    Sort(SortInput),
    /// Nowhere, if these columns have the same bits as in the row that the node returned last.
    Unique(Unique, Vec<Key>),
    /// Into the counts of a set operation, if that has the row already.
    SetOperation(SetInput),
}

pub struct SortInput {
    pub node: Sort,
    /// The first key, if only the first rows are wanted.
    pub bounded_by: Option<usize>,
}

impl SortInput {
    fn new(node: Sort) -> Self {
        let first = node.keys().next().map(|key| key.column);
        Self {
            node,
            bounded_by: first.filter(|&it| node.is_bounded() && it < MOST_COMPILED_COLUMNS),
        }
    }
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
    BelowSort(Agg, Sort),
    /// The Hash node of this join.
    Hash(HashJoin),
    Sort(Sort),
    Unique(Unique),
    SetOperation(SetInput),
}

impl Consumer {
    /// What consumes rows for `node`, which is that itself unless it is a hash join.
    pub(super) fn all_of(node: Node) -> Vec<Self> {
        let single = [
            Agg::new(node).filter(|agg| agg.has_work()).map(Self::Agg),
            HashJoin::new(node).map(Self::Hash),
            Sort::new(node).map(Self::Sort),
            Unique::new(node).map(Self::Unique),
        ];
        single.into_iter().flatten().chain(SetInput::all(node).map(Self::SetOperation)).collect()
    }

    pub fn node(self) -> Node {
        match self {
            Self::Agg(agg) => agg.node(),
            Self::BelowSort(_, sort) | Self::Sort(sort) => sort.node(),
            Self::Hash(join) => join.join().inner(),
            Self::Unique(unique) => unique.node(),
            Self::SetOperation(input) => input.node(),
        }
    }

    pub(super) fn input(self) -> Option<Node> {
        match self {
            Self::SetOperation(SetInput { input, .. }) => Some(input),
            _ => self.node().outer(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agg(_) => "aggregation",
            Self::BelowSort(..) => "aggregation before the sort",
            Self::Hash(_) => "hash build",
            Self::Sort(_) => "sort",
            Self::Unique(_) => "duplicate removal",
            Self::SetOperation(_) => "set operation",
        }
    }

    /// Those with which it takes a row in.
    pub(super) fn expressions(self) -> Vec<Expr> {
        match self {
            Self::Agg(agg) | Self::BelowSort(agg, _) => Vec::from_iter(agg.transitions()),
            Self::Hash(join) => join.hashing(Side::Inner),
            Self::Sort(_) | Self::Unique(_) | Self::SetOperation(_) => Vec::new(),
        }
    }

    /// What can be told against it without reading its expressions.
    pub(super) fn refusal(self) -> Option<Refusal> {
        match self {
            _ if !self.node().is_stock() => Some(Refusal::Wrapped),
            Self::Agg(agg) if agg.sorts_again() => Some(Refusal::GroupingSets),
            Self::BelowSort(agg, _) if !agg.node().is_stock() => Some(Refusal::Wrapped),
            _ => None,
        }
    }

    pub(super) fn sink(self) -> Result<Sink, Refusal> {
        match self {
            Self::Agg(node) => Aggregate::new(node).map(Sink::Aggregate),
            Self::BelowSort(node, _) => Aggregate::below_sort(node).map(Sink::Aggregate),
            Self::Hash(node) => {
                Ok(Sink::HashBuild(HashBuild { node, hashing: Hashing::new(node, Side::Inner)? }))
            }
            Self::Sort(node) => Ok(Sink::Sort(SortInput::new(node))),
            Self::Unique(node) => {
                let input = node.node().result_type().layout();
                let keys = node.keys().ok_or(Refusal::UserOperator)?;
                let keys = keys.into_iter().map(|index| (index, input.columns[index].storage));
                Sink::Unique(node, keys.collect()).unless_too_wide()
            }
            Self::SetOperation(input) => Sink::SetOperation(input).unless_too_wide(),
        }
    }

    /// What is left if its own has been refused.
    pub(super) fn lesser_sink(self) -> Sink {
        match self {
            Self::BelowSort(_, sort) => Sink::Sort(SortInput::new(sort)),
            _ => Sink::Return,
        }
    }
}

impl Sink {
    fn unless_too_wide(self) -> Result<Self, Refusal> {
        match self.columns().into_iter().all(|index| index < MOST_COMPILED_COLUMNS) {
            true => Ok(self),
            false => Err(Refusal::TooManyColumns),
        }
    }

    pub(super) fn name(&self) -> Option<&'static str> {
        let consumer = match *self {
            Self::Return => return None,
            Self::Aggregate(Aggregate { node, sort: Some(sort), .. }) => {
                Consumer::BelowSort(node, sort)
            }
            Self::Aggregate(Aggregate { node, .. }) => Consumer::Agg(node),
            Self::HashBuild(HashBuild { node, .. }) => Consumer::Hash(node),
            Self::Sort(SortInput { node, .. }) => Consumer::Sort(node),
            Self::Unique(node, _) => Consumer::Unique(node),
            Self::SetOperation(input) => Consumer::SetOperation(input),
        };
        Some(consumer.name())
    }

    pub(super) fn bodies(&self) -> &[Body] {
        match self {
            Self::Return | Self::Sort(_) | Self::Unique(..) | Self::SetOperation(_) => &[],
            Self::Aggregate(aggregate) => std::slice::from_ref(&aggregate.transitions),
            Self::HashBuild(build) => &build.hashing.bodies,
        }
    }

    /// The columns of its input that it reads.
    pub(super) fn columns(&self) -> Vec<usize> {
        match self {
            Self::Aggregate(aggregate) => aggregate.columns().collect(),
            Self::Sort(input) => Vec::from_iter(input.bounded_by),
            Self::Unique(_, keys) => keys.iter().map(|&(index, _)| index).collect(),
            Self::SetOperation(input) => match input.sides().0 {
                distinct::Side::InColumn(column) => (0..input.keys()).chain([column]).collect(),
                distinct::Side::Always(_) => (0..input.keys()).collect(),
            },
            _ => self.bodies().iter().flat_map(|body| body.columns(Slot::Outer)).collect(),
        }
    }
}
