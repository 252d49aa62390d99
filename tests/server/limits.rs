//! Very large queries run, within generous caps. How the cost grows is for `make bench` to say.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use postgres::Client;
use postgres::error::SqlState;
use testbed::cluster::POSTGRES;
use testbed::{Cluster, extremes, sql};

use crate::support::{self, Mode, compiled, connect, memory_kb, same_as_interpreter, stat};

/// Beyond the peak of the same query without JIT.
const MOST_MEMORY_KB: i64 = 400 << 10;

const FORCED_MODES: [Mode; 3] = [Mode::Baseline, Mode::EagerOptimized, Mode::SwitchAfter(2)];

fn start() -> Result<(Cluster, Client)> {
    let builder =
        Mode::Adaptive.cluster().set("max_locks_per_transaction", "256").set("autovacuum", "off");
    let cluster = builder
        .set("statement_timeout", "60s")
        .set("max_parallel_workers_per_gather", "0")
        .start()?;
    let mut observer = connect(&cluster)?;
    observer.batch_execute("SET jit = off")?;
    Ok((cluster, observer))
}

fn session(cluster: &Cluster, settings: &str) -> Result<Client> {
    let mut client = cluster.connect()?;
    client.batch_execute(settings)?;
    Ok(client)
}

/// Given the backend that has run the same with `jit = off`.
fn check_memory(client: &mut Client, oracle: &mut Client) -> Result<()> {
    let more_kb = memory_kb(client, "VmHWM")? - memory_kb(oracle, "VmHWM")?;
    ensure!(more_kb < MOST_MEMORY_KB, "{more_kb} kB more than without JIT");
    Ok(())
}

#[test]
fn large_queries_match_the_interpreter() -> Result<()> {
    let (mut cluster, mut observer) = start()?;
    for extreme in extremes::ALL {
        let (setup, query) = (extreme.scripts)(extreme.size);
        let schema = format!("SET search_path = {}", sql::identifier(extreme.name));
        observer.batch_execute(&format!("CREATE SCHEMA {}", sql::identifier(extreme.name)))?;
        cluster.psql(
            POSTGRES,
            &format!("\\set ON_ERROR_STOP on\nSET jit = off; {schema};\n{setup}"),
        )?;
        let mut oracle = session(&cluster, &format!("SET jit = off; {schema}"))?;
        let expected = sql::rows(&mut oracle, &query)?;
        for mode in FORCED_MODES.into_iter().chain([Mode::Adaptive]) {
            let mut check = || {
                observer.batch_execute("SELECT jit_provider.reset()")?;
                let mut client = session(&cluster, &format!("{}; {schema}", mode.statements()))?;
                ensure!(sql::rows(&mut client, &query)? == expected, "other rows");
                let is_compiled = stat(&mut observer, "tier_changes")? > 0;
                ensure!(is_compiled || mode == Mode::Adaptive, "no compiled code ran");
                // Or that code may be another expression's than the large one's.
                let mut fallbacks = support::fallbacks(&mut observer)?;
                fallbacks.retain(|reason| reason != "no_gain");
                ensure!(fallbacks.is_empty(), "it fell back: {fallbacks:?}");
                check_memory(&mut client, &mut oracle)
            };
            check().with_context(|| format!("{}, {mode:?}", extreme.name))?;
        }
    }
    cluster.stop()
}

#[test]
fn nesting_works_as_deep_as_the_stack_allows() -> Result<()> {
    let (mut cluster, mut observer) = start()?;
    observer.batch_execute(
        "CREATE TABLE t (a int NOT NULL); INSERT INTO t SELECT generate_series(1, 9); SET max_stack_depth = 1024;
         CREATE FUNCTION descend(n int) RETURNS bigint LANGUAGE plpgsql
             AS 'BEGIN RETURN (SELECT max(CASE WHEN a = 9 AND n <> 0 THEN descend(n - 1) + 1 END) FROM t); END'",
    )?;
    let depths = Vec::from_iter(1..5000);
    let deepest =
        depths.partition_point(|&depth| sql::rows(&mut observer, &extremes::nested(depth)).is_ok());
    let expected = sql::rows(&mut observer, &extremes::nested(deepest))?;
    for mode in FORCED_MODES.map(Mode::statements) {
        let mut client = session(&cluster, &format!("{mode}; SET max_stack_depth = 1024"))?;
        assert_eq!(
            compiled(&mut client, |client| Ok(sql::rows(client, &extremes::nested(deepest))?))?,
            expected
        );
        for too_deep in [extremes::nested(deepest + 1), "SELECT descend(-1)".into()] {
            let code = sql::outcome(&mut client, &too_deep)?.unwrap_err().code;
            assert!(
                [SqlState::STATEMENT_TOO_COMPLEX, SqlState::SYNTAX_ERROR].contains(&code),
                "{code:?}"
            );
        }
        check_memory(&mut client, &mut observer)?;
    }
    cluster.stop()
}

#[test]
fn a_recursion_gets_about_as_deep_as_without_jit() -> Result<()> {
    let (mut cluster, mut observer) = start()?;
    let terms = (2..60).map(|n| format!("x * {n} + a = -{n}")).join(" OR ");
    observer.batch_execute(&format!(
        "CREATE TABLE t AS SELECT g AS a, 1.0 AS x FROM generate_series(1, 9) g; CREATE SEQUENCE depth;
         CREATE FUNCTION descend() RETURNS int8 LANGUAGE plpgsql AS $$ BEGIN
             RETURN (SELECT max(CASE WHEN a < 9 OR {terms} THEN 0 ELSE nextval('depth') + descend() END) FROM t);
         END $$"
    ))?;
    let depth = |settings: &str| {
        let mut client = session(&cluster, &format!("{settings}; ALTER SEQUENCE depth RESTART"))?;
        let code = sql::outcome(&mut client, "SELECT descend()")?.unwrap_err().code;
        ensure!(code == SqlState::STATEMENT_TOO_COMPLEX, "{code:?}");
        anyhow::Ok(sql::value(&mut client, "SELECT currval('depth')")?.parse::<f64>()?)
    };
    let expected = depth("SET jit = off")?;
    for mode in FORCED_MODES.into_iter().chain([Mode::Eager]) {
        let reached = compiled(&mut observer, |_| depth(&mode.statements()))?;
        assert!(reached > 0.93 * expected, "{reached} levels of {expected} in {mode:?}");
    }
    assert!(support::fallbacks(&mut observer)?.contains(&"deep_stack".into()));
    cluster.stop()
}

#[test]
fn an_expression_past_the_size_limit_is_interpreted_and_counted() -> Result<()> {
    let (mut cluster, mut observer) = start()?;
    let arms = (0..9000).map(|n| format!("WHEN g + g < {n} THEN g")).join(" ");
    let query = format!(
        "SELECT count(*), sum(x) FROM (SELECT CASE {arms} END AS x FROM generate_series(1, 5) g OFFSET 0) t"
    );
    let mut client = session(&cluster, &Mode::EagerOptimized.statements())?;
    same_as_interpreter(&mut client, &query)?.unwrap();
    assert_eq!(support::fallbacks(&mut observer)?, ["too_large"]);
    cluster.stop()
}
