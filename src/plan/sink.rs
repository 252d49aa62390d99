//! Where a pipeline's rows go.

use jit_program::{LONGEST_KEY, Storage};

use super::body::{Body, MOST_COMPILED_COLUMNS};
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
    /// Into the states of the Agg node above. It is given only the first row of each group.
    Aggregate(Aggregate),
    /// Into the table of the Hash node above.
    HashBuild(HashBuild),
}

pub struct Aggregate {
    pub node: Agg,
    pub transitions: Body,
    /// The grouping columns of its input.
    pub keys: Vec<(usize, Storage)>,
}

pub struct HashBuild {
    pub node: HashJoin,
    pub hashing: Hashing,
}

/// A node that the pipelines below it could do some work for.
#[derive(Clone, Copy)]
pub enum Consumer {
    Agg(Agg),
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
            Self::Hash(join) => join.join().inner(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agg(_) => "aggregation",
            Self::Hash(_) => "hash build",
        }
    }

    /// Those with which it takes a row in.
    pub(super) fn expressions(self) -> Vec<Expr> {
        match self {
            Self::Agg(agg) => Vec::from_iter(agg.transitions()),
            Self::Hash(join) => join.hashing(Side::Inner),
        }
    }

    /// What can be told against it without reading its expressions.
    pub(super) fn refusal(self) -> Option<Refusal> {
        match self {
            _ if !self.node().is_stock() => Some(Refusal::Wrapped),
            Self::Agg(agg) if agg.has_grouping_sets() => Some(Refusal::GroupingSets),
            Self::Agg(agg) if agg.is_sorted() => Some(Refusal::SortedGroups),
            Self::Agg(agg) if agg.combines() => Some(Refusal::PartialStates),
            _ => None,
        }
    }

    pub(super) fn sink(self) -> Result<Sink, Refusal> {
        match self {
            Self::Agg(node) => Aggregate::new(node).map(Sink::Aggregate),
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
        let mut columns =
            Vec::from_iter(self.bodies().iter().flat_map(|body| body.columns(Slot::Outer)));
        if let Self::Aggregate(aggregate) = self {
            columns.extend(aggregate.keys.iter().map(|&(index, _)| index));
        }
        columns
    }
}

impl Aggregate {
    fn new(node: Agg) -> Result<Self, Refusal> {
        let transitions = Body::of_outer(node.transitions().ok_or(Refusal::UnknownStep)?);
        if let Err(refusal) = transitions.steps {
            return Err(refusal);
        }
        let aggregate = Self { node, transitions, keys: node.keys() };
        if aggregate.keys.iter().any(|&(index, _)| index >= MOST_COMPILED_COLUMNS) {
            return Err(Refusal::TooManyColumns);
        }
        let has_c_string = aggregate.keys.iter().any(|&(_, storage)| storage == Storage::CString);
        if aggregate.key_words() > LONGEST_KEY || has_c_string {
            return Err(Refusal::WideKey);
        }
        Ok(aggregate)
    }

    /// How many words a key has: one or two for each column, and one for their null flags.
    pub fn key_words(&self) -> usize {
        let words = |&(_, storage): &(usize, Storage)| {
            if matches!(storage, Storage::Varlena | Storage::Fixed(16)) { 2 } else { 1 }
        };
        self.keys.iter().map(words).sum::<usize>() + usize::from(!self.keys.is_empty())
    }
}
