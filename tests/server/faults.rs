//! Whatever fails, queries end correctly or with their ordinary error, and the cluster stays up.

use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use postgres::Client;
use postgres::error::SqlState;
use testbed::sql::{self, Outcome};
use testbed::{Cluster, Stage};

use crate::compiler::laborious;
use crate::inlining::install_probe;
use crate::support::{Mode, check_no_fallbacks, connect, eventually, installation, memory_kb, pid};
use crate::support::{same_as_interpreter, stat};

const TABLE: &str = "CREATE TABLE t AS SELECT g AS a, g % 7 AS b, md5(g::text) AS s FROM generate_series(1, 3000) g; ANALYZE t";

/// Between them they take every way to compiled code.
const MODES: [Mode; 4] =
    [Mode::Baseline, Mode::Eager, Mode::EagerOptimized, Mode::SwitchAfter(500)];

/// A query with a Program of its own for each number.
fn distinct(number: usize) -> String {
    let terms: String =
        (0..8).map(|bit| if number >> bit & 1 == 1 { " + a" } else { " - b" }).collect();
    format!(
        "SELECT b, sum(a{terms}), max(upper(s)) FROM t WHERE s LIKE '%a%' OR a{terms} > 9 GROUP BY b ORDER BY b"
    )
}

fn start(builder: testbed::cluster::Builder) -> Result<(Cluster, Client)> {
    let cluster = builder.set("statement_timeout", "60s").start()?;
    let mut observer = connect(&cluster)?;
    observer.batch_execute(&format!("SET jit = off; {TABLE}"))?;
    Ok((cluster, observer))
}

#[test]
fn many_backends_on_a_full_cache_survive_cancels_terminations_and_lost_clients() -> Result<()> {
    const SHAPES: usize = 60;
    let builder = Mode::Adaptive.cluster().set("jit_provider.cache_size", "96kB");
    let (mut cluster, mut observer) = start(builder.set("client_connection_check_interval", "2"))?;
    let expected: Vec<Outcome> =
        (0..SHAPES).map(|n| sql::outcome(&mut observer, &distinct(n))).collect::<Result<_>>()?;
    let (finished, interrupted, is_over) =
        (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));

    let work = |seed: u64| {
        let (mut rng, mut client) = (Rng::with_seed(seed), cluster.connect()?);
        while !is_over.load(Relaxed) {
            let shape = rng.usize(..SHAPES);
            match sql::outcome(
                &mut client,
                &format!("{}; {}", MODES[rng.usize(..4)].statements(), distinct(shape)),
            ) {
                Ok(Err(error)) if error.code == SqlState::QUERY_CANCELED => {
                    interrupted.fetch_add(1, Relaxed)
                }
                Ok(outcome)
                    if !outcome
                        .as_ref()
                        .is_err_and(|error| error.code == SqlState::ADMIN_SHUTDOWN) =>
                {
                    ensure!(outcome == expected[shape], "{} gave {outcome:?}", distinct(shape));
                    finished.fetch_add(1, Relaxed)
                }
                _ => {
                    eventually("a new backend lives", || {
                        Ok(cluster.connect().map(|new| client = new).is_ok())
                    })?;
                    interrupted.fetch_add(1, Relaxed)
                }
            };
        }
        Ok(())
    };
    let mut sabotage = |rng: &mut Rng| {
        thread::sleep(Duration::from_millis(rng.u64(..40)));
        let Some(signal) = ["cancel", "cancel", "terminate"].get(rng.usize(..4)) else {
            let mut psql = cluster
                .client(&installation().program("psql"))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            write!(
                psql.stdin.take().unwrap(),
                "{};\n{};",
                Mode::EagerOptimized.statements(),
                distinct(rng.usize(SHAPES..256))
            )?;
            thread::sleep(Duration::from_millis(rng.u64(10..80)));
            return Ok(psql.kill().and_then(|()| psql.wait()).map(drop)?);
        };
        let victim = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'SET jit_provider%' ORDER BY random() LIMIT 1";
        anyhow::Ok(
            observer
                .batch_execute(&format!("SELECT pg_{signal}_backend(pid) FROM ({victim}) v"))?,
        )
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..8).map(|seed| scope.spawn(move || work(seed))));
        let (mut rng, mut outcome) = (Rng::with_seed(9), Ok(()));
        while outcome.is_ok()
            && !workers.iter().any(|each| each.is_finished())
            && (finished.load(Relaxed) < 300 || interrupted.load(Relaxed) < 60)
        {
            outcome = sabotage(&mut rng);
        }
        is_over.store(true, Relaxed);
        workers.into_iter().try_for_each(|each| each.join().unwrap()).and(outcome)
    })?;
    for counter in ["evictions", "hits", "baseline_changes"] {
        ensure!(stat(&mut observer, counter)? > 0, "no {counter}");
    }
    check_no_fallbacks(&mut observer)?;
    cluster.stop()
}

#[test]
fn a_panic_costs_only_the_code() -> Result<()> {
    let (mut cluster, mut observer) = start(Mode::Adaptive.cluster())?;
    for settings in MODES.map(Mode::statements) {
        observer.batch_execute("SELECT jit_provider.reset()")?;
        let mut client = cluster.connect()?;
        client.batch_execute(&format!("{settings}; SET jit_provider.fault = decoder_panic"))?;
        assert_eq!(
            sql::outcome(&mut client, &distinct(0))?,
            sql::outcome(&mut observer, &distinct(0))?
        );
        assert!(sql::fallbacks(&mut observer)?.contains(&"panic".into()), "{settings}");
        client.batch_execute("RESET jit_provider.fault")?;
        same_as_interpreter(&mut client, &distinct(1))?.unwrap();
    }
    cluster.stop()
}

#[test]
fn without_code_memory_the_interpreter_goes_on() -> Result<()> {
    let stage = Stage::new(installation())?;
    install_probe(&stage, 0)?;
    let (mut cluster, mut observer) = start(Mode::Adaptive.cluster_of(&stage))?;
    observer.batch_execute(
        "CREATE FUNCTION refuse() RETURNS bool LANGUAGE c AS 'probe', 'probe_refuse_code_memory'",
    )?;
    let expected = sql::outcome(&mut observer, &distinct(0))?;
    for settings in MODES.map(Mode::statements) {
        observer.batch_execute("SELECT jit_provider.reset()")?;
        let mut client = cluster.connect()?;
        assert_eq!(sql::value(&mut client, "SELECT refuse()")?, "t");
        client.batch_execute(&settings)?;
        // Compiled, and then from the cache.
        for _ in 0..2 {
            assert_eq!(sql::outcome(&mut client, &distinct(0))?, expected);
        }
        assert!(sql::fallbacks(&mut observer)?.contains(&"link_error".into()), "{settings}");
        assert_eq!(stat(&mut observer, "tier_changes")?, 0);
    }
    cluster.stop()
}

/// The limits step through what the reserve, decoding and linking take.
#[test]
fn at_any_limit_on_memory_a_query_succeeds_or_is_out_of_memory() -> Result<()> {
    let (mut cluster, mut observer) = start(Mode::Adaptive.cluster())?;
    let query = format!("{}; {}", distinct(0), laborious(0, 600));
    let expected = sql::outcome(&mut observer, &query)?;
    let mut reasons = Vec::new();
    for (spare_kb, settings) in
        (0..14_000).step_by(450).zip(MODES.map(Mode::statements).iter().cycle())
    {
        observer.batch_execute("SELECT jit_provider.reset()")?;
        let mut client = cluster.connect()?;
        client.batch_execute(&format!("SET jit = off; {query}; RESET jit; {settings}"))?;
        let limit = format!("--as={}", 1024 * (memory_kb(&mut client, "VmSize")? + spare_kb));
        ensure!(
            cluster
                .client("prlimit".as_ref())
                .args([&limit, "--pid", &pid(&mut client)?])
                .status()?
                .success()
        );
        let outcome = sql::outcome(&mut client, &query);
        cluster.check_no_crash()?;
        let outcome = outcome?;
        ensure!(
            outcome == expected
                || outcome.as_ref().is_err_and(|error| error.code == SqlState::OUT_OF_MEMORY),
            "{outcome:?}"
        );
        reasons.extend(sql::fallbacks(&mut observer)?);
    }
    assert!(reasons.contains(&"out_of_memory".into()), "{reasons:?}");
    cluster.stop()
}
