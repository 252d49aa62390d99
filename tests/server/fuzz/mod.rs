//! Generated schemas, data and queries give the rows and errors of `jit = off`, in every mode.
//!
//! A seed stands for two tables and some queries on them. Each query is run with several sets of
//! literals, which all but the first mostly do on cached code.

mod catalog;
mod generator;
mod harness;
mod query;
mod schema;
mod shrink;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use xtask::cluster::POSTGRES;

use self::catalog::Catalog;
use self::generator::Generator;
use self::harness::{BY_HEAT, Harness, MODES, Verdict};
use self::query::{Expr, Query};
use self::schema::Table;
use self::shrink::Failure;
use crate::support::check_no_fallbacks;

const QUERIES_PER_SEED: usize = 25;
const LITERALS_PER_QUERY: usize = 32;

#[derive(Default)]
struct Tally {
    queries: AtomicU64,
    comparisons: AtomicU64,
    compiled: AtomicU64,
    errors: AtomicU64,
}

impl Tally {
    fn share(&self, part: &AtomicU64) -> f64 {
        100.0 * part.load(Relaxed) as f64 / self.comparisons.load(Relaxed).max(1) as f64
    }

    /// The interpreter agrees with itself, and an error says little about the rest of its query.
    fn check_is_telling(&self) -> Result<()> {
        ensure!(self.share(&self.compiled) >= 90.0 && self.share(&self.errors) < 40.0, "{self}");
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queries, comparisons, compiled, errors } = self;
        let (compiled, errors) = (self.share(compiled), self.share(errors));
        write!(
            f,
            "{comparisons:?} comparisons of {queries:?} queries: {compiled:.1}% ran compiled code, {errors:.1}% were errors"
        )
    }
}

#[test]
fn a_few_seeds_show_no_difference() -> Result<()> {
    let tally = Tally::default();
    run(0..6, &tally)?;
    tally.check_is_telling()
}

#[test]
#[ignore = "`make fuzz` runs it"]
fn any_seeds_show_no_difference() -> Result<()> {
    let setting = |name: &str| anyhow::Ok(env::var(name)?.parse::<u64>()?);
    let (next, started) = (AtomicU64::new(setting("SEED")?), Instant::now());
    let (duration, wanted) =
        (Duration::from_secs(60 * setting("MINUTES")?), setting("COMPARISONS")?);
    let (tally, has_failed) = (Tally::default(), AtomicBool::new(false));
    let next_seed = || {
        let seed = next.fetch_add(1, Relaxed);
        if seed.is_multiple_of(50) {
            eprintln!("seed {seed}, after {tally}");
        }
        let is_over = started.elapsed() > duration || tally.comparisons.load(Relaxed) >= wanted;
        (!is_over && !has_failed.load(Relaxed)).then_some(seed)
    };
    let work = || {
        run(std::iter::from_fn(next_seed), &tally).inspect_err(|_| has_failed.store(true, Relaxed))
    };
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        Vec::from_iter((0..cores).map(|_| scope.spawn(work)))
            .into_iter()
            .try_for_each(|each| each.join().unwrap())
    })?;
    println!("No difference in {tally}.");
    tally.check_is_telling()
}

#[test]
fn a_difference_shrinks_to_a_short_script_that_shows_it() -> Result<()> {
    let mut harness = Harness::start()?;
    let (catalog, rng) = (Catalog::read(&mut harness.oracle)?, &mut Rng::with_seed(1));
    let tables = Vec::from(["t", "u"].map(|name| Table::new(name, &catalog, rng)));
    harness.load(&tables)?;
    let has_rows =
        |query: &Query| harness.expected(query).unwrap().is_ok_and(|rows| rows.len() > 9);
    let mut query =
        std::iter::repeat_with(|| Generator::query(&catalog, &tables, rng)).find(has_rows).unwrap();
    query.items.push(Expr::form("text", "'jit is ' || current_setting('jit')", []));

    let mut failure = Failure { tables, query, mode: 0, difference: String::new() };
    failure.shrink(&mut harness)?;
    let script = failure.script();
    assert!(
        failure.tables.iter().all(|table| table.rows.len() == 1 && table.columns.len() < 3),
        "{script}"
    );
    assert_eq!((failure.query.items.len(), failure.query.quals.len()), (1, 0), "{script}");
    assert!(harness.cluster.psql(POSTGRES, &script)?.contains(" jit is on"), "{script}");
    harness.cluster.stop()
}

fn run(seeds: impl Iterator<Item = u64>, tally: &Tally) -> Result<()> {
    let mut harness = Harness::start()?;
    let catalog = Catalog::read(&mut harness.oracle)?;
    for seed in seeds {
        if let Some(mut failure) = try_seed(&mut harness, &catalog, seed, tally)? {
            if env::var("SHRINK").as_deref() != Ok("off") {
                failure.shrink(&mut harness)?;
            }
            bail!(failure.save(seed)?);
        }
    }
    check_no_fallbacks(&mut harness.oracle)?;
    harness.cluster.stop()
}

fn try_seed(
    harness: &mut Harness,
    catalog: &Catalog,
    seed: u64,
    tally: &Tally,
) -> Result<Option<Failure>> {
    let rng = &mut Rng::with_seed(seed);
    let tables = Vec::from(["t", "u"].map(|name| Table::new(name, catalog, rng)));
    harness.load(&tables)?;
    for _ in 0..QUERIES_PER_SEED {
        let mut query = Generator::query(catalog, &tables, rng);
        tally.queries.fetch_add(1, Relaxed);
        for round in 0..LITERALS_PER_QUERY {
            let expected = harness.expected(&query)?;
            // Class 42 is a query that does not parse, or that names what is not there.
            if let Err(error) = &expected
                && error.position.is_some()
                && error.code.code().starts_with("42")
            {
                bail!("seed {seed} gives a malformed query: {}\n{}", error.message, query.sql());
            }
            for mode in (0..MODES.len()).filter(|&mode| mode != BY_HEAT || round == 0) {
                match harness.compare(&query, &expected, mode)? {
                    Verdict::Same { ran_compiled } => {
                        tally.compiled.fetch_add(ran_compiled.into(), Relaxed)
                    }
                    Verdict::Differs(difference) => {
                        return Ok(Some(Failure { tables, query, mode, difference }));
                    }
                };
                tally.comparisons.fetch_add(1, Relaxed);
                tally.errors.fetch_add(expected.is_err().into(), Relaxed);
            }
            let before = query.sql();
            query.redraw(catalog, rng);
            if query.sql() == before {
                break;
            }
        }
    }
    Ok(None)
}
