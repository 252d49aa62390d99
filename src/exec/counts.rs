//! Hands the rows that a pipeline's code has counted on to EXPLAIN, and to our own statistics.

use std::cell::Cell;

use jit_program::{Frame, MOST_COUNTERS};
use pgrx::pg_sys::NodeTag;

use crate::decode::pipeline::{Count, Tally};
use crate::pg::node::Node;
use crate::plan::Site;
use crate::stats::{Counter, Path};

pub struct Counts {
    counts: Vec<Count>,
    /// For each count, found while the plan is there.
    paths: Vec<Option<Path>>,
    top: Node,
    /// The Append nodes above it, whose rows are its own.
    appends: Vec<Node>,
    /// The rows of all runs so far: those of the source, and those that the code has returned.
    pub taken: Cell<usize>,
    returned: Cell<usize>,
    /// The frame's counters when EXPLAIN was last told.
    told: Cell<Option<Box<[usize; MOST_COUNTERS]>>>,
}

impl Counts {
    pub fn new(site: &Site, counts: Vec<Count>) -> Self {
        Counter::Sieves
            .add(counts.iter().filter(|count| count.tally == Tally::Sieved).count() as u64);
        let told = Cell::new(site.top().is_instrumented().then(|| Box::new([0; MOST_COUNTERS])));
        let (top, appends) = (site.top(), site.appends.clone());
        let paths = counts.iter().map(path_of).collect();
        Self { counts, paths, top, appends, taken: Cell::new(0), returned: Cell::new(0), told }
    }

    /// Takes in one run of the code.
    #[inline]
    pub fn add(&self, frame: &Frame, taken: usize, has_returned: bool) {
        self.taken.update(|rows| rows + taken);
        self.returned.update(|rows| rows + usize::from(has_returned));
        if self.top.is_instrumented() {
            self.instrument(frame, taken, has_returned);
        }
    }

    /// All the rows that a node has returned within the code.
    #[inline]
    pub fn rows_of(&self, node: Node, frame: &Frame) -> usize {
        let is_it = |count: &&Count| count.node == node && count.tally == Tally::Returned;
        self.counts.iter().find(is_it).map_or(0, |count| self.total(count, frame))
    }

    fn total(&self, count: &Count, frame: &Frame) -> usize {
        count.counter.map_or(self.taken.get(), |counter| frame.counters[counter])
    }

    #[cold]
    fn instrument(&self, frame: &Frame, taken: usize, has_returned: bool) {
        let Some(mut told) = self.told.take() else { return };
        for &Count { node, tally, counter } in &self.counts {
            let rows = counter.map_or(taken, |counter| frame.counters[counter] - told[counter]);
            match tally {
                // A row that is returned goes through these nodes' own instrumentation.
                Tally::Returned if node == self.top => {
                    let nodes = self.appends.iter().chain([&node]);
                    nodes.for_each(|node| node.count_returned(rows - usize::from(has_returned)));
                }
                Tally::Returned => node.count_returned(rows),
                Tally::FirstFilter => node.count_filtered(rows),
                Tally::SecondFilter => node.count_filtered_second(rows),
                _ => {}
            }
        }
        *told = frame.counters;
        self.told.set(Some(told));
    }

    /// Adds all rows to their paths. It looks into no node, since an abort may have freed them.
    pub fn report(&self, frame: &Frame, source: Path, sink: Option<Path>) {
        let add = |path: Path, rows: usize| path.add(rows as u64);
        add(source, self.taken.get());
        add(Path::Return, self.returned.get());
        let sorted = self.counts.iter().find(|count| count.tally == Tally::Sorted);
        let passed_on = self.returned.get() + sorted.map_or(0, |count| self.total(count, frame));
        sink.inspect(|&sink| add(sink, self.rows_of(self.top, frame).saturating_sub(passed_on)));
        for (count, path) in self.counts.iter().zip(&self.paths) {
            path.inspect(|&path| add(path, self.total(count, frame)));
        }
    }
}

fn path_of(count: &Count) -> Option<Path> {
    Some(match count.tally {
        Tally::FirstFilter | Tally::SecondFilter => Path::Filter,
        Tally::RejectedAhead => Path::RejectedAhead,
        Tally::Sieved => Path::Sieve,
        Tally::BeyondBound => Path::BeyondBound,
        Tally::Sorted => Path::Sort,
        Tally::Spilled => Path::Spill,
        // A join that rows are pulled from has the source's count.
        Tally::Returned if count.counter.is_none() => return None,
        Tally::Returned => match count.node.tag() {
            NodeTag::T_HashJoin => Path::Probe,
            NodeTag::T_NestLoop => Path::NestedLoop,
            NodeTag::T_MergeJoin => Path::Merge,
            _ => return None,
        },
    })
}
