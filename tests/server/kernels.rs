//! Lists, patterns and group caches: when they are rebuilt, what they read, and what they keep.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use postgres::Client;
use postgres::error::SqlState;
use testbed::sql;

use crate::support::{Mode, check_no_fallbacks, connect, has_icu, memory_kb, same_as_interpreter};
use crate::support::{compiled, start_with_table, taking_rows, test_in_modes};

/// The bytes in our memory contexts, as a query sees them once it has run `query` to its end.
fn bytes_held_after(client: &mut Client, query: &str) -> Result<i64> {
    let held = "SELECT sum(used_bytes) FROM pg_backend_memory_contexts WHERE name = 'jit_provider'";
    let both = format!(
        "SELECT ({held} AND x.n >= 0) FROM (SELECT count(*) AS n FROM ({query} OFFSET 0) q) x"
    );
    Ok(compiled(client, |client| sql::value(client, &both)).context(both)?.parse()?)
}

test_in_modes!(an_array_that_changes_is_never_taken_for_the_last {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
});

fn an_array_that_changes_is_never_taken_for_the_last(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start_with_table(mode.cluster())?;
    client.batch_execute("CREATE INDEX ON t (b); SET max_parallel_workers_per_gather = 0")?;
    // Each of these arrays has the size of the one before, and is likely to have its address.
    let array = "ARRAY(SELECT n * 7 + g FROM generate_series(1, 300) n)";
    for test in [format!("a = ANY ({array})"), format!("a::text <> ALL ({array}::text[])")] {
        for subquery in [
            format!("SELECT sum(a) FROM t WHERE {test}"),
            format!("SELECT sum(a) FILTER (WHERE {test}) FROM t"),
            format!("SELECT sum(a) FROM t WHERE b = g AND {test}"),
            format!(
                "SELECT sum(a) FROM (SELECT a FROM t GROUP BY a HAVING max(b) < 9 AND {test} OR min(b) < 0) x"
            ),
            format!(
                "SELECT sum(a) FROM t JOIN generate_series(0, 3) j ON b = j AND ({test} OR a = j)"
            ),
        ] {
            let query = format!("SELECT ({subquery}) FROM generate_series(1, 4) g");
            same_as_interpreter(&mut client, &query)?.unwrap();
        }
    }
    for query in [
        "SELECT count(*) FROM t WHERE a % 9 = ANY (ARRAY[b, b + 1, NULL])",
        "SELECT count(*) FROM t WHERE b = ANY ((SELECT ARRAY[a % 5, 3])::int[])",
        "SELECT count(*) FROM t WHERE b = ANY (SELECT 1 WHERE a % 2 = ANY (ARRAY[a % 3]))",
        "SELECT sum(s) FROM (VALUES (ARRAY[1, 2]), (ARRAY[3, 4])) v(list),
                LATERAL (SELECT sum(a) AS s FROM t WHERE a = ANY (list)) l",
    ] {
        same_as_interpreter(&mut client, query)?.unwrap();
    }
    let tabulated = "SELECT FROM t WHERE a = ANY (ARRAY(SELECT generate_series(1, 900000, 99)))";
    assert!(bytes_held_after(&mut client, tabulated)? > 100_000, "it has no table");
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

#[test]
fn a_nondeterministic_collation_is_noticed_without_the_catalog() -> Result<()> {
    if !has_icu() {
        return Ok(());
    }
    let (mut cluster, mut client) = start_with_table(Mode::Baseline.cluster())?;
    let arms = (1..9).map(|n| format!("WHEN 'K{n}' THEN {n}")).join(" ");
    for deterministic in [true, false] {
        for test in [
            "_ = 'K1'".into(),
            "_ IN ('K1', 'k2')".into(),
            format!("CASE _ {arms} END > 2"),
            "_ LIKE 'K%'".into(),
            "CASE WHEN _ ~ 'K' THEN true END".into(),
        ] {
            let test: String = test.replace('_', "(('k' || b) COLLATE fleeting)");
            let statements = format!(
                "CREATE COLLATION fleeting (provider = icu, locale = 'und-u-ks-level2', deterministic = {deterministic});
                 DECLARE c CURSOR FOR SELECT count(*) FROM t WHERE {test};
                 SELECT min(b::text COLLATE fleeting) FROM t; DROP COLLATION fleeting; FETCH c"
            );
            let outcome = same_as_interpreter(&mut client, &statements)?;
            assert!(outcome.is_ok() || !deterministic, "{outcome:?}");
        }
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

#[test]
fn partitions_share_their_kernels_within_a_budget() -> Result<()> {
    let builder = Mode::Baseline.cluster().set("max_parallel_workers_per_gather", "0");
    let mut cluster = builder.start()?;
    let mut client = connect(&cluster)?;
    let partitions =
        (0..40).map(|n| format!("CREATE TABLE p{n} PARTITION OF p FOR VALUES IN ({n});"));
    client.batch_execute(&format!(
        "CREATE TABLE p (part int, k int, s text) PARTITION BY LIST (part); {}
         INSERT INTO p SELECT g % 40, g, md5(g::text) FROM generate_series(1, 160000) g",
        partitions.format(" ")
    ))?;
    let numbers = |first: usize| (first..first + 1000).map(|n| n * 999);
    for test in [
        format!("k IN ({})", numbers(0).join(", ")),
        format!(
            "CASE k {} END",
            numbers(0).take(100).map(|n| format!("WHEN {n} THEN true")).join(" ")
        ),
        "s ~ 'a[0-9]{4}(b|cd)+$'".into(),
    ] {
        let [one, all] = ["p0", "p"].map(|table| format!("SELECT FROM {table} WHERE {test}"));
        let (one, all) =
            (bytes_held_after(&mut client, &one)?, bytes_held_after(&mut client, &all)?);
        assert!(
            one > 700 && all == one,
            "{one} bytes for one partition, {all} for all: {test:.20}"
        );
    }

    client.batch_execute("SET work_mem = 64; SET hash_mem_multiplier = 2")?;
    let lists = (0..20).map(|first| format!("k IN ({})", numbers(first).join(", "))).join(" OR ");
    let query = format!("SELECT k FROM p0 WHERE {lists}");
    same_as_interpreter(&mut client, &query)?.unwrap();
    let held = bytes_held_after(&mut client, &query)?;
    assert!((64 << 10..160 << 10).contains(&held), "{held} bytes");
    let left = "SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'jit_provider'";
    assert_eq!(sql::with_jit(&mut client, false, |client| sql::value(client, left))?, "0");
    cluster.stop()
}

#[test]
fn an_idle_backend_has_given_its_group_caches_back() -> Result<()> {
    const ALLOWED_GROWTH_KB: i64 = 8 << 10;

    let builder = Mode::Baseline.cluster().set("max_parallel_workers_per_gather", "0");
    let mut cluster = builder.set("work_mem", "64MB").start()?;
    let mut observer = connect(&cluster)?;
    observer.batch_execute(
        "CREATE TABLE t AS SELECT g AS id, repeat(md5((g % 20000)::text), 3) AS s FROM generate_series(1, 100000) g; ANALYZE t",
    )?;
    let branch =
        |n| format!("SELECT count(*) FROM (SELECT s, count(*) FROM t WHERE id > {n} GROUP BY s) x");
    let mut client = cluster.connect()?;
    let before = memory_kb(&mut client, "RssAnon")?;
    for _ in 0..2 {
        let query = (0..30).map(branch).join(" UNION ALL ");
        taking_rows(&mut observer, "aggregate", |_| Ok(client.batch_execute(&query)?))?;
        let growth = memory_kb(&mut client, "RssAnon")? - before;
        ensure!(growth < ALLOWED_GROWTH_KB, "memory grew by {growth} kB");
    }
    cluster.stop()
}

/// Only PostgreSQL's engine can be cancelled in mid-match. The last row's match takes seconds.
#[test]
fn a_match_that_takes_long_is_postgresqls() -> Result<()> {
    let mut cluster = Mode::Baseline.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "CREATE SEQUENCE finished; CREATE TABLE t AS SELECT 'x' AS s FROM generate_series(1, 40000);
         INSERT INTO t SELECT string_agg(translate(md5(g::text), '0123456789abcdef', 'aaaaaaaaaaaaaaac'), '')
           FROM generate_series(1, 1990) g",
    )?;
    let query = "SET LOCAL statement_timeout = 300;
        SELECT count(*) FROM t WHERE CASE WHEN s || '' ~ '^x|a([ac]{250}){12}[bd]' THEN true ELSE setval('finished', 2) > 0 END";
    let error = compiled(&mut client, |client| sql::outcome(client, query))?.unwrap_err();
    assert_eq!(error.code, SqlState::QUERY_CANCELED);
    assert_eq!(sql::value(&mut client, "SELECT last_value FROM finished")?, "1");
    cluster.stop()
}
