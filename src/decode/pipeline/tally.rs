//! Counts rows in the frame, as the nodes would have for EXPLAIN.

use jit_program::{Field, Path, Place};

use super::RowLoop;
use crate::pg::node::Node;

/// What has become of a row at a node.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Tally {
    Returned,
    /// `nfiltered1`: it has failed a scan's qual or a join qual.
    FirstFilter,
    /// `nfiltered2`: it has failed a recheck, or the other qual of a join.
    SecondFilter,
    /// It has failed a scan's qual in the look ahead, and is counted as filtered too.
    RejectedAhead,
    /// It has been dropped on its way to this join, whose table lacks its hash.
    Sieved,
    /// It has been dropped on its way into this Sort, which has enough better rows.
    BeyondBound,
    /// It has gone into this Sort, and has not been aggregated below it.
    Sorted,
    /// This Agg node had no room for its group.
    Spilled,
}

#[derive(Clone, Copy)]
pub struct Count {
    pub node: Node,
    pub tally: Tally,
    /// The frame's counter that has it. `None` if it is that of all the source's rows.
    pub counter: Option<usize>,
}

impl RowLoop<'_> {
    fn new_counter(&self) -> usize {
        self.counts.iter().filter_map(|count| count.counter).max().map_or(0, |last| last + 1)
    }

    /// Counts the rows on other paths, which become one.
    pub(super) fn count_on(&mut self, paths: Vec<Path>, node: Node, tally: Tally) -> Option<Path> {
        let (counter, frame) = (self.new_counter(), self.frame);
        self.counts.push(Count { node, tally, counter: Some(counter) });
        self.decoder
            .b
            .gather(paths, |b| b.increment(Place::at(frame, Field::FrameCounters, counter)))
    }

    pub(super) fn drop_rows(&mut self, paths: Vec<Path>, node: Node, tally: Tally) {
        let dropped = self.count_on(paths, node, tally);
        self.finished.extend(dropped);
        self.counter = None;
    }

    /// A node that returns each of its rows once shares the counter of the node below.
    pub(super) fn count_returned(&mut self, node: Node) {
        let counter = self.counter.unwrap_or_else(|| {
            let counter = self.new_counter();
            self.decoder.b.increment(Place::at(self.frame, Field::FrameCounters, counter));
            Some(counter)
        });
        self.counter = Some(counter);
        self.counts.push(Count { node, tally: Tally::Returned, counter });
    }
}
