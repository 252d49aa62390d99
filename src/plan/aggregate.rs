//! The sink that advances the states of an Agg node.

use jit_program::{LONGEST_KEY, Storage};

use super::body::{Body, MOST_COMPILED_COLUMNS};
use super::refusal::Refusal;
use crate::pg::node::agg::{Agg, HashedSet};
use crate::pg::node::sort::Sort;
use crate::pg::step::Slot;

/// With fewer groups, their table stays in the processor's nearer caches.
pub const MANY_GROUPS: usize = 8192;

/// A column of the node's input.
pub type Key = (usize, Storage);

pub struct Aggregate {
    pub node: Agg,
    pub transitions: Body,
    /// Present if the node has a current group, which a row is in if it has the same of these.
    pub sorted_keys: Option<Vec<Key>>,
    /// The groupings that are looked up for each row.
    pub sets: Vec<GroupingSet>,
    /// Present if the rows are aggregated before this Sort, which gets only each group's first.
    pub sort: Option<Sort>,
    /// The Sort then also gets each row that brings a new value in one of these columns.
    pub distinct: Vec<Key>,
    /// The columns that are kept of a row whose group has no room, if the loop may spill it.
    pub spilled: Option<Vec<usize>>,
}

pub struct GroupingSet {
    pub keys: Vec<Key>,
    /// The keys, and the other columns that are kept of a group's first row.
    pub columns: Vec<usize>,
}

impl Aggregate {
    pub(super) fn new(node: Agg) -> Result<Self, Refusal> {
        if !node.groups_by_c_functions() {
            return Err(Refusal::UserOperator);
        }
        Self::with(node, node.sorted_keys(), node.hashed_sets(), None)
    }

    /// The transitions are then evaluated early, and for groups that may never be asked for. So they
    /// must be unable to fail, or else a row with which they could must be known beforehand.
    pub(super) fn below_sort(node: Agg) -> Result<Self, Refusal> {
        let (Some(sort), Some(columns)) = (node.dispensable_sort(), node.sorted_keys()) else {
            return Err(Refusal::OrderMatters);
        };
        let aggregate =
            Self::with(node, None, vec![HashedSet { keys: columns.len(), columns }], Some(sort))?;
        let transitions = &aggregate.transitions;
        match transitions.is_harmless() || transitions.can_be_guessed() {
            true => Ok(aggregate),
            false => Err(Refusal::OrderMatters),
        }
    }

    fn with(
        node: Agg,
        sorted_keys: Option<Vec<usize>>,
        sets: Vec<HashedSet>,
        sort: Option<Sort>,
    ) -> Result<Self, Refusal> {
        let transitions = Body::of_outer(node.transitions().ok_or(Refusal::UnknownStep)?);
        transitions.require_steps()?;
        let input = node.input().result_type().layout();
        let keys = |columns: &[usize]| {
            columns.iter().map(|&index| (index, input.columns[index].storage)).collect()
        };
        let set = |set: HashedSet| GroupingSet {
            keys: keys(&set.columns[..set.keys]),
            columns: set.columns,
        };
        let (sorted_keys, sets) =
            (sorted_keys.as_deref().map(keys), sets.into_iter().map(set).collect());
        let distinct = keys(&sort.map_or_else(Vec::new, |_| node.distinct_columns()));
        // The node evaluates the arguments of a row that it spills, too.
        let may_spill = transitions.is_harmless() || transitions.can_be_guessed();
        let spilled = (node.has_one_table() && may_spill).then(|| node.spilled_columns());
        let aggregate = Self { node, transitions, sorted_keys, sets, sort, distinct, spilled };
        if aggregate.columns().any(|index| index >= MOST_COMPILED_COLUMNS) {
            return Err(Refusal::TooManyColumns);
        }
        Ok(aggregate)
    }

    /// The columns of its input that it reads.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        let sorted =
            self.sorted_keys.iter().flatten().chain(&self.distinct).map(|&(index, _)| index);
        let hashed = self.sets.iter().flat_map(|set| set.columns.iter().copied());
        sorted
            .chain(hashed)
            .chain(self.spilled.iter().flatten().copied())
            .chain(self.transitions.columns(Slot::Outer))
    }
}

impl GroupingSet {
    /// How many words its key has in a cache: one or two for each column, and one for their null
    /// flags. `None` if it cannot be cached.
    pub fn key_words(&self) -> Option<usize> {
        let words = |&(_, storage): &Key| match storage {
            Storage::Varlena | Storage::Fixed(16) => Some(2),
            Storage::ByValue(_) | Storage::Fixed(_) => Some(1),
            Storage::CString => None,
        };
        self.keys
            .iter()
            .map(words)
            .sum::<Option<usize>>()
            .map(|words| words + 1)
            .filter(|&words| words <= LONGEST_KEY)
    }
}
