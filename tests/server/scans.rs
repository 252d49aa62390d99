//! Compiled scans and fused aggregation cannot be told from PostgreSQL's own, but by their speed.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postgres::Client;
use postgres::error::SqlState;
use testbed::Cluster;
use testbed::sql::{self, Outcome};

use crate::support::{Mode, PARALLEL, check_no_fallbacks, connect, counting, eventually};
use crate::support::{installation, stat};
use crate::support::{same_as_interpreter, taking_rows, test_in_modes};

/// Rows of three ages, with dead, updated, short and toasted ones among them.
const TABLE: &str = "
    SET jit = off;
    CREATE TABLE t (id int NOT NULL, gone int8, k int2, s text, n numeric, f float8, d date, b bool)
        WITH (fillfactor = 80, autovacuum_enabled = off);
    INSERT INTO t SELECT g, g, nullif(g % 11, 3), nullif(repeat(chr(97 + g % 3), g % 20), 'b'), round(g % 13 / 4.0, g % 3),
                         nullif(g % 17, 0) / 7.0, date '2020-01-01' + g % 400, g % 5 = 0
                    FROM generate_series(1, 6000) g;
    ALTER TABLE t DROP gone, ADD late int NOT NULL DEFAULT 7, ADD u uuid, ADD word name DEFAULT 'old';
    INSERT INTO t SELECT g, g % 11, CASE WHEN g % 50 = 0 THEN repeat(md5(g::text), 100 + g % 3 * 9000) END, 'NaN', -g, NULL, NULL,
                         g % 4, md5((g % 3)::text)::uuid, g % 2
                    FROM generate_series(6001, 7000) g;
    DELETE FROM t WHERE id % 7 = 0 OR id BETWEEN 2000 AND 2500;
    UPDATE t SET f = f + 1 WHERE id % 9 = 0;
    CREATE TABLE p (LIKE t) PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (3000);
    CREATE TABLE p2 (word name, u uuid, late int NOT NULL, b bool, d date, f float8, n numeric, s text, k int2, id int NOT NULL);
    ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (3000) TO (9000);
    INSERT INTO p TABLE t;
    ANALYZE;
    RESET jit";

pub fn start(mode: Mode) -> Result<(Cluster, Client)> {
    let builder = mode.cluster().poisoning_freed_memory();
    let cluster = builder.set("max_parallel_workers_per_gather", "0").start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(TABLE)?;
    Ok((cluster, client))
}

fn scanned<T>(client: &mut Client, action: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
    let (scans, result) = counting(client, "compiled_scans", action)?;
    ensure!(scans > 0, "no compiled scan ran");
    Ok(result)
}

pub fn same(client: &mut Client, query: &str) -> Result<Outcome> {
    scanned(client, |client| same_as_interpreter(client, query)).context(query.to_owned())
}

/// The rows, and the rows, loops and filtered rows that EXPLAIN shows.
pub fn same_with_counts(client: &mut Client, query: &str) -> Result<()> {
    same(client, query)?.unwrap();
    let explain = format!(
        "SELECT regexp_replace(line, 'Sort Method.*|Memory.*|Buffers.*', '') FROM pg_temp.explained({}) line
          WHERE line !~ 'Storage:'",
        sql::literal(query)
    );
    same(client, &explain)?.unwrap();
    Ok(())
}

pub fn same_on_path(client: &mut Client, path: &str, query: &str) -> Result<()> {
    taking_rows(client, path, |client| same_with_counts(client, query)).context(query.to_owned())
}

pub const EXPLAINED: &str = "CREATE FUNCTION pg_temp.explained(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
    BEGIN RETURN QUERY EXECUTE 'EXPLAIN (ANALYZE, COSTS off, TIMING off, SUMMARY off, BUFFERS off) ' || query; END $$";

test_in_modes!(queries_match {
    stitched: Mode::Baseline,
    unoptimized: Mode::Eager,
    optimized: Mode::EagerOptimized,
    switching_mid_page: Mode::SwitchAfter(37),
});

fn queries_match(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(EXPLAINED)?;
    let aggregates = "count(*), count(k), sum(id), avg(k), sum(id::int8), sum(n), avg(n * id), min(n), max(d), sum(f), stddev(f),
        variance(k), var_pop(n), bool_and(b), bool_or(b), sum(late) FILTER (WHERE b), max(left(s, 3))";
    for table in ["t", "p"] {
        for query in [
            "SELECT * FROM _ WHERE late = -1".into(),
            "SELECT * FROM _ WHERE id > 10 AND id < 6000".into(),
            "SELECT id, late, word, length(s), n * 2 FROM _ WHERE k = 4 AND s LIKE '%a%'".into(),
            "SELECT ctid, xmin, tableoid, id FROM _ WHERE late = 7 AND ctid::text < '(3'".into(),
            "SELECT id FROM _ x WHERE k = 1 AND x::text LIKE '%old%' AND id < (SELECT max(id) FROM t WHERE k = x.id % 50)".into(),
            "SELECT g, (SELECT sum(id) FROM _ WHERE k = g), (SELECT count(*) FROM (SELECT sum(f) FROM _ WHERE id < g * 999 GROUP BY k) x)
               FROM generate_series(1, 4) g".into(),
            format!("SELECT {aggregates} FROM _"),
            format!("SELECT {aggregates} FROM _ WHERE k < 0"),
            format!("SELECT k, b, {aggregates} FROM _ WHERE id < 6000 GROUP BY 1, 2"),
            "SELECT md5(s), count(*), sum(n) FROM _ GROUP BY s".into(),
            "SELECT n, u, word, count(*), sum(f) FROM _ GROUP BY 1, 2, 3".into(),
            "SELECT extract(month FROM d), id % 3, sum(n) FROM _ WHERE k > 1 GROUP BY 1, 2".into(),
            "SELECT DISTINCT n, word, id % 2 FROM _".into(),
            "SELECT g, ARRAY(SELECT DISTINCT k FROM _ WHERE k <> g) FROM generate_series(1, 4) g".into(),
            "SELECT count(DISTINCT k), string_agg(k::text, '') FROM _ WHERE b".into(),
        ] {
            same_with_counts(&mut client, &query.replace(" _", &format!(" {table}")))?;
        }
        for (path, query) in [
            ("filter", "SELECT * FROM _ WHERE late = -1".into()),
            ("return", "SELECT id + 1 FROM _ WHERE k = 4".into()),
            ("aggregate", format!("SELECT {aggregates} FROM _")),
            ("aggregate", format!("SELECT k, b, {aggregates} FROM _ GROUP BY 1, 2")),
            ("aggregate", "SELECT DISTINCT n, word, id % 2 FROM _".into()),
        ] {
            let query: String = query.replace(" _", &format!(" {table}"));
            taking_rows(&mut client, path, |client| same_with_counts(client, &query))
                .context(query)?;
        }
    }
    // The first branch ends on a row of a new group, which comes again after rows of others.
    let branches = "(SELECT id / 2999 FROM p1 UNION ALL SELECT id % 2 + 5 FROM p2 UNION ALL SELECT id / 2999 FROM p1) x(g)";
    same_with_counts(&mut client, &format!("SELECT g, count(*) FROM {branches} GROUP BY 1"))?;
    // The last group fills the node's hash table, and the row after it makes that grow.
    client.batch_execute(
        "CREATE TABLE few AS SELECT g / 300 % 7 AS seven, g % 230 AS more FROM generate_series(1, 5000) g;
         ANALYZE few",
    )?;
    for column in ["seven", "more"] {
        same(&mut client, &format!("SELECT DISTINCT {column} FROM few"))?.unwrap();
        same(&mut client, &format!("SELECT {column}, count(*) FROM few GROUP BY 1"))?.unwrap();
    }
    client.batch_execute("SET work_mem = 64; SET enable_sort = off")?;
    same_with_counts(&mut client, "SELECT id % 2000, sum(n), avg(f), count(*) FROM t GROUP BY 1")?;
    same_with_counts(&mut client, "SELECT DISTINCT id % 2000, word FROM t")?;
    client.batch_execute(&format!("RESET ALL; {PARALLEL}"))?;
    same(&mut client, "SELECT k, count(*), avg(n), sum(id) FROM p WHERE id % 5 > 0 AND id < 6000 GROUP BY 1 ORDER BY 1")?.unwrap();
    same(&mut client, "SELECT id, late FROM t WHERE k = 2 ORDER BY 1")?.unwrap();
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

test_in_modes!(statements_match {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching_mid_page: Mode::SwitchAfter(2),
});

fn statements_match(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(
        "CREATE SEQUENCE calls; CREATE ROLE reader; CREATE TABLE guarded AS TABLE t; GRANT SELECT ON guarded TO reader;
         ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY odd ON guarded USING (id % 2 = 1);
         CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM t WHERE id % 2 = 1;
         CREATE TEMP TABLE local AS TABLE t;
         CREATE FUNCTION counters() RETURNS int8 LANGUAGE plpgsql AS $$
         DECLARE before int8 := pg_stat_get_xact_tuples_returned('t'::regclass);
         BEGIN
             PERFORM FROM t WHERE k = 5 LIMIT 300; PERFORM sum(id) FROM t WHERE b; PERFORM FROM t WHERE id < 0;
             RETURN pg_stat_get_xact_tuples_returned('t'::regclass) - before;
         END $$",
    )?;
    for statements in [
        "DECLARE c SCROLL CURSOR FOR SELECT id, late FROM t WHERE k = 6; FETCH 30 c; FETCH BACKWARD 25 c; FETCH 40 c;
         FETCH LAST c; FETCH PRIOR c; FETCH NEXT c; FETCH NEXT c; FETCH ABSOLUTE 3 c",
        "DECLARE c CURSOR FOR SELECT id FROM t WHERE k = 6; FETCH 30 c; UPDATE t SET k = 0 WHERE CURRENT OF c RETURNING id;
         FETCH c; DELETE FROM t WHERE CURRENT OF c RETURNING id",
        "UPDATE t SET k = k + 1 WHERE k = 4 RETURNING id; DELETE FROM t WHERE k = 5 RETURNING id, late",
        "SELECT id FROM t WHERE k = 8 FOR UPDATE",
        "SELECT id FROM t WHERE 1000 / (40 - id) > 100 LIMIT 3",
        "SELECT setval('calls', 1); SELECT id, nextval('calls') FROM t WHERE k = 2 AND nextval('calls') % 2 = 0 LIMIT 9; SELECT currval('calls')",
        "SELECT setval('calls', 1); SELECT nextval('calls') % 3, sum(nextval('calls')) FROM t WHERE k = 2 GROUP BY 1",
        "SET LOCAL ROLE reader; SELECT sum(id) FROM guarded WHERE 1 / (id % 2) = 1",
        "SELECT sum(id) FROM barrier WHERE 1 / (id % 2) = 1",
        "SELECT sum(id) FROM local WHERE k = 1",
        "SELECT counters()",
    ] {
        same(&mut client, &format!("BEGIN; {statements}; ROLLBACK"))?.unwrap();
    }
    assert!(same(&mut client, "SELECT sum(100 / (id - 5000)) FROM t WHERE k > 0")?.is_err());
    client.batch_execute("SET jit_provider.compile_scans = off")?;
    assert!(
        same(&mut client, "SELECT sum(id) FROM t WHERE b")
            .is_err_and(|error| format!("{error:#}").contains("no compiled scan"))
    );
    cluster.stop()
}

test_in_modes!(a_stale_plan_fails_at_the_same_row {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching_mid_page: Mode::SwitchAfter(2),
});

/// Up to 17, an SQL function plans all its statements before it runs the first.
fn a_stale_plan_fails_at_the_same_row(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    for change in ["ALTER k TYPE text", "DROP k"] {
        for (query, reaches_column) in [
            ("SELECT k + 1 FROM t WHERE id > 6990", true),
            ("SELECT k + 1 FROM t WHERE id < 0", false),
            ("SELECT sum(k) FROM t WHERE nextval('calls') > 3000", true),
            ("SELECT sum(k) FROM t WHERE id < 0", false),
            ("SELECT max(id) FROM t WHERE id > 6990 GROUP BY k + 1", true),
            ("SELECT id FROM t JOIN (VALUES (1), (2)) v(k) USING (k) WHERE id > 6990", true),
        ] {
            let function = format!("ALTER TABLE t {change}; {query}; SELECT 1");
            client.batch_execute(&format!(
                "DROP SEQUENCE IF EXISTS calls; CREATE SEQUENCE calls; SET check_function_bodies = off;
                 CREATE OR REPLACE FUNCTION migrate() RETURNS int LANGUAGE sql AS {}",
                sql::literal(&function)
            ))?;
            let mut outcomes = Vec::new();
            for jit in [false, true] {
                client.batch_execute(&format!(
                    "SELECT setval('calls', 1); BEGIN; SET LOCAL jit = {jit}"
                ))?;
                let outcome = sql::outcome(&mut client, "SELECT migrate()")?;
                outcomes.push((
                    outcome,
                    sql::value(&mut client, "ROLLBACK; SELECT last_value FROM calls")?,
                ));
            }
            assert_eq!(outcomes[0], outcomes[1], "{function}");
            if installation().release.major < 18 {
                assert_eq!(outcomes[0].0.is_err(), reaches_column, "{function}");
            }
        }
    }
    assert!(stat(&mut client, "compiled_scans")? > 0 || installation().release.major >= 18);
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

test_in_modes!(no_projection_is_evaluated_twice {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching_mid_page: Mode::SwitchAfter(5),
});

fn no_projection_is_evaluated_twice(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute("CREATE SEQUENCE calls; SET enable_sort = off")?;
    for (path, query) in [
        ("return", "SELECT nextval('calls'), n * 2 FROM t WHERE k = 5"),
        (
            "aggregate",
            "SELECT nextval('calls') / 9, n * 2, count(*) FROM t WHERE k > 5 GROUP BY 1, 2",
        ),
        // Some of these keys are toasted, and those rows go to the Agg node.
        ("aggregate", "SELECT count(*) FROM p GROUP BY s, nextval('calls') / 900"),
    ] {
        let query = format!("SELECT setval('calls', 1); {query}; SELECT currval('calls')");
        taking_rows(&mut client, path, |client| same(client, &query))?.unwrap();
    }
    cluster.stop()
}

#[test]
fn concurrent_transactions_see_and_conflict_as_usual() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::EagerOptimized)?;
    let mut other = cluster.connect()?;
    let total = "SELECT count(*), sum(id), sum(k) FROM t WHERE k < 5";

    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
    let before = same(&mut client, total)?;
    other
        .batch_execute("UPDATE t SET k = k + 1 WHERE id % 2 = 0; DELETE FROM t WHERE id % 5 = 0")?;
    other.batch_execute("BEGIN; INSERT INTO t (id, k) VALUES (-1, 1)")?;
    assert_eq!(same(&mut client, total)?, before);
    client.batch_execute("COMMIT")?;
    assert_ne!(same(&mut client, total)?, before);
    other.batch_execute("ROLLBACK")?;

    // Each reads what the other then writes.
    for (session, own, theirs) in [(&mut client, 1, 2), (&mut other, 2, 1)] {
        session.batch_execute("BEGIN ISOLATION LEVEL SERIALIZABLE")?;
        scanned(session, |session| {
            sql::value(session, &format!("SELECT count(*) FROM t WHERE id = -{theirs}"))
        })?;
        session.batch_execute(&format!("INSERT INTO t (id) VALUES (-{own})"))?;
    }
    client.batch_execute("COMMIT")?;
    assert_eq!(
        sql::outcome(&mut other, "COMMIT")?.unwrap_err().code,
        SqlState::T_R_SERIALIZATION_FAILURE
    );

    // EvalPlanQual: of two rows that change under the waiting update, one still qualifies.
    other.batch_execute(
        "BEGIN; UPDATE t SET late = CASE id WHEN 101 THEN 0 ELSE 8 END WHERE id IN (101, 103)",
    )?;
    let update = "UPDATE t SET late = late * 2 WHERE id IN (101, 103) AND late > 5 RETURNING late";
    let waiting =
        thread::spawn(move || scanned(&mut client, |client| Ok(sql::rows(client, update)?)));
    eventually("the update waits", || {
        Ok(sql::value(&mut other, "SELECT count(*) FROM pg_locks WHERE NOT granted")? == "1")
    })?;
    other.batch_execute("COMMIT")?;
    assert_eq!(waiting.join().unwrap()?, [[Some("16".to_owned())]]);
    cluster.stop()
}

#[test]
fn a_scan_that_never_returns_switches_wraps_around_and_can_be_cancelled() -> Result<()> {
    let mut cluster = Mode::Adaptive
        .cluster()
        .set("shared_buffers", "4MB")
        .set("max_parallel_workers_per_gather", "0")
        .start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute("SET jit = off; CREATE TABLE big AS SELECT g AS a FROM generate_series(1, 400000) g; RESET jit")?;
    // The pauses give the compiler time however busy the machine is.
    assert!(
        same(
            &mut client,
            "SELECT * FROM big WHERE CASE WHEN a % 40000 = 0 THEN pg_sleep(0.4) IS NULL END"
        )?
        .unwrap()
        .is_empty()
    );

    client.batch_execute("SET jit_provider.mode = eager")?;
    sql::rows(&mut client, "SELECT a FROM big WHERE a = 200000 LIMIT 1")?;
    let joined = "SELECT (array_agg(a))[1] > 1, count(*), sum(a) FROM big WHERE a > 0";
    let row = scanned(&mut client, |client| Ok(sql::rows(client, joined)?))?.concat();
    assert_eq!(row.into_iter().flatten().collect::<Vec<_>>(), ["t", "400000", "80000200000"]);

    let endless = "SET LOCAL statement_timeout = 500; SELECT sum((SELECT sum(a) FROM big WHERE a <> g)) FROM generate_series(1, 100000) g";
    assert_eq!(
        scanned(&mut client, |client| sql::outcome(client, endless))?.unwrap_err().code,
        SqlState::QUERY_CANCELED
    );
    cluster.stop()
}

#[test]
fn a_hot_standby_scans_what_it_has_replayed() -> Result<()> {
    let (mut original, _) = start(Mode::EagerOptimized)?;
    original.stop()?;
    let copy = || Mode::EagerOptimized.cluster().copy_of(&original.data_dir());
    let mut primary = copy().start()?;
    std::fs::write(original.data_dir().join("standby.signal"), "")?;
    let upstream = format!("host={} user=postgres", primary.socket_dir().display());
    let mut standby = copy().set("primary_conninfo", &upstream).start()?;
    primary.connect()?.batch_execute("DELETE FROM t WHERE id > 1000")?;
    let mut client = standby.connect()?;
    assert_eq!(sql::value(&mut client, "SELECT pg_is_in_recovery()")?, "t");
    eventually("the deletion is replayed", || {
        thread::sleep(Duration::from_millis(20));
        Ok(sql::value(&mut client, "SELECT max(id) FROM t")? == "1000")
    })?;
    same(&mut client, "SELECT k, count(*), sum(n) FROM t WHERE id > 5 GROUP BY 1")?.unwrap();
    standby.stop()?;
    primary.stop()
}
