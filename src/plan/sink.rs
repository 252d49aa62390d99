//! Where a pipeline's rows go.

use jit_program::builtins::Builtin;
use jit_program::{LONGEST_KEY, Storage};

use super::body::{Body, MOST_COMPILED_COLUMNS};
use super::refusal::Refusal;
use crate::pg::function;
use crate::pg::node::Node;
use crate::pg::node::agg::Agg;
use crate::pg::node::hash_join::{HashJoin, Key};
use crate::pg::text::Collation;

pub enum Sink {
    /// To the node above, one at a time.
    Return,
    /// Into the states of the Agg node above. It is given only the first row of each group.
    Aggregate(Aggregate),
    /// To the Hash Join above, unless its table has no row with that hash.
    Sieve(Sieve),
}

pub struct Aggregate {
    pub node: Agg,
    pub transitions: Body,
    /// The grouping columns of its input.
    pub keys: Vec<(usize, Storage)>,
}

pub struct Sieve {
    pub node: HashJoin,
    /// The columns that the join hashes, each with its function and collation.
    pub keys: Vec<(usize, &'static Builtin, Collation)>,
}

/// A node that the pipelines below it could do some work for.
#[derive(Clone, Copy)]
pub enum Consumer {
    Agg(Agg),
    HashJoin(HashJoin),
}

impl Consumer {
    /// `None` for a node of another kind.
    pub(super) fn of(node: Node) -> Option<Self> {
        let agg = Agg::new(node).filter(|agg| agg.has_work()).map(Self::Agg);
        agg.or_else(|| HashJoin::new(node).map(Self::HashJoin))
    }

    pub fn node(self) -> Node {
        match self {
            Self::Agg(agg) => agg.node(),
            Self::HashJoin(join) => join.node(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agg(_) => "aggregation",
            Self::HashJoin(_) => "sieve",
        }
    }

    /// What can be told against it without reading its expressions.
    pub(super) fn refusal(self) -> Option<Refusal> {
        match self {
            _ if !self.node().is_stock() => Some(Refusal::Wrapped),
            Self::Agg(agg) if agg.has_grouping_sets() => Some(Refusal::GroupingSets),
            Self::Agg(agg) if agg.is_sorted() => Some(Refusal::SortedGroups),
            Self::Agg(agg) if agg.combines() => Some(Refusal::PartialStates),
            Self::HashJoin(join) if join.keeps_unmatched_outer_rows() => Some(Refusal::OuterJoin),
            _ => None,
        }
    }

    pub(super) fn sink(self) -> Result<Sink, Refusal> {
        match self {
            Self::Agg(node) => Aggregate::new(node).map(Sink::Aggregate),
            Self::HashJoin(node) => Sieve::new(node).map(Sink::Sieve),
        }
    }
}

impl Sink {
    /// The columns of its input that it reads.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::Return => Vec::new(),
            Self::Aggregate(Aggregate { transitions, keys, .. }) => {
                keys.iter().map(|&(index, _)| index).chain(transitions.columns()).collect()
            }
            Self::Sieve(sieve) => sieve.keys.iter().map(|&(index, ..)| index).collect(),
        }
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

impl Sieve {
    fn new(node: HashJoin) -> Result<Self, Refusal> {
        let lowered = |Key { column, function, collation }| {
            let hash = function::lowering(function, collation)?;
            (column < MOST_COMPILED_COLUMNS).then_some((column, hash, collation))
        };
        let keys = node.keys().and_then(|keys| keys.into_iter().map(lowered).collect());
        Ok(Self { node, keys: keys.ok_or(Refusal::NoNativeHash)? })
    }
}
