//! The suites tpch, scans, text and short: speed-up over the baseline, first run and repeat.

use anyhow::{Result, ensure};
use itertools::{Itertools, izip};
use postgres::types::Type;
use postgres::{Client, Column};
use testbed::dataset::Dataset;
use testbed::progress;
use testbed::sql::{self, Row};
use testbed::workload::Query;

use crate::Bench;
use crate::chart::Group;
use crate::contender::prewarmed;
use crate::measure::{geometric_mean, in_turns, milliseconds, min, timed};
use crate::report::{Report, figure};

const LEGEND: &str = "The baseline in ms, and the others as speed-up over it. First is a run with \
    nothing cached, and repeat the best of the later runs.";

pub fn run(bench: &Bench, suite: &str, dataset: Dataset, queries: Vec<Query>) -> Result<()> {
    let queries = bench.select(queries, |query| &query.name);
    if queries.is_empty() {
        return Ok(());
    }
    let contenders = bench.start_all(dataset)?;
    let mut sessions = prewarmed(&contenders)?;
    let is_parallel = bench.options.server.workers.is_some_and(|workers| workers > 0);

    let titles = contenders
        .iter()
        .flat_map(|c| ["first", "repeat"].map(|run| format!("{} {run}", c.provider)));
    let mut report = Report::new(suite, LEGEND, ["query".into()].into_iter().chain(titles.clone()));
    let mut columns = vec![Vec::new(); 2 * contenders.len()];

    for query in &queries {
        progress(format_args!("{suite}: {}", query.name));
        for (contender, client) in &mut sessions {
            contender.forget_compiled_code(client)?;
        }
        // On a connection of its own, so as not to warm the caches of one that is measured.
        let is_float = float_columns(&mut contenders[0].cluster.connect()?, &query.sql)?;
        let mut baseline_rows = None;
        let times = in_turns(&mut sessions, 1 + bench.runs(), |(contender, client)| {
            let (time, rows) = timed(|| Ok(sql::rows(client, &query.sql)?))?;
            let expected = baseline_rows.get_or_insert_with(|| rows.clone());
            ensure!(
                rows == *expected || is_parallel && same_in_parallel(&rows, expected, &is_float),
                "{} gives other rows for {} than the baseline",
                contender.provider,
                query.name
            );
            Ok(milliseconds(time))
        })?;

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
    Ok(())
}

/// Which columns of the result of `query` are floats.
fn float_columns(client: &mut Client, query: &str) -> Result<Vec<bool>> {
    let statement = client.prepare(query)?;
    let types = statement.columns().iter().map(Column::type_);
    Ok(types.map(|type_| [Type::FLOAT4, Type::FLOAT8].contains(type_)).collect())
}

/// Parallel workers deliver rows in any order, which also moves the last digits of float sums.
fn same_in_parallel(left: &[Row], right: &[Row], is_float: &[bool]) -> bool {
    let number = |value: &Option<String>| value.as_ref()?.parse::<f64>().ok();
    let close = |l, r| number(l).zip(number(r)).is_some_and(|(l, r)| (l / r - 1.0).abs() < 1e-9);
    let mut pairs = left.iter().sorted().zip(right.iter().sorted());
    left.len() == right.len()
        && pairs.all(|(left, right)| {
            izip!(left, right, is_float).all(|(l, r, &is_float)| l == r || is_float && close(l, r))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_may_change_only_the_order_and_the_last_digits_of_floats() {
        let rows = |values: [&str; 2]| values.map(|value| vec![Some(value.to_owned())]);
        let expected = rows(["1.5", "2.5"]);
        assert!(same_in_parallel(&rows(["2.5", "1.5"]), &expected, &[false]));
        assert!(same_in_parallel(&rows(["1.5", "2.50000000000001"]), &expected, &[true]));
        assert!(!same_in_parallel(&rows(["1.5", "2.50000000000001"]), &expected, &[false]));
        assert!(!same_in_parallel(&rows(["1.5", "2.501"]), &expected, &[true]));
        assert!(!same_in_parallel(&expected[..1], &expected, &[true]));
    }
}
