//! The compile and optimize suites: what compiling TPC-H costs, and how fast the code is, at equal settings.

use anyhow::Result;
use itertools::Itertools;
use testbed::progress;
use testbed::workload::Query;

use crate::Bench;
use crate::contender::{Provider, prewarmed};
use crate::data::Named;
use crate::measure::{explain_analyze, in_turns, min};
use crate::report::{Report, figure};

const LEGEND: &str = "Milliseconds from EXPLAIN ANALYZE, best of the runs, with nothing cached. \
    Execution excludes JIT. A ratio is ours over theirs.";

/// At the default thresholds, no query of scale factor 1 is optimised.
#[derive(Clone, Copy)]
pub enum Thresholds {
    Default,
    Zero,
}

pub fn run(bench: &Bench, queries: Vec<Query>, thresholds: Thresholds) -> Result<()> {
    let queries = bench.select(queries, |query| &query.name);
    if queries.is_empty() {
        return Ok(());
    }
    let providers = [Provider::OursLikeBuiltIn].into_iter().chain(bench.others.clone());
    let contenders: Vec<_> =
        providers.map(|p| bench.start(p, Some(&Named::Tpch.data()))).try_collect()?;
    let mut sessions = prewarmed(&contenders)?;

    let title = match thresholds {
        Thresholds::Default => "compile",
        Thresholds::Zero => {
            let force = "SET jit_above_cost = 0; SET jit_inline_above_cost = 0; SET jit_optimize_above_cost = 0";
            sessions.iter_mut().try_for_each(|(_, client)| client.batch_execute(force))?;
            "optimize"
        }
    };
    let mut header = vec!["query".into(), "JIT".into(), "execution".into()];
    for other in &bench.others {
        header.extend([format!("{other} JIT"), "ratio".into()]);
        header.extend([format!("{other} execution"), "ratio".into()]);
    }
    let mut report = Report::new(title, LEGEND, header);
    let mut totals = vec![[0.0; 2]; contenders.len()];

    for query in &queries {
        progress(format_args!("{title}: {}", query.name));
        let samples = in_turns(&mut sessions, bench.runs(), |(contender, client)| {
            contender.forget_compiled_code(client)?;
            let explained = explain_analyze(client, &query.sql)?;
            Ok((explained.jit.unwrap_or(0.0), explained.execution))
        })?;
        let best = |runs: Vec<(f64, f64)>| {
            let (jit, execution): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
            [min(&jit), min(&execution)]
        };
        let times = samples.into_iter().map(best).collect_vec();
        report.row(&query.name, cells(&times));
        for (total, time) in totals.as_flattened_mut().iter_mut().zip(times.as_flattened()) {
            *total += time;
        }
    }
    report.row("total", cells(&totals));
    report.print();
    Ok(())
}

/// A row from each contender's JIT and execution time, ours first.
fn cells(times: &[[f64; 2]]) -> Vec<String> {
    let ours = times[0];
    let mut cells = Vec::from(ours.map(figure));
    for (ours, &theirs) in times[1..].iter().flat_map(|theirs| ours.into_iter().zip(theirs)) {
        // A query below the cost threshold is not compiled.
        let ratio = if theirs > 0.0 { figure(ours / theirs) } else { "-".into() };
        cells.extend([figure(theirs), ratio]);
    }
    cells
}
