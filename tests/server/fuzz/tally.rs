//! What a run has covered, so that one that shows no difference is known to have looked.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use itertools::Itertools;
use postgres::Client;

use super::observation::Observation;
use super::query::{Query, Usage};
use crate::support::rows_by_path;

/// What even a few seeds must reach. Most come from the output of EXPLAIN ANALYZE.
const WANTED: &[&str] = &[
    "Seq Scan",
    "Index Scan",
    "Index Only Scan",
    "Bitmap Heap Scan",
    "Nested Loop",
    "Hash Join",
    "Merge Join",
    "Inner join",
    "Left join",
    "Right join",
    "Full join",
    "Semi join",
    "Anti join",
    "InitPlan",
    "SubPlan",
    "CTE Scan",
    "Recursive Union",
    "Plain Aggregate",
    "Sorted Aggregate",
    "Hashed Aggregate",
    "Grouping Sets",
    "Unique",
    "Append",
    "SetOp",
    "Sort",
    "Limit",
    "WindowAgg",
    "ModifyTable",
    "spilled Sort",
    "spilled Hash",
    "spilled Hashed Aggregate",
    "two workers",
    "cursor",
    "replanning",
    "stale plan",
    "notices",
    "sequence steps",
    "change of tier by heat",
];

/// The paths of `src/stats.rs` along which their compiled loops must send rows.
const WANTED_PATHS: [&str; 23] = [
    "aggregate",
    "aggregate_below_sort",
    "repeated",
    "probe",
    "nested_loop",
    "merge",
    "hash_build",
    "batch",
    "sieve",
    "rejected_ahead",
    "subplan",
    "duplicate",
    "spill",
    "groups",
    "sort_by_keys",
    "sort_by_prefixes",
    "beyond_bound",
    "sorted_rows",
    "window",
    "index_entry",
    "index_search",
    "series",
    "chain",
];

#[derive(Default)]
pub struct Tally {
    pub queries: AtomicU64,
    /// The queries that were given up, because with `jit = off` they took too long or varied.
    pub abandoned: AtomicU64,
    pub comparisons: AtomicU64,
    compiled: AtomicU64,
    errors: AtomicU64,
    features: Mutex<BTreeSet<String>>,
}

impl Tally {
    pub fn note_comparison(&self, expected: &Observation, ran_compiled: bool) {
        self.comparisons.fetch_add(1, Relaxed);
        self.compiled.fetch_add(ran_compiled.into(), Relaxed);
        self.errors.fetch_add(expected.error.is_some().into(), Relaxed);
    }

    pub fn note_feature(&self, name: &str) {
        self.features.lock().unwrap().insert(name.into());
    }

    pub fn note_features(&self, query: &Query, expected: &Observation) {
        let mut features = self.features.lock().unwrap();
        features.extend(expected.plan.features.iter().cloned());
        let others = [
            ("cursor", matches!(query.usage, Usage::Cursor { .. })),
            ("replanning", matches!(query.usage, Usage::Replanned { .. })),
            ("stale plan", matches!(query.usage, Usage::Stale { .. })),
            ("notices", !expected.notices.is_empty()),
            ("sequence steps", expected.steps > 0),
        ];
        features
            .extend(others.iter().filter(|(_, holds)| *holds).map(|(name, _)| name.to_string()));
    }

    pub fn note_paths(&self, client: &mut Client) -> Result<()> {
        for path in WANTED_PATHS {
            if rows_by_path(client, path)? > 0 {
                self.note_feature(path);
            }
        }
        Ok(())
    }

    fn share(&self, part: &AtomicU64) -> f64 {
        100.0 * part.load(Relaxed) as f64 / self.comparisons.load(Relaxed).max(1) as f64
    }

    /// The interpreter agrees with itself, and an error says little about the rest of its query.
    pub fn check_is_telling(&self) -> Result<()> {
        ensure!(self.share(&self.compiled) >= 90.0 && self.share(&self.errors) < 40.0, "{self}");
        ensure!(self.abandoned.load(Relaxed) * 50 <= self.queries.load(Relaxed), "{self}");
        Ok(())
    }

    pub fn check_coverage(&self) -> Result<()> {
        let features = self.features.lock().unwrap();
        // A feature's last words do, so that `SetOp` is met by either strategy.
        let is_reached = |wanted: &str| features.iter().any(|each| each.ends_with(wanted));
        let missing =
            WANTED.iter().chain(&WANTED_PATHS).filter(|wanted| !is_reached(wanted)).collect_vec();
        ensure!(missing.is_empty(), "no query reached {missing:?}, only {features:?}");
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queries, abandoned, comparisons, compiled, errors, .. } = self;
        let (compiled, errors) = (self.share(compiled), self.share(errors));
        write!(
            f,
            "{comparisons:?} comparisons of {queries:?} queries ({abandoned:?} given up): \
             {compiled:.1}% ran compiled code, {errors:.1}% were errors"
        )
    }
}
