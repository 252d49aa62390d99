//! Hunts for generated queries that take more CPU time in adaptive mode than with `jit = off`.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use testbed::{files, work_dir};

use super::catalog::Catalog;
use super::generator::Generator;
use super::harness::{BY_HEAT, COMMON, Harness};
use super::observation::Session;
use super::query::{Query, Usage};
use super::shrink::Failure;
use super::{QUERIES_PER_SEED, schema, setting};
use crate::support::pid;

const WORST_RATIO: f64 = 1.15;
/// The CPU time that the slower side gets in a first measurement, and in each later one.
const FIRST_LOOK: Duration = Duration::from_millis(80);
const CLOSER_LOOK: Duration = Duration::from_millis(250);
const CLOSER_LOOKS: usize = 5;
const FEWEST_RUNS: usize = 3;

#[test]
#[ignore = "`make fuzz HUNT=slow` runs it"]
fn no_query_is_slower() -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60 * setting("MINUTES")?);
    let wanted = setting("COMPARISONS")?;
    let is_over = |measured| Instant::now() > deadline || measured >= wanted;
    let mut harness = Harness::for_timing()?;
    let catalog = Catalog::read(&mut harness.admin)?;
    let (mut seed, mut measured, mut found) = (setting("SEED")?, 0, 0);
    while !is_over(measured) {
        let rng = &mut Rng::with_seed(seed);
        let tables = schema::hot_tables(&catalog, rng);
        harness.load(&tables)?;
        for number in 0..QUERIES_PER_SEED {
            let mut query = Generator::query(&catalog, &tables, rng);
            // Neither side is to be held back or pushed on.
            query.settings.retain(|each| !each.starts_with("jit"));
            if is_over(measured) || !is_measurable(&mut harness, &query)? {
                continue;
            }
            measured += 1;
            let ratios =
                repeated_ratios(&harness, &query).with_context(|| format!("seed {seed}"))?;
            let Some(ratios) = ratios else { continue };
            found += 1;
            let difference = format!("{ratios:.2?} times the CPU time of jit = off");
            let path = work_dir::failure(&format!("slow-{seed}-{number}"))?.join("case.sql");
            println!("seed {seed}: {difference}; see {}", path.display());
            let case = Failure { tables: tables.clone(), query, mode: BY_HEAT, difference };
            fs::write(path, case.script())?;
        }
        seed += 1;
    }
    harness.cluster.stop()?;
    ensure!(found == 0, "{found} of {measured} queries are slower than with jit = off");
    println!("No slow-down in {measured} queries.");
    Ok(())
}

/// The time of parallel workers is not the backend's, and an error ends a query too soon.
fn is_measurable(harness: &mut Harness, query: &Query) -> Result<bool> {
    let only_reads = matches!(query.usage, Usage::Select | Usage::Cursor { .. });
    Ok(query.is_large
        && only_reads
        && !query.is_parallel()
        && harness.expected(query)?.is_some_and(|expected| expected.error.is_none()))
}

/// The ratios of all measurements, unless one of them is not above [`WORST_RATIO`].
fn repeated_ratios(harness: &Harness, query: &Query) -> Result<Option<Vec<f64>>> {
    let mut ratios = Vec::new();
    for duration in [FIRST_LOOK].into_iter().chain([CLOSER_LOOK; CLOSER_LOOKS]) {
        let ratio = measure(harness, query, duration)?;
        if ratio <= WORST_RATIO {
            return Ok(None);
        }
        ratios.push(ratio);
    }
    Ok(Some(ratios))
}

/// Both sides take turns in one new backend, so that the machine's load and the layout of the
/// backend's memory affect them alike.
fn measure(harness: &Harness, query: &Query, duration: Duration) -> Result<f64> {
    let mut session = Session::connect(&harness.cluster, COMMON)?;
    let pid = pid(&mut session.client)?;
    let mut run = |jit: bool| {
        session.client.batch_execute(&format!("SET jit = {jit}"))?;
        let before = cpu_time(&pid)?;
        session.observe(query)?;
        anyhow::Ok(cpu_time(&pid)? - before)
    };
    // This fills the catalog caches.
    run(false)?;
    let (mut without, mut with, mut runs) = (Duration::ZERO, Duration::ZERO, 0);
    while runs < FEWEST_RUNS || without.max(with) < duration {
        with += run(true)?;
        without += run(false)?;
        runs += 1;
    }
    Ok(with.div_duration_f64(without))
}

/// The kernel adds to it when the process goes to sleep, which may be just after its last message.
fn cpu_time(pid: &str) -> Result<Duration> {
    while files::read(format!("/proc/{pid}/status"))?.contains("State:\tR") {
        std::thread::yield_now();
    }
    let fields = files::read(format!("/proc/{pid}/schedstat"))?;
    let nanoseconds = fields.split(' ').next().unwrap_or_default().parse()?;
    ensure!(nanoseconds > 0, "the kernel keeps no scheduler statistics");
    Ok(Duration::from_nanos(nanoseconds))
}
