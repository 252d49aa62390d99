//! The suites that are lists of queries: speed-up over the baseline, first run and repeat.

use anyhow::{Context, Result};
use itertools::Itertools;
use postgres::Client;
use testbed::workload::Query;
use testbed::{progress, sql};

use crate::Bench;
use crate::chart::Group;
use crate::comparison::{Likeness, Tolerance};
use crate::contender::{Contender, prewarmed};
use crate::data::Data;
use crate::measure::{geometric_mean, in_turns, milliseconds, min, timed};
use crate::report::{Report, figure};

const LEGEND: &str = "The baseline in ms, and the others as speed-up over it. First is a run with \
    nothing cached, and repeat the best of the later runs.";

pub fn run(bench: &Bench, suite: &str, data: &Data, queries: Vec<Query>) -> Result<()> {
    let queries = bench.select(queries, |query| &query.name);
    if queries.is_empty() {
        return Ok(());
    }
    let contenders = bench.start_all(data)?;
    let mut sessions = prewarmed(&contenders)?;

    let titles = contenders
        .iter()
        .flat_map(|c| ["first", "repeat"].map(|run| format!("{} {run}", c.provider)));
    let mut report = Report::new(suite, LEGEND, ["query".into()].into_iter().chain(titles.clone()));
    let mut columns = vec![Vec::new(); 2 * contenders.len()];
    let mut reordered = Vec::new();

    for query in &queries {
        progress(format_args!("{suite}: {}", query.name));
        let (times, likeness) = measure(&mut sessions, &query.sql, 1 + bench.runs())
            .with_context(|| format!("query {}", query.name))?;
        if likeness == Likeness::Reordered {
            reordered.push(&query.name);
        }

        let times = times.iter().map(|runs| [runs[0], min(&runs[1..])]).collect_vec();
        let baseline = times[0];
        let speed_ups = times[1..].iter().flat_map(|t| [baseline[0] / t[0], baseline[1] / t[1]]);
        let figures = baseline.into_iter().chain(speed_ups).collect_vec();
        report.row(&query.name, figures.iter().copied().map(figure));
        columns.iter_mut().zip(figures).for_each(|(column, figure)| column.push(figure));
    }
    report.row("geometric mean", columns.iter().map(|column| figure(geometric_mean(column))));
    let bars = titles.zip(columns.iter().map(|column| geometric_mean(column))).skip(2).collect();
    bench.means.borrow_mut().push(Group { suite: suite.into(), bars });
    report.print();
    if !reordered.is_empty() {
        println!("\nParallel plans whose rows changed order: {}.", reordered.iter().join(", "));
    }
    Ok(())
}

/// Each contender's times in ms, from a run with nothing cached on. The baseline comes first.
fn measure(
    sessions: &mut [(&Contender, Client)],
    query: &str,
    runs: usize,
) -> Result<(Vec<Vec<f64>>, Likeness)> {
    for (contender, client) in &mut *sessions {
        contender.forget_compiled_code(client)?;
    }
    // On a connection of its own, so as not to warm the caches of one that is measured.
    let tolerance = Tolerance::of(&mut sessions[0].0.cluster.connect()?, query)?;

    let (mut expected, mut likeness) = (None, Likeness::InOrder);
    let samples = in_turns(sessions, runs, |(contender, client)| {
        let (time, rows) = timed(|| Ok(sql::rows(client, query)?))
            .with_context(|| format!("with {}", contender.provider))?;
        let comparison = tolerance.compare(&rows, expected.get_or_insert_with(|| rows.clone()));
        Ok((milliseconds(time), comparison))
    })?;

    // The baseline is judged first, so that no provider is blamed for a query such as `now()`.
    let mut times = Vec::new();
    for (index, samples) in samples.into_iter().enumerate() {
        let complaint = || match index {
            0 => "its result changes from run to run even with jit = off".into(),
            _ => format!("{} differs from the baseline", sessions[index].0.provider),
        };
        let (own_times, comparisons): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
        for comparison in comparisons {
            if comparison.with_context(complaint)? == Likeness::Reordered {
                likeness = Likeness::Reordered;
            }
        }
        times.push(own_times);
    }
    Ok((times, likeness))
}
