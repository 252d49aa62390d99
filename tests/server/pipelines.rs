//! Pipelines over bitmap scans and over nodes of any kind, and those of several nodes.

use anyhow::{Context, Result};
use postgres::Client;
use testbed::sql;

use crate::scans::{EXPLAINED, same, same_with_counts, start};
use crate::support::{Mode, PARALLEL, check_no_fallbacks, taking_rows, test_in_modes};

fn same_on_path(client: &mut Client, path: &str, query: &str) -> Result<()> {
    taking_rows(client, path, |client| same_with_counts(client, query)).context(query.to_owned())
}

test_in_modes!(bitmap_scans_match {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching_mid_page: Mode::SwitchAfter(7),
});

fn bitmap_scans_match(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(EXPLAINED)?;
    // So many pages that a bitmap of 64 kB turns lossy.
    client.batch_execute(
        "CREATE TABLE sparse WITH (fillfactor = 10) AS SELECT g AS id, g % 11 AS k, ARRAY[g % 5, g % 7] AS tags
           FROM generate_series(1, 30000) g;
         CREATE INDEX ON sparse (k); CREATE INDEX ON sparse USING gin (tags); CREATE INDEX ON sparse USING brin (id);
         CREATE INDEX ON t (k); CREATE INDEX ON t (d); CREATE INDEX ON p (k); ANALYZE;
         CREATE FUNCTION fetched() RETURNS int8 LANGUAGE plpgsql AS $$
         DECLARE before int8 := pg_stat_get_xact_tuples_fetched('t'::regclass);
         BEGIN
             PERFORM FROM t WHERE k = 5 AND id % 3 = 0 LIMIT 100; PERFORM sum(id) FROM t WHERE k = 2;
             RETURN pg_stat_get_xact_tuples_fetched('t'::regclass) - before;
         END $$;
         SET enable_seqscan = off; SET enable_indexscan = off",
    )?;
    for work_mem in ["4MB", "64kB"] {
        client.batch_execute(&format!("SET work_mem = '{work_mem}'"))?;
        for query in [
            "SELECT count(*), sum(id), sum(late) FROM t WHERE k = 4",
            "SELECT id, n * 2 FROM t WHERE (k = 4 OR d < '2020-02-01') AND id % 3 = 0",
            "SELECT b, avg(f) FROM p WHERE k < 5 GROUP BY 1",
            "SELECT sum(id) FROM sparse WHERE k < 4",
            "SELECT id FROM sparse WHERE tags @> '{3}' AND id % 50 = 3",
            "SELECT k, count(*) FROM sparse WHERE id BETWEEN 777 AND 9999 GROUP BY 1",
            "SELECT g, (SELECT sum(id) FROM sparse WHERE k = g AND id % 2 = 0) FROM generate_series(9, 12) g",
            "SELECT g, (SELECT id FROM t WHERE k = g AND id > 6500 LIMIT 1) FROM generate_series(1, 12) g",
        ] {
            same_on_path(&mut client, "bitmap_pages", query)?;
        }
    }
    let lossy = "SELECT count(*) FROM pg_temp.explained('SELECT sum(id) FROM sparse WHERE k < 4') line WHERE line ~ 'lossy'";
    assert_eq!(sql::value(&mut client, lossy)?, "1");
    for statements in [
        "SELECT fetched()",
        "UPDATE t SET late = late + 1 WHERE k = 4 AND id % 2 = 0 RETURNING id, late",
        "DECLARE c CURSOR FOR SELECT id FROM t WHERE k = 6 AND id % 2 = 0; FETCH 30 c; DELETE FROM t WHERE CURRENT OF c RETURNING id",
        &format!("{PARALLEL}; SELECT sum(id) FROM sparse WHERE k < 4 AND id % 3 = 0"),
    ] {
        let statements = format!("BEGIN; {statements}; ROLLBACK");
        taking_rows(&mut client, "bitmap_pages", |client| same(client, &statements))?.unwrap();
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

test_in_modes!(pulled_rows_match {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(7),
});

fn pulled_rows_match(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(EXPLAINED)?;
    client.batch_execute(&format!(
        "CREATE INDEX ON t (id); CREATE INDEX ON t (k, d); CREATE SEQUENCE calls; ANALYZE;
         CREATE EXTENSION postgres_fdw;
         CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host {}, dbname 'postgres');
         CREATE USER MAPPING FOR postgres SERVER itself;
         CREATE FOREIGN TABLE far (id int, k int2) SERVER itself OPTIONS (table_name 't');
         SET enable_seqscan = off; SET enable_bitmapscan = off",
        sql::literal(&cluster.socket_dir().to_string_lossy())
    ))?;
    for query in [
        "SELECT count(*), sum(n), sum(late) FROM t WHERE id BETWEEN 500 AND 6500 AND f > 0.5",
        "SELECT id, word FROM t WHERE id > 500 AND s LIKE 'aa%' ORDER BY id DESC",
        "SELECT max(d), count(d) FROM t WHERE k > 3",
        "SELECT g % 7, sum(g * 2) FROM generate_series(1, 5000) g WHERE g % 3 = 0 GROUP BY 1",
        "WITH c AS MATERIALIZED (SELECT id, k, n FROM t) SELECT sum(n), (SELECT count(*) FROM c WHERE k = 2) FROM c WHERE id % 2 = 0",
        "SELECT sum(id) FROM far WHERE k::text LIKE '1%' AND random() < 2",
        "SELECT string_agg(id::text, ',') FROM (SELECT id FROM t ORDER BY f, id OFFSET 0) x WHERE id % 50 = 1",
        "SELECT sum(total) FROM (SELECT id % 999 AS g, sum(n) AS total FROM t GROUP BY 1 OFFSET 0) x WHERE g > 7",
        "SELECT id FROM (SELECT id, rank() OVER (ORDER BY d) AS r FROM t) x WHERE r % 9 = 1",
        "SELECT sum(a.id + b.k) FROM t a JOIN t b ON a.id = b.id + 1",
        "SELECT g, (SELECT sum(k) FROM t WHERE id > g * 999 AND b) FROM generate_series(1, 8) g",
        "SELECT count(*) FROM (SELECT generate_series(1, k) AS g FROM t) x WHERE g % 2 = 0",
    ] {
        same_on_path(&mut client, "pull", query)?;
    }
    for statements in [
        "DECLARE c SCROLL CURSOR FOR SELECT id FROM t WHERE id > 9 AND k::text = '6' ORDER BY id;
         FETCH 30 c; FETCH BACKWARD 25 c; FETCH LAST c; FETCH NEXT c; FETCH PRIOR c",
        "SELECT setval('calls', 1); SELECT g FROM generate_series(1, 900) g WHERE nextval('calls') % 20 = 0 LIMIT 9; SELECT currval('calls')",
        "SET LOCAL enable_hashjoin = off; SET LOCAL enable_nestloop = off;
         SELECT a.id, b.id FROM t a JOIN t b USING (k) WHERE a.id % 900 = 1 AND b.id % 50 = 2",
    ] {
        let statements = format!("BEGIN; {statements}; ROLLBACK");
        taking_rows(&mut client, "pull", |client| same(client, &statements))?.unwrap();
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

test_in_modes!(one_loop_stands_in_for_several_nodes {
    stitched: Mode::Baseline,
    switching_mid_page: Mode::SwitchAfter(7),
});

fn one_loop_stands_in_for_several_nodes(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(EXPLAINED)?;
    client.batch_execute("CREATE SEQUENCE calls")?;
    let inner = "SELECT id, k, nextval('calls') AS call FROM t WHERE id > 3000 AND b";
    let outer = format!("SELECT call + k AS total FROM ({inner}) x WHERE call % 5 = 0");
    for (path, query) in
        [("return", outer.clone()), ("aggregate", format!("SELECT sum(total) FROM ({outer}) y"))]
    {
        let query = format!("SELECT setval('calls', 1); {query}; SELECT currval('calls')");
        taking_rows(&mut client, path, |client| same(client, &query))?.unwrap();
    }
    let view = "CREATE VIEW barrier WITH (security_barrier) AS SELECT id, k + 1 AS k FROM t WHERE id > 3000";
    client.batch_execute(view)?;
    same_on_path(&mut client, "sequential_pages", "SELECT sum(id) FROM barrier WHERE 9 / k > 2")?;
    cluster.stop()
}

#[test]
fn a_refusal_is_counted_and_explained() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    let query = "SELECT k, count(*) FROM t WHERE b GROUP BY GROUPING SETS (k, late)";
    client.batch_execute("SET enable_hashagg = off")?;
    same(&mut client, query)?.unwrap();
    assert!(sql::fallbacks(&mut client)?.contains(&"pipeline_grouping_sets".into()));
    let notes =
        format!("SELECT string_agg(note, '') FROM jit_provider.explain({})", sql::literal(query));
    assert!(sql::value(&mut client, &notes)?.contains("left aggregation: it sorts its rows again"));
    cluster.stop()
}
