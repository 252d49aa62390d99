//! The baseline suite: what stencils alone gain, when every run has to stitch them anew.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use testbed::{progress, sql, workload};

use crate::Bench;
use crate::contender::{Provider, prewarmed};
use crate::data::Named;
use crate::measure::{explain_analyze, geometric_mean, in_turns, median, milliseconds, timed};
use crate::report::{Report, figure};

const LEGEND: &str = "Medians of runs with nothing cached: the baseline in ms, the speed-up of \
                      stencils over it with their making included, and their JIT time in ms.";

pub fn run(bench: &Bench) -> Result<()> {
    let short = bench.select(workload::queries("short")?, |query| &query.name);
    let mut long = bench.select(workload::queries("scans")?, |query| &query.name);
    long.retain(|query| query.name == "int_filter");
    let contenders: Vec<_> = [Provider::Off, Provider::OursBaseline]
        .into_iter()
        .map(|provider| bench.start(provider, Some(&Named::Scans.data())))
        .try_collect()?;
    let mut sessions = prewarmed(&contenders)?;

    let mut report = Report::new("baseline", LEGEND, ["query", "jit = off", "speed-up", "JIT"]);
    let mut rows = Vec::new();
    for query in short.iter().chain(&long) {
        progress(format_args!("baseline: {}", query.name));
        let mut expected = None;
        let samples = in_turns(&mut sessions, bench.runs(), |(contender, client)| {
            contender.forget_compiled_code(client)?;
            let (time, rows) = timed(|| Ok(sql::rows(client, &query.sql)?))?;
            ensure!(
                *expected.get_or_insert_with(|| rows.clone()) == rows,
                "{} gives other rows",
                query.name
            );
            contender.forget_compiled_code(client)?;
            Ok((milliseconds(time), explain_analyze(client, &query.sql)?.jit))
        })?;
        let [off, ours] =
            [0, 1].map(|side| median(&samples[side].iter().map(|(time, _)| *time).collect_vec()));
        let jit: Option<Vec<f64>> = samples[1].iter().map(|(_, jit)| *jit).collect();
        let row = [
            off,
            off / ours,
            median(&jit.with_context(|| format!("{} ran without JIT", query.name))?),
        ];
        report.row(&query.name, row.map(figure));
        rows.push(row);
    }
    if !short.is_empty() {
        let column = |index: usize| rows[..short.len()].iter().map(|row| row[index]).collect_vec();
        let summary = [geometric_mean(&column(0)), geometric_mean(&column(1)), median(&column(2))];
        report.row("short: means, median", summary.map(figure));
    }
    report.print();
    Ok(())
}
