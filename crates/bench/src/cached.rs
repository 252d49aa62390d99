//! The cached suite: what a new connection spends on JIT for code that another has compiled.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed::{progress, sql, workload};

use crate::Bench;
use crate::contender::Provider;
use crate::data::Named;
use crate::measure::{explain_analyze, max, median};
use crate::report::{Report, figure};

const LEGEND: &str = "JIT time in ms from EXPLAIN ANALYZE, each run on a new connection and with \
    new literals, and the cache hits and compilations of all those runs.";

/// Enough for every expression that will ever be hot to have become so.
const WARM_UP_RUNS: usize = 3;

/// Enough for a compilation that outlives its query to reach the cache.
const PAUSE: Duration = Duration::from_millis(300);

pub fn run(bench: &Bench) -> Result<()> {
    let queries = bench.select(workload::queries("cached")?, |query| &query.name);
    if queries.is_empty() {
        return Ok(());
    }
    let ours = bench.start(Provider::Ours, Some(&Named::Scans.data()))?;
    let mut first = ours.connect_and_prewarm()?;
    let header = ["query", "median", "worst", "hits", "compilations"];
    let mut report = Report::new("cached", LEGEND, header);

    for query in &queries {
        progress(format_args!("cached: {}", query.name));
        let with_literal = |n: usize| query.sql.replace(":n", &n.to_string());
        for _ in 0..WARM_UP_RUNS {
            explain_analyze(&mut first, &with_literal(1))?;
            thread::sleep(PAUSE);
        }

        let (hits, compilations) =
            (sql::stat(&mut first, "hits")?, sql::stat(&mut first, "compilations")?);
        let mut times = Vec::new();
        for n in (2..).take(bench.runs()) {
            let explained = explain_analyze(&mut ours.cluster.connect()?, &with_literal(n))?;
            times.push(explained.jit.with_context(|| format!("{} ran without JIT", query.name))?);
        }
        let hits = sql::stat(&mut first, "hits")? - hits;
        let compilations = sql::stat(&mut first, "compilations")? - compilations;
        let (median, worst) = (figure(median(&times)), figure(max(&times)));
        report.row(&query.name, [median, worst, hits.to_string(), compilations.to_string()]);
    }
    report.print();
    Ok(())
}
