//! What the cells in registers hold on each path.
//!
//! A path has a stack, with the cell that is needed longest at the bottom. An expression works
//! near the top, and paths share what lies below. So a step, a jump and a join each cost the same
//! however deep the expression is.

use std::cmp::Reverse;

use jit_program::Nullable;

use crate::pg::step::Target;

/// A cell's place in every stack. It must not depend on an address, or the Program would.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Rank {
    /// The last step that reads the cell.
    pub until: Target,
    /// Tells apart the cells of one step.
    pub serial: Reverse<usize>,
}

/// One path's stack, by its top entry.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub struct Live(Option<usize>);

#[derive(Clone, Copy)]
struct Entry {
    rank: Rank,
    value: Nullable,
    below: Live,
}

/// The entries of all stacks, none of which ever changes.
#[derive(Default)]
pub struct Stacks(Vec<Entry>);

impl Stacks {
    fn top(&self, live: Live) -> Option<Entry> {
        live.0.map(|index| self.0[index])
    }

    fn entries(&self, live: Live) -> impl Iterator<Item = Entry> {
        std::iter::successors(self.top(live), |entry| self.top(entry.below))
    }

    pub fn get(&self, live: Live, rank: Rank) -> Option<Nullable> {
        let entry = self.entries(live).find(|entry| entry.rank >= rank)?;
        (entry.rank == rank).then_some(entry.value)
    }

    /// The stack in which a cell has this value, or none.
    pub fn set(&mut self, mut live: Live, rank: Rank, value: Option<Nullable>) -> Live {
        let mut above = Vec::new();
        for entry in self.entries(live).take_while(|entry| entry.rank <= rank) {
            above.extend((entry.rank < rank).then_some((entry.rank, entry.value)));
            live = entry.below;
        }
        self.push(live, above.into_iter().chain(value.map(|value| (rank, value))))
    }

    /// Puts cells on top of a stack. The first is to be the topmost.
    pub fn push(
        &mut self,
        live: Live,
        cells: impl DoubleEndedIterator<Item = (Rank, Nullable)>,
    ) -> Live {
        cells.rfold(live, |below, (rank, value)| {
            self.0.push(Entry { rank, value, below });
            Live(Some(self.0.len() - 1))
        })
    }

    /// Without the cells that no step from this one on reads.
    pub fn at(&self, live: Live, step: Target) -> Live {
        let expired = self.entries(live).take_while(|entry| entry.rank.until < step);
        expired.last().map_or(live, |entry| entry.below)
    }

    /// Takes the stacks apart, down to what they share. Gives that, the cells above it that all
    /// of them have, and each stack's values for those.
    pub fn part(&self, mut stacks: Vec<Live>) -> (Live, Vec<Rank>, Vec<Vec<Nullable>>) {
        let (mut ranks, mut values) = (Vec::new(), vec![Vec::new(); stacks.len()]);
        while stacks.iter().any(|&live| live != stacks[0]) {
            let tops = || stacks.iter().map(|&live| self.top(live).map(|entry| entry.rank));
            let rank = tops().flatten().min().expect("empty stacks are equal");
            let is_everywhere = tops().all(|top| top == Some(rank));
            ranks.extend(is_everywhere.then_some(rank));
            for (live, values) in stacks.iter_mut().zip(&mut values) {
                if let Some(entry) = self.top(*live).filter(|entry| entry.rank == rank) {
                    values.extend(is_everywhere.then_some(entry.value));
                    *live = entry.below;
                }
            }
        }
        (stacks[0], ranks, values)
    }
}
