//! Generated schemas, data and queries give the rows, errors, notices, side effects and row counts
//! of `jit = off`, in every mode.
//!
//! A seed stands for a few tables and some queries on them. Each query is run with several sets of
//! literals, which all but the first mostly do on cached code.

mod catalog;
mod generator;
mod harness;
mod index;
mod observation;
mod plan;
mod query;
mod schema;
mod shrink;
mod slowdowns;
mod tally;
mod tree;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use testbed::cluster::POSTGRES;

use self::catalog::Catalog;
use self::generator::Generator;
use self::harness::{BY_HEAT, Harness, MODES, Verdict};
use self::observation::Observation;
use self::query::{Query, Usage};
use self::schema::Table;
use self::shrink::Failure;
use self::tally::Tally;
use self::tree::Expr;
use crate::support::check_no_fallbacks;

const QUERIES_PER_SEED: usize = 25;
/// A round is one run with `jit = off`, and one in each mode.
const MOST_ROUNDS: usize = 44;
const FEWEST_ROUNDS: usize = 2;
/// One round in so many is explained. The others are not, since instrumented nodes run other code.
const ROUNDS_PER_EXPLAIN: usize = 8;
/// The rows that the nodes of a query may handle in all its rounds.
const WORK_PER_QUERY: f64 = 50_000.0;
const WORK_PER_NOTICE: f64 = 20.0;

#[test]
fn a_few_seeds_show_no_difference() -> Result<()> {
    let tally = Tally::default();
    // A new built-in changes what every seed gives, so no fixed few are sure to reach the rarest
    // plans. Those need a large table, which the spare seeds have.
    let spare = (11..60).step_by(4).take_while(|_| tally.check_coverage().is_err());
    run([0, 1, 2, 3, 4, 7].into_iter().chain(spare), &tally)?;
    tally.check_is_telling()?;
    tally.check_coverage()
}

#[test]
#[ignore = "`make fuzz` runs it"]
fn any_seeds_show_no_difference() -> Result<()> {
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
    let (catalog, rng) = (Catalog::read(&mut harness.admin)?, &mut Rng::with_seed(1));
    let tables = schema::tables(1, &catalog, rng);
    harness.load(&tables)?;
    let has_rows = |query: &Query| {
        let expected = harness.expected(query).unwrap().unwrap();
        !query.needs_rollback() && expected.results.iter().any(|rows| rows.len() > 9)
    };
    let mut query =
        std::iter::repeat_with(|| Generator::query(&catalog, &tables, rng)).find(has_rows).unwrap();
    let telltale = "SELECT 'jit is ' || current_setting('jit') FROM ({}) generated";
    query.body = Expr::form("", telltale, [query.body]);

    let mut failure = Failure { tables, query, mode: 0, difference: String::new() };
    failure.shrink(&mut harness)?;
    let script = failure.script();
    assert!(
        failure.tables.iter().all(|table| table.rows.len() <= 1 && table.columns.len() < 3),
        "{script}"
    );
    assert!(failure.query.messages().concat().len() < 200, "{script}");
    assert!(harness.cluster.psql(POSTGRES, &script)?.contains(" jit is on"), "{script}");
    harness.cluster.stop()
}

#[test]
fn a_query_is_given_up_only_if_the_oracle_disagrees_with_itself() -> Result<()> {
    let mut harness = Harness::start()?;
    let catalog = Catalog::read(&mut harness.admin)?;
    harness.load(&[])?;
    for (item, is_reported) in [("random()", false), ("current_setting('jit')", true)] {
        let query = Query {
            settings: vec!["work_mem = 64".into()],
            body: Expr::fixed(format!("SELECT {item}")),
            usage: Usage::Select,
            order: query::Order::Fixed,
            is_large: false,
            is_explained: false,
        };
        let tally = Tally::default();
        let failure = try_query(&mut harness, &catalog, &[], query, Rng::with_seed(0), &tally)?;
        assert_eq!(failure.is_some(), is_reported, "{item}");
        assert_eq!(tally.abandoned.load(Relaxed), u64::from(!is_reported), "{item}");
    }
    harness.cluster.stop()
}

/// One of the numbers that `make fuzz` passes.
fn setting(name: &str) -> Result<u64> {
    Ok(env::var(name)?.parse()?)
}

fn run(seeds: impl Iterator<Item = u64>, tally: &Tally) -> Result<()> {
    let mut harness = Harness::start()?;
    let catalog = Catalog::read(&mut harness.admin)?;
    for seed in seeds {
        if let Some(mut failure) = try_seed(&mut harness, &catalog, seed, tally)? {
            if env::var("SHRINK").as_deref() != Ok("off") {
                failure.shrink(&mut harness)?;
            }
            bail!(failure.save(seed)?);
        }
        tally.note_paths(&mut harness.admin)?;
    }
    check_no_fallbacks(&mut harness.admin)?;
    harness.cluster.stop()
}

fn try_seed(
    harness: &mut Harness,
    catalog: &Catalog,
    seed: u64,
    tally: &Tally,
) -> Result<Option<Failure>> {
    let rng = &mut Rng::with_seed(seed);
    let tables = schema::tables(seed, catalog, rng);
    harness.load(&tables)?;
    for _ in 0..QUERIES_PER_SEED {
        // With an `Rng` of its own, a query's number of rounds has no bearing on the next query.
        let (query, rng) = (Generator::query(catalog, &tables, rng), rng.fork());
        let failure = try_query(harness, catalog, &tables, query, rng, tally)
            .with_context(|| format!("seed {seed}"))?;
        if failure.is_some() {
            return Ok(failure);
        }
    }
    Ok(None)
}

fn try_query(
    harness: &mut Harness,
    catalog: &Catalog,
    tables: &[Table],
    mut query: Query,
    mut rng: Rng,
    tally: &Tally,
) -> Result<Option<Failure>> {
    tally.queries.fetch_add(1, Relaxed);
    let mut work: f64 = 0.0;
    for round in 0.. {
        query.is_explained = round % ROUNDS_PER_EXPLAIN == 0;
        let Some(expected) = harness.expected(&query)? else {
            tally.abandoned.fetch_add(1, Relaxed);
            break;
        };
        check_is_well_formed(&query, &expected)?;
        for mode in (0..MODES.len()).filter(|&mode| mode != BY_HEAT || round < FEWEST_ROUNDS) {
            match harness.compare(&query, &expected, mode)? {
                Verdict::Same { ran_compiled } => {
                    tally.note_comparison(&expected, ran_compiled);
                    if mode == BY_HEAT && query.is_large && ran_compiled {
                        tally.note_feature("change of tier by heat");
                    }
                }
                Verdict::Differs(_) if harness.is_oracle_unsteady(&query, &expected)? => {
                    tally.abandoned.fetch_add(1, Relaxed);
                    return Ok(None);
                }
                Verdict::Differs(difference) => {
                    return Ok(Some(Failure { tables: tables.into(), query, mode, difference }));
                }
            }
        }
        tally.note_features(&query, &expected);

        work = work.max(expected.plan.work + WORK_PER_NOTICE * expected.notices.len() as f64);
        // The first literals are used twice, with and without EXPLAIN.
        if round > 0 && (round + 1 >= rounds(&query, work) || !query.body.redraw(catalog, &mut rng))
        {
            break;
        }
    }
    Ok(None)
}

/// How many rounds a query gets, so that costly ones do not take up the whole run.
fn rounds(query: &Query, work: f64) -> usize {
    let most = match query.usage {
        _ if query.is_parallel() || query.is_large => 3,
        Usage::Select => MOST_ROUNDS,
        Usage::Cursor { .. } => MOST_ROUNDS / 2,
        Usage::Write { .. } => 4,
        Usage::Replanned { .. } | Usage::Stale { .. } => FEWEST_ROUNDS,
    };
    ((WORK_PER_QUERY / work) as usize).clamp(FEWEST_ROUNDS, most)
}

/// Class 42 is a query that does not parse, or that names what is not there, which DDL may cause.
fn check_is_well_formed(query: &Query, expected: &Observation) -> Result<()> {
    if let Some(error) = &expected.error
        && error.position.is_some()
        && error.code.code().starts_with("42")
        && !query.has_ddl()
    {
        bail!("a malformed query: {}\n{}", error.message, query.messages().join("\n"));
    }
    Ok(())
}
