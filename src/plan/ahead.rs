//! The hash tables whose keys can be known before a row has reached them, with no effect but on speed.

use super::aggregate::{Aggregate, MANY_GROUPS};
use super::body::Body;
use super::join::Probe;
use super::pipeline::Pipeline;
use super::sink::Sink;
use super::source::Source;
use super::stage::{Stage, Work};
use crate::pg::node::Projection;
use crate::pg::node::hash_join::{HashJoin, Side};
use crate::pg::step::Slot;

/// A smaller table stays in the processor's nearer caches.
const LARGE_TABLE_BYTES: usize = 1 << 20;
/// So many rows of a table fit there.
const MOST_CHAIN_ROWS: i64 = 4096;
/// A probe is prefetched for if the planner expects this share of the source's rows to reach it.
const LEAST_SHARE_FOR_PREFETCH: f64 = 0.25;
/// A probe is a sieve if the planner expects at most this share of its rows to find a partner.
const MOST_SHARE_FOR_SIEVE: f64 = 0.4;

/// A probe whose keys are columns of the source.
pub struct EarlyProbe<'a> {
    /// That of its stage.
    position: usize,
    pub probe: &'a Probe,
    pub columns: Vec<usize>,
    /// How many rows of its chains are worth prefetching for one page, beyond the first two of each.
    pub chain_rows: i64,
}

/// The keys of a table of groups that is fed straight from a scan.
pub struct EarlyGroups<'a> {
    pub columns: Vec<usize>,
    /// The scan's, if the columns are those of its result.
    pub projection: Option<(&'a Body, Projection)>,
}

impl EarlyProbe<'_> {
    fn estimated_outer_rows(&self) -> f64 {
        self.probe.node.join().node().outer().map_or(0.0, |outer| outer.estimated_rows())
    }
}

impl Pipeline {
    fn early_probes(&self) -> impl Iterator<Item = EarlyProbe<'_>> {
        self.stages.iter().enumerate().filter_map(|(position, stage)| {
            let join = stage.join()?;
            let probe = join.probe()?;
            // Each rescan may stop after one row.
            let reads_all = !join.rules.is_single && !stage.node.may_be_rescanned();
            let chain_rows = if reads_all { MOST_CHAIN_ROWS } else { 0 };
            let columns = probe.hashing.plain_columns()?.into_iter();
            let columns = columns.map(|column| self.source_column(position, column));
            Some(EarlyProbe {
                position,
                probe,
                columns: columns.collect::<Option<_>>()?,
                chain_rows,
            })
        })
    }

    /// The scan's qual, if it can be evaluated ahead.
    pub fn guessed_qual(&self) -> Option<&Body> {
        self.stages.iter().find_map(|stage| match &stage.work {
            Work::Filter(qual) if stage.node == self.nodes[0] && qual.can_be_guessed_ahead() => {
                Some(qual)
            }
            _ => None,
        })
    }

    /// Whether a row that fails it then need not be tested in its turn. Earlier rows may have changed
    /// a setting by that time.
    pub fn keeps_verdicts(&self) -> bool {
        self.guessed_qual().is_some() && self.nodes[0].has_immutable_qual()
    }

    /// The groups that are fetched into the cache for a whole page, once there are many.
    pub fn prefetched_groups(&self) -> Option<EarlyGroups<'_>> {
        let keys = match &self.sink {
            Sink::Aggregate(Aggregate { sets, .. }) if sets.len() == 1 => {
                sets[0].columns[..sets[0].keys.len()].to_vec()
            }
            Sink::SetOperation(input) if input.estimated_groups() > MANY_GROUPS => {
                (0..input.keys()).collect()
            }
            _ => return None,
        };
        let [first, .., last] = self.nodes[..] else { return self.early_groups(keys) };
        let is_reached = last.estimated_rows() >= first.estimated_rows() * LEAST_SHARE_FOR_PREFETCH;
        self.early_groups(keys).filter(|_| is_reached)
    }

    /// The source's column that has the value of this one of the sink's rows, if they have partners.
    fn equal_source_column(&self, column: usize) -> Option<usize> {
        self.stages.iter().rev().try_fold(column, |column, stage| {
            let Work::Project(body, _) = &stage.work else { return Some(column) };
            body.passed_on(column).or_else(|| {
                let (join, inner) =
                    (HashJoin::new(stage.node)?, body.passed_on_from(Slot::Inner, column)?);
                let mut pairs = join.keys(Side::Outer)?.into_iter().zip(join.keys(Side::Inner)?);
                pairs
                    .find(|(outer, key)| {
                        key.column == Some(inner) && key.function == outer.function
                    })?
                    .0
                    .column
            })
        })
    }

    fn early_groups(&self, keys: Vec<usize>) -> Option<EarlyGroups<'_>> {
        let of_source = keys.iter().map(|&key| self.equal_source_column(key));
        match (of_source.collect(), &self.stages.last().map(|stage| &stage.work), self.nodes.len())
        {
            (Some(columns), ..) => Some(EarlyGroups { columns, projection: None }),
            (None, Some(Work::Project(body, projection)), 1) if body.can_be_guessed_ahead() => {
                Some(EarlyGroups { columns: keys, projection: Some((body, *projection)) })
            }
            _ => None,
        }
    }

    /// The probes whose buckets are fetched into the cache for a whole page, before its first row.
    pub fn prefetched_probes(&self) -> Vec<EarlyProbe<'_>> {
        let least_rows = self.nodes[0].estimated_rows() * LEAST_SHARE_FOR_PREFETCH;
        let pays = |early: &EarlyProbe<'_>| {
            let table = early.probe.table;
            matches!(self.source, Source::HeapPages(_))
                && table.bytes >= LARGE_TABLE_BYTES
                && !table.has_batches
                && early.estimated_outer_rows() >= least_rows
        };
        self.early_probes().filter(pays).collect()
    }

    /// The later probes that drop a row before the first join if their table lacks its hash. The
    /// stages between then never see it, so they must be such that nobody could tell.
    pub fn sieves(&self) -> Vec<EarlyProbe<'_>> {
        let Some(first) = self.stages.iter().position(|stage| stage.join().is_some()) else {
            return Vec::new();
        };
        // EXPLAIN would count fewer rows, and a rescan build its tables at another moment.
        let top = self.nodes[self.nodes.len() - 1];
        let is_unseen = !top.is_instrumented()
            && !top.may_be_rescanned()
            && !matches!(self.source, Source::Batch(_));
        let pays = |early: &EarlyProbe<'_>| {
            let join = early.probe.node.join();
            is_unseen
                && early.position > first
                && !join.rules().fills_outer
                && !early.probe.table.has_batches
                && join.node().estimated_rows()
                    <= early.estimated_outer_rows() * MOST_SHARE_FOR_SIEVE
                && self.stages[first..early.position].iter().all(is_unobservable)
        };
        self.early_probes().filter(pays).collect()
    }
}

/// Whether a row that it drops later leaves no trace of having been through this stage.
fn is_unobservable(stage: &Stage) -> bool {
    let keeps_nothing = match &stage.work {
        Work::Join(join) => join.probe().is_some_and(|probe| {
            !join.rules.marks_inner
                && !probe.table.has_batches
                && probe.hashing.plain_columns().is_some()
        }),
        _ => true,
    };
    keeps_nothing && stage.bodies().iter().all(|body| body.is_harmless())
}
