//! Aggregation at any cardinality gives PostgreSQL's groups, in its order.

use anyhow::{Context, Result};
use postgres::Client;
use testbed::{Cluster, sql};

use crate::scans::{self, EXPLAINED, same, same_on_path, same_with_counts};
use crate::support::{
    Mode, PARALLEL, check_no_fallbacks, counting_rows, rows_by_path, taking_rows, test_in_modes,
};

fn start(mode: Mode) -> Result<(Cluster, Client)> {
    let (cluster, mut client) = scans::start(mode)?;
    client.batch_execute(EXPLAINED)?;
    client.batch_execute(
        "SET jit = off; CREATE TYPE mood AS ENUM ('low', 'fine', 'high');
         CREATE TABLE many AS SELECT g AS id, hashint4(g) % 9000 AS k, md5((g % 12000)::text) AS s,
             (hashint4(g) % 100000 * 10.0 ^ (g % 7 - 4))::numeric(20, 3) AS n, (g % 50)::numeric(6, 2) AS whole,
             timestamptz '2024-01-01' + g * interval '17 min' AS at, (enum_range(NULL::mood))[g % 4] AS m, g % 99 * interval '1 month -1 day 1 s' AS span,
             nullif(g % 300, 7) AS who, g / 7.0::float8 AS f FROM generate_series(1, 30000) g;
         CREATE TABLE parent (id int PRIMARY KEY, k int, x int); CREATE TABLE child () INHERITS (parent);
         INSERT INTO child SELECT g % 20, g, g FROM generate_series(1, 2000) g;
         ANALYZE many, parent, child; CREATE SEQUENCE calls; RESET jit",
    )?;
    Ok((cluster, client))
}

test_in_modes!(hashed_groups_match {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(777),
});

/// EXPLAIN's "Batches" would differ too if a spill began at another group.
fn hashed_groups_match(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    for work_mem in ["64MB", "1MB", "200kB"] {
        client.batch_execute(&format!("SET enable_sort = off; SET work_mem = '{work_mem}'"))?;
        for query in [
            "SELECT k + 0, count(*), sum(n), avg(whole), max(n) FROM many GROUP BY 1",
            "SELECT s, m, sum(f), stddev(n), var_pop(id::int8), min(s) FROM many GROUP BY 1, 2",
            "SELECT n, f > 99, ARRAY[who] FROM many WHERE id % 3 > 0 GROUP BY 1, 2, 3",
            "SELECT greatest(id, 12000), sum(n), avg(n * whole) FROM many GROUP BY 1",
            "SELECT count(*), sum(total) FROM (SELECT sum(n) AS total FROM many GROUP BY k HAVING avg(whole) > 20) x",
            "SELECT t.k, count(*), sum(t.n) FROM many JOIN t ON t.id % 5000 = many.k WHERE many.id < 3000 GROUP BY 1",
            "SELECT n, u, word, md5(s), sum(n), avg(n) FROM t GROUP BY n, u, word, s",
            "SELECT k, sum(span), avg(span), max(m), min(s COLLATE \"C\") FROM many GROUP BY 1",
        ] {
            same_on_path(&mut client, "aggregate", query)?;
        }
        let each =
            "SELECT id / 2, sum(n * 2), array_agg(who) FROM many GROUP BY 1 HAVING sum(k) > 0";
        same_on_path(&mut client, "groups", each)?;
        if work_mem != "64MB" {
            same_on_path(
                &mut client,
                "spill",
                "SELECT s, sum(n * whole), count(*) FROM many GROUP BY 1",
            )?;
        }
    }
    // Near its limit, a node with several sets is given all rows.
    let cube = "SELECT who, m, count(*), sum(n) FROM many GROUP BY CUBE (1, 2)";
    same_with_counts(&mut client, cube)?;
    sql::set(&mut client, "work_mem", "64MB")?;
    same_on_path(&mut client, "aggregate", cube)?;
    for operation in ["EXCEPT", "INTERSECT ALL", "EXCEPT ALL"] {
        let query = format!(
            "SELECT who, m FROM many WHERE k > 8000 {operation} SELECT k % 400, m FROM many WHERE id < 9000"
        );
        same_on_path(&mut client, "duplicate", &query)?;
    }
    client.batch_execute(&format!("RESET ALL; {PARALLEL}; SET enable_sort = off"))?;
    let totals = "SELECT count(*), sum(a), sum(b) FROM (SELECT sum(n) AS a, avg(whole) AS b FROM many GROUP BY who, m) x";
    taking_rows(&mut client, "aggregate", |client| same(client, totals))?.unwrap();
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

test_in_modes!(sorted_groups_match {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(777),
});

fn sorted_groups_match(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(
        "SET enable_hashagg = off;
         CREATE TABLE halves (id int, k int) PARTITION BY RANGE (id);
         CREATE TABLE low_half PARTITION OF halves FOR VALUES FROM (0) TO (3000);
         CREATE TABLE high_half PARTITION OF halves DEFAULT;
         INSERT INTO halves SELECT g, g % 40 FROM generate_series(1, 6000) g",
    )?;
    for work_mem in ["64MB", "200kB"] {
        sql::set(&mut client, "work_mem", work_mem)?;
        for query in [
            "SELECT date_trunc('month', at), count(*), sum(n), avg(whole), max(n), min(s) FROM many GROUP BY 1",
            "SELECT extract(hour FROM at), m, stddev(n), sum(100 / (who + 1)) FILTER (WHERE k > 0) FROM many GROUP BY 1, 2",
            "SELECT floor(k / 2.5) * 1.5, count(*) FROM halves GROUP BY 1",
            "SELECT k / 3, sum(id) FROM many GROUP BY 1 LIMIT 40",
            "SELECT who, sum(100 / (who - 200)) FROM many GROUP BY 1 LIMIT 3",
            "SELECT who, count(*) FILTER (WHERE m IN ('low', 'high')), sum(n * whole) FROM many GROUP BY 1",
            "SELECT m, count(DISTINCT who), count(DISTINCT s), sum(n) FROM many GROUP BY 1",
            "SELECT md5(s), count(*), sum(id) FROM t GROUP BY s",
            "SELECT g, (SELECT max(c) FROM (SELECT sum(id) AS c FROM many WHERE id > g * 999 GROUP BY who) x) FROM generate_series(1, 3) g",
        ] {
            same_on_path(&mut client, "aggregate_below_sort", query)?;
        }
    }
    // Groups of one row, which earn no room, do not keep the later ones out.
    client.batch_execute("RESET work_mem")?;
    let query = "SELECT least(id, 3000), sum(k) FROM many GROUP BY 1";
    let (rows, outcome) =
        counting_rows(&mut client, "aggregate_below_sort", |client| same(client, query))?;
    outcome.unwrap();
    assert!(rows > 26_000);
    sql::set(&mut client, "work_mem", "200kB")?;

    // Each of these would show if rows were aggregated before the sort.
    let before = rows_by_path(&mut client, "aggregate_below_sort")?;
    for query in [
        "SELECT m, sum(f) FROM many GROUP BY 1",
        "SELECT n, count(*) FROM t GROUP BY 1",
        "SELECT \"numeric\"(round(k, id % 3), 3), count(*) FROM many GROUP BY 1",
        "SELECT array_agg(DISTINCT \"numeric\"(round(k, id % 3), 3)) FROM many",
        "SELECT n, count(*) FROM (SELECT k * 1.0 FROM low_half UNION ALL SELECT k * 1.00 FROM high_half) x(n) GROUP BY 1",
        "SELECT k, max(n), string_agg(id::text, '') FROM t GROUP BY 1",
        "SELECT id, sum(k), x FROM parent GROUP BY id",
        "SELECT m, max((date '2020-01-01' + who)::text COLLATE \"C\") FROM many GROUP BY 1",
        "SELECT count(*) FROM (SELECT k FROM many ORDER BY k, ROW(id)) x GROUP BY k",
        "SELECT setval('calls', 1); SELECT m, sum(nextval('calls')) FROM many GROUP BY 1",
        "BEGIN; CREATE FUNCTION gone(int) RETURNS int LANGUAGE internal IMMUTABLE STRICT AS 'int4abs';
         DECLARE c CURSOR FOR SELECT gone(who), sum(gone(id)) FROM many GROUP BY who;
         DROP FUNCTION gone; FETCH ALL c; ROLLBACK",
        "SELECT m, who / 50, sum(n) FROM many GROUP BY ROLLUP (1, 2)",
    ] {
        taking_rows(&mut client, "aggregate", |client| same(client, query))
            .context(query)?
            .unwrap();
    }
    assert_eq!(rows_by_path(&mut client, "aggregate_below_sort")?, before);
    for query in [
        "SELECT count(DISTINCT who + 0), array_agg(DISTINCT m), count(DISTINCT s || '') FROM many",
        "SELECT m, count(DISTINCT who), count(DISTINCT at::date), sum(f) FROM many GROUP BY 1",
    ] {
        same_on_path(&mut client, "repeated", query)?;
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

/// In adaptive mode the large partitions get code, and the small ones between them do not.
#[test]
fn interpreted_partitions_can_come_between_compiled_ones() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive)?;
    client.batch_execute(
        "CREATE TABLE parts (part int, k int, n numeric) PARTITION BY LIST (part);
         CREATE TABLE first PARTITION OF parts FOR VALUES IN (1);
         CREATE TABLE small PARTITION OF parts FOR VALUES IN (2);
         CREATE TABLE last PARTITION OF parts FOR VALUES IN (3);
         INSERT INTO parts SELECT 1, g % 3, CASE WHEN g > 100000 THEN 9999 END FROM generate_series(1, 100100) g;
         INSERT INTO parts SELECT 2, g % 3, 9999 FROM generate_series(1, 50) g;
         INSERT INTO parts SELECT 3, g % 3, CASE WHEN g > 100000 THEN 9999 END FROM generate_series(1, 112000) g;
         ANALYZE parts; SET enable_hashagg = off",
    )?;
    for mode in [Mode::SwitchAfter(1000), Mode::Adaptive] {
        client.batch_execute(&mode.statements())?;
        same_on_path(&mut client, "aggregate", "SELECT sum(n), avg(n) FROM parts")?;
        let rescanned = "SELECT x.* FROM (VALUES (1), (1), (2), (3), (2)) v(p),
            LATERAL (SELECT k, count(*), max(k::text) FROM parts WHERE part = p GROUP BY k) x";
        same(&mut client, rescanned)?.unwrap();
        same_on_path(&mut client, "aggregate_below_sort", &rescanned.replace("k::text", "k"))?;
    }
    cluster.stop()
}

#[test]
fn a_users_functions_are_called_as_often_and_before_the_same_error() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    client.batch_execute(
        "CREATE FUNCTION code_in(cstring) RETURNS code LANGUAGE internal STRICT IMMUTABLE AS 'int4in';
         CREATE FUNCTION code_out(code) RETURNS cstring LANGUAGE internal STRICT IMMUTABLE AS 'int4out';
         CREATE TYPE code (INPUT = code_in, OUTPUT = code_out, LIKE = int); CREATE CAST (code AS int) WITHOUT FUNCTION;
         CREATE FUNCTION equal(code, code) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1::int = $2::int AND nextval(''calls'') > 0; END';
         CREATE FUNCTION hashed(code) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1::int; END';
         CREATE OPERATOR = (FUNCTION = equal, LEFTARG = code, RIGHTARG = code, HASHES);
         CREATE OPERATOR CLASS code_ops DEFAULT FOR TYPE code USING hash AS OPERATOR 1 = (code, code), FUNCTION 1 hashed(code);
         CREATE TABLE coded AS SELECT (g % 3)::text::code AS c FROM generate_series(1, 500) g;
         CREATE FUNCTION shown(k int) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN nextval('calls'); END $$",
    )?;
    for (settings, query) in [
        ("enable_sort", "SELECT count(*) FROM coded GROUP BY c"),
        ("enable_sort", "SELECT count(*) FROM coded GROUP BY ARRAY[c]"),
        ("enable_hashagg", "SELECT shown(who), sum(1 / (who - 20)) FROM many GROUP BY who"),
    ] {
        client.batch_execute(&format!("RESET ALL; SET {settings} = off"))?;
        let mut calls = |jit| {
            sql::with_jit(&mut client, jit, |client| {
                client.batch_execute("SELECT setval('calls', 1)")?;
                Ok((sql::outcome(client, query)?, sql::value(client, "SELECT currval('calls')")?))
            })
        };
        let expected = calls(false)?;
        assert_ne!(expected.1, "1", "{query}");
        assert_eq!(calls(true)?, expected, "{query}");
    }
    cluster.stop()
}
