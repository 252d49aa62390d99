//! The pool suite: many connections that run short queries of many shapes, from a cold code cache.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, OnceLock};
use std::{array, thread};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use postgres::Client;
use testbed::progress;
use testbed::sql::{self, Row};

use crate::contender::Contender;
use crate::data::Named;
use crate::measure::{in_turns, max, median, milliseconds, percentile, timed};
use crate::report::{Report, figure};
use crate::{Bench, shapes};

const LEGEND: &str = "150 connections share 12,000 queries, on a newly started server. Latencies and \
    the cluster's CPU time per query are in ms, and a backend's mean private memory at the end is \
    in MB. Each figure is the median over the starts.";

const CONNECTIONS: usize = 150;
const QUERIES_PER_START: usize = 12_000;
const VARIANTS: [(&str, usize); 2] = [("100_shapes", 100), ("3000_shapes", 3000)];
const FIGURES: [&str; 6] = ["queries/s", "median", "99th percentile", "maximum", "CPU", "memory"];

/// A query, and its first result. That is the baseline's, whose turn is first.
struct Shape {
    sql: String,
    expected: OnceLock<Vec<Row>>,
}

pub fn run(bench: &Bench) -> Result<()> {
    let variants = bench.select(VARIANTS.into(), |(name, _)| name);
    if variants.is_empty() {
        return Ok(());
    }
    let mut contenders = bench.start_all(&Named::Pool.data())?;
    let mut report = Report::new("pool", LEGEND, ["variant", "server"].into_iter().chain(FIGURES));

    for (name, count) in variants {
        let shapes = shapes::queries(count).into_iter();
        let shapes = shapes.map(|sql| Shape { sql, expected: OnceLock::new() }).collect_vec();
        let mut schedule = shapes.iter().cycle().take(QUERIES_PER_START).collect_vec();
        fastrand::Rng::with_seed(0).shuffle(&mut schedule);

        let starts = in_turns(&mut contenders, bench.runs(), |contender| {
            let step = format!("pool: {name} with {}", contender.provider);
            progress(&step);
            restart_and_measure(contender, &schedule).context(step)
        })?;
        for (contender, starts) in contenders.iter().zip(starts) {
            let medians: [_; FIGURES.len()] =
                array::from_fn(|column| median(&starts.iter().map(|s| s[column]).collect_vec()));
            let server = contender.provider.to_string();
            report.row(name, [server].into_iter().chain(medians.map(figure)));
        }
    }
    report.print();
    Ok(())
}

/// The [`FIGURES`] of one start.
fn restart_and_measure(
    contender: &mut Contender,
    schedule: &[&Shape],
) -> Result<[f64; FIGURES.len()]> {
    contender.cluster.restart()?;
    contender.forget_compiled_code(&mut contender.connect_and_prewarm()?)?;
    let mut clients: Vec<_> =
        (0..CONNECTIONS).map(|_| contender.cluster.connect()).try_collect()?;

    let cpu_before = contender.cpu_time_once_idle()?;
    let (elapsed, latencies) = timed(|| run_together(&mut clients, schedule))?;
    let cpu = contender.cpu_time_once_idle()?.saturating_sub(cpu_before);
    let memory = clients.iter_mut().map(private_megabytes).sum::<Result<f64>>()?;
    contender.cluster.check_no_crash()?;

    let queries = schedule.len() as f64;
    Ok([
        queries / elapsed.as_secs_f64(),
        median(&latencies),
        percentile(&latencies, 99),
        max(&latencies),
        milliseconds(cpu) / queries,
        memory / CONNECTIONS as f64,
    ])
}

/// Each client takes the next query as soon as it is free. Returns all latencies, in ms.
fn run_together(clients: &mut [Client], schedule: &[&Shape]) -> Result<Vec<f64>> {
    let (start, next) = (Barrier::new(clients.len()), AtomicUsize::new(0));
    let work = |client: &mut Client| {
        let mut latencies = Vec::new();
        start.wait();
        while let Some(shape) = schedule.get(next.fetch_add(1, Ordering::Relaxed)) {
            let (latency, rows) = timed(|| Ok(sql::rows(client, &shape.sql)?))?;
            let expected = shape.expected.get_or_init(|| rows.clone());
            ensure!(rows == *expected, "{} gives {rows:?} instead of {expected:?}", shape.sql);
            latencies.push(milliseconds(latency));
        }
        Ok(latencies)
    };
    thread::scope(|scope| {
        let threads = clients.iter_mut().map(|client| scope.spawn(|| work(client))).collect_vec();
        let results = threads.into_iter().map(|thread| thread.join().expect("a client panicked"));
        results.flatten_ok().collect()
    })
}

/// Unlike `RssAnon`, `Pss_Anon` counts only a share of the pages inherited from the postmaster.
fn private_megabytes(client: &mut Client) -> Result<f64> {
    let query =
        r"SELECT substring(pg_read_file('/proc/self/smaps_rollup') FROM 'Pss_Anon:\s*(\d+)')";
    let kilobytes = sql::with_jit(client, false, |client| sql::value(client, query))?;
    Ok(kilobytes.parse::<f64>()? / 1024.0)
}
