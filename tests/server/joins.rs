//! Compiled joins, hash builds and hashed subplans cannot be told from PostgreSQL's own.

use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use postgres::error::SqlState;
use postgres::{Client, NoTls};
use testbed::Cluster;
use testbed::sql::{self, ServerError};

use crate::scans::{self, EXPLAINED, same, same_with_counts};
use crate::support::{Mode, PARALLEL, check_no_fallbacks, eventually, installation, memory_kb};
use crate::support::{pid, rows_by_path, taking_rows, test_in_tiers};

/// `few` has partners for some rows of the scans' tables. Each `k` is in many rows of `fact`, in
/// about four of `dim`, and in one of `one`, and each of these tables has some that the others lack.
const TABLES: &str = "
    SET jit = off;
    CREATE TABLE few AS SELECT id, id::int8 AS wide, k, s, d, u, late FROM t WHERE id % 97 = 0 OR id IN (6050, 6150);
    CREATE TYPE mood AS ENUM ('low', 'level', 'high');
    CREATE FUNCTION keys(k int, scale int, OUT k int, OUT small int2, OUT wide int8, OUT d date, OUT u uuid, OUT s text,
                         OUT v varchar, OUT c bpchar, OUT n numeric, OUT e mood, OUT f float8, OUT r float4, OUT a int[])
        LANGUAGE sql AS $$
        SELECT k, k::int2, k + (k % 9 / 8)::int8 * 4294967296, date '2000-01-01' + k, md5(k::text)::uuid,
               k || repeat('x', CASE k WHEN 5 THEN 9000 ELSE abs(k) * 2 END), k::varchar, (k || repeat(' ', scale))::bpchar,
               CASE k WHEN 7 THEN 'NaN' ELSE round(k, scale) END, (enum_range(NULL::mood))[k],
               CASE k WHEN 7 THEN 'NaN' ELSE k / 4::float8 * (1 - scale % 2 * 2) END, (k / 4.0)::float4, ARRAY[k, nullif(k % 3, 0)] $$;
    CREATE TABLE fact AS SELECT g AS id, x.* FROM generate_series(1, 2000) g, keys(nullif(g * 7 % 101 - 30, 11), g % 3) x;
    CREATE TABLE dim AS SELECT g AS id, x.* FROM generate_series(1, 320) g, keys(nullif(g % 83 - 8, 12), g % 4) x;
    CREATE TABLE one AS SELECT g * 2 - 20 AS k, g AS id, 'no. ' || g AS s FROM generate_series(1, 60) g;
    ALTER TABLE one ADD PRIMARY KEY (k);
    CREATE SEQUENCE calls;
    CREATE FUNCTION noted(v int) RETURNS int LANGUAGE plpgsql STABLE
        AS 'BEGIN RAISE NOTICE ''saw %'', v; PERFORM nextval(''calls''); RETURN v; END';
    ANALYZE few, fact, dim, one;
    RESET jit";

/// Joins are made in the order in which they are written, so that all versions plan alike.
const HASH_JOINS: &str = "SET join_collapse_limit = 1; SET enable_mergejoin = off;
    SET enable_nestloop = off; SET enable_hashjoin = on";
const NESTED_LOOPS: &str = "SET enable_nestloop = on; SET enable_hashjoin = off";
const LITTLE_MEMORY: &str = "SET work_mem = 64; SET hash_mem_multiplier = 1";

/// A third of the rows of `skewed` have one of three keys, and `heavy` has rows of many sizes.
const LARGE_TABLES: &str = "
    SET jit = off;
    CREATE TABLE skewed AS SELECT g AS id, CASE WHEN g % 3 = 0 THEN g % 9 ELSE nullif(g % 9000, 50) END AS k
                             FROM generate_series(1, 24000) g;
    CREATE TABLE heavy (id int, k int, s text);
    ALTER TABLE heavy ALTER s SET STORAGE PLAIN;
    INSERT INTO heavy SELECT g, nullif(g * 2 % 10002, 60), repeat('x', CASE WHEN g % 999 = 0 THEN 5000 ELSE g % 20 END)
                        FROM generate_series(0, 6000) g;
    ANALYZE skewed, heavy;
    RESET jit";

test_in_tiers!(
    each_kind_of_join_matches,
    each_type_of_key_matches,
    the_partners_of_one_row_can_each_begin_a_group,
    a_chain_can_stop_and_go_on_anywhere,
    a_computed_outer_column_outlasts_each_returned_pair,
    an_abort_may_free_the_plan_of_an_open_cursor_first,
    side_effects_come_as_often,
    rescans_and_empty_sides_match,
    an_index_scan_that_computes_its_keys_has_one_loop,
    writes_match_and_recheck_changed_rows,
    batches_are_the_same_and_come_in_the_same_order,
    workers_share_tables_and_batches,
    a_sieve_drops_only_rows_that_nobody_misses,
    hashed_subplans_match,
    a_million_partners_take_no_memory_and_can_be_cancelled,
);

/// Runs `test` on a cluster with the tables, in a session that plans hash joins.
pub fn with_tables(
    mode: Mode,
    test: impl FnOnce(&Cluster, &mut Client) -> Result<()>,
) -> Result<()> {
    let (mut cluster, mut client) = scans::start(mode)?;
    client.batch_execute(&format!("{TABLES}; {EXPLAINED}; {HASH_JOINS}"))?;
    test(&cluster, &mut client)?;
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

/// Tries all queries, and names each that differs or that sends no row along one of `paths`.
fn check_with(
    client: &mut Client,
    paths: &[&str],
    queries: &[&str],
    mut compare: impl FnMut(&mut Client, &str) -> Result<()>,
) -> Result<()> {
    let mut check = |query: &str| {
        let before: Vec<_> = paths.iter().map(|path| rows_by_path(client, path)).try_collect()?;
        compare(client, query)?;
        for (path, before) in paths.iter().zip(before) {
            ensure!(rows_by_path(client, path)? > before, "no row took the path {path}");
        }
        Ok(())
    };
    let failure =
        |query: &&str| Some(format!("{query}\n{:.3000}", format!("{:#}", check(query).err()?)));
    let failures = queries.iter().filter_map(failure).join("\n\n");
    ensure!(failures.is_empty(), "{failures}");
    Ok(())
}

/// Compares the rows, their order, and the counts of EXPLAIN ANALYZE.
pub fn check(client: &mut Client, paths: &[&str], queries: &[&str]) -> Result<()> {
    check_with(client, paths, queries, same_with_counts)
}

pub fn check_rows(client: &mut Client, paths: &[&str], queries: &[&str]) -> Result<()> {
    check_with(client, paths, queries, |client, query| {
        same(client, query)?.unwrap();
        Ok(())
    })
}

/// A query that fails adds no rows to any path.
pub fn check_errors(client: &mut Client, queries: &[&str]) -> Result<()> {
    check_with(client, &[], queries, |client, query| {
        let code = same(client, query)?.err().map(|error| error.code);
        ensure!(code == Some(SqlState::DIVISION_BY_ZERO), "it ended with {code:?}");
        Ok(())
    })
}

/// What EXPLAIN ANALYZE shows with `jit = off`.
fn plan(client: &mut Client, query: &str) -> Result<String> {
    let lines = format!("pg_temp.explained({})", sql::literal(query));
    let text = format!("SELECT string_agg(line, E'\\n') FROM {lines} line");
    sql::with_jit(client, false, |client| sql::value(client, &text))
}

pub fn check_plan(client: &mut Client, query: &str, wanted: &str) -> Result<()> {
    let plan = plan(client, query)?;
    ensure!(plan.contains(wanted), "no {wanted} in the plan of {query}\n{plan}");
    Ok(())
}

fn each_kind_of_join_matches(mode: Mode) -> Result<()> {
    let kinds = [
        ("Hash Join", "SELECT x.id, y.s FROM fact x JOIN one y USING (k)"),
        ("Hash Join", "SELECT x.id, y.id FROM fact x JOIN dim y ON x.k = y.k AND x.id % 5 < y.id % 7"),
        (
            "Hash Left Join",
            "SELECT x.id, y.id, y.v FROM fact x LEFT JOIN dim y ON x.k = y.k AND x.id % 9 < y.id % 7
              WHERE coalesce(y.id, x.id) % 4 > 0",
        ),
        ("Hash Left Join", "SELECT count(*), count(y.s), sum(y.id) FROM fact x LEFT JOIN one y USING (k)"),
        ("Hash Right Join", "SELECT x.id, y.id FROM fact x RIGHT JOIN dim y ON x.k = y.k AND x.id < y.id * 3"),
        (
            "Hash Full Join",
            "SELECT x.id, y.id FROM fact x FULL JOIN dim y ON x.k = y.k AND x.id % 9 < y.id % 7
              WHERE (x.id + y.id) % 3 IS DISTINCT FROM 1",
        ),
        ("Hash Semi Join", "SELECT id FROM fact x WHERE EXISTS (SELECT FROM dim y WHERE x.k = y.k AND x.id % 300 < y.id)"),
        ("Hash Anti Join", "SELECT id FROM fact x WHERE NOT EXISTS (SELECT FROM dim y WHERE x.k = y.k AND x.id % 300 < y.id)"),
    ];
    with_tables(mode, |_, client| {
        kinds.iter().try_for_each(|(kind, query)| check_plan(client, query, kind))?;
        check(client, &["probe", "hash_build"], &kinds.map(|(_, query)| query))?;

        // From these versions on, the planner hashes the smaller side, whose rows are returned.
        for (major, kind, test) in [(16, "Right Anti", "NOT EXISTS"), (18, "Right Semi", "EXISTS")]
        {
            let query = format!(
                "SELECT id FROM dim y WHERE {test} (SELECT FROM t x WHERE x.id = y.k AND x.id % 300 < y.id)"
            );
            if installation().release.major >= major {
                check_plan(client, &query, kind)?;
            }
            check(client, &["hash_build"], &[&query])?;
        }

        let chain =
            "fact x JOIN dim y ON x.k = y.k AND x.id % 3 <> y.id % 3 LEFT JOIN one z ON z.k = y.id
                     JOIN dim w ON w.small = x.id % 200";
        check(
            client,
            &["probe", "return"],
            &[&format!("SELECT x.id, y.v, z.s, w.n FROM {chain}")],
        )?;
        let grouped = format!("SELECT w.e, count(z.s), sum(x.id * y.n) FROM {chain} GROUP BY 1");
        check(client, &["probe", "aggregate"], &[&grouped])?;
        check(
            client,
            &["probe", "hash_build"],
            &[
                "SELECT x.id, y.v, z.s, w.id FROM t x JOIN (dim y LEFT JOIN one z USING (k) JOIN one w ON w.id = y.small) ON x.id = y.id",
            ],
        )?;

        client.batch_execute(NESTED_LOOPS)?;
        check(
            client,
            &["nested_loop"],
            &[
                "SELECT x.id, y.s FROM dim x LEFT JOIN one y ON y.k = x.k AND y.id <> x.id % 50 WHERE coalesce(y.id, 1) % 7 > 0",
                "SELECT x.id, y.id FROM dim x JOIN one y ON y.k BETWEEN x.k AND x.k + 5",
                "SELECT id FROM dim x WHERE EXISTS (SELECT FROM one y WHERE y.id > x.id % 70 AND y.k < x.k)",
                "SELECT id FROM dim x WHERE NOT EXISTS (SELECT FROM one y WHERE y.id > x.id % 70 AND y.k < x.k)",
                "SELECT count(*), sum(g), max(y.s) FROM dim x CROSS JOIN generate_series(1, x.id % 4) g LEFT JOIN one y ON y.k = x.k + g",
            ],
        )?;
        client.batch_execute(HASH_JOINS)?;
        check(client, &["nested_loop", "probe"], &[
            "SELECT x.id, g, z.id FROM fact x JOIN one y USING (k) LEFT JOIN generate_series(1, y.id % 3) g ON true
               LEFT JOIN dim z ON z.k = y.k + g",
        ])
    })
}

fn each_type_of_key_matches(mode: Mode) -> Result<()> {
    let queries = [
        "x.small = y.wide",
        "x.wide = y.k",
        "x.k = y.small AND x.d = y.d AND x.u = y.u",
        "x.s = y.s",
        "x.c = y.c AND x.v = y.v",
        "x.n = y.n",
        "x.e = y.e",
        "x.f = y.f",
        "x.r = y.f AND x.d::timestamp = y.d::timestamp",
        "x.a = y.a",
        "x.k + 1 = y.k * 2 AND left(x.v, 1) || 'a' = lower(left(y.s, 1) || 'A')",
    ]
    .map(|keys| {
        format!("SELECT count(*), sum(x.id * y.id), md5(string_agg(x.id || ' ' || y.id, ',')) FROM fact x JOIN dim y ON {keys}")
    });
    with_tables(mode, |_, client| {
        check(client, &["probe", "hash_build"], &queries.each_ref().map(String::as_str))?;
        check(
            client,
            &["probe"],
            &[
                "SELECT x.id, x.f, y.k FROM t x JOIN few y ON x.id = y.wide WHERE x.k <> 2",
                "SELECT x.id, y.id FROM p x JOIN few y ON x.s = y.s AND x.late = y.late AND x.id < y.id + 50 AND y.id > 5000",
                "SELECT x.ctid, x.tableoid::regclass FROM p x WHERE id IN (SELECT id FROM few)",
                "SELECT md5(x::text), y FROM t x JOIN few y USING (id) FOR SHARE OF x",
            ],
        )
    })
}

fn the_partners_of_one_row_can_each_begin_a_group(mode: Mode) -> Result<()> {
    with_tables(mode, |_, client| {
        client.batch_execute(
            "CREATE TABLE a AS SELECT g / 100 AS k FROM generate_series(1, 300) g;
             CREATE TABLE b AS SELECT g / 2 AS k, g FROM generate_series(0, 5) g; ANALYZE a, b",
        )?;
        check(
            client,
            &["probe", "aggregate"],
            &[
                "SELECT g, count(*) FROM a JOIN b USING (k) GROUP BY g",
                "SELECT y.id, count(*), sum(x.id) FROM fact x LEFT JOIN dim y USING (k) GROUP BY 1",
            ],
        )
    })
}

fn a_chain_can_stop_and_go_on_anywhere(mode: Mode) -> Result<()> {
    let chain = "FROM fact x JOIN dim y USING (k) LEFT JOIN dim z ON z.k = y.id";
    let fetches = (1..40).map(|count| format!("FETCH {count} c")).join("; ");
    let cursor = |kind: &str, rest: &str| {
        format!(
            "BEGIN; DECLARE c {kind} CURSOR FOR SELECT x.id, y.id, z.id {chain}; {fetches}; {rest}; ROLLBACK"
        )
    };
    with_tables(mode, |_, client| {
        check(
            client,
            &["probe"],
            &[
                &format!("SELECT x.id, y.id, z.id {chain} LIMIT 1001"),
                // The first row comes near the end of the scan.
                "SELECT x.id, y.id FROM t x JOIN few y USING (id) WHERE y.id > 6900 LIMIT 1",
                // The row after the last would raise an error.
                "SELECT x.id FROM fact x JOIN dim y ON x.id = y.id AND 1 / (x.id + y.id - 602) < 9 LIMIT 300",
            ],
        )?;
        check(client, &["sequential_pages"], &["SELECT x.id FROM t x JOIN dim y ON x.id = -y.id"])?;
        check_rows(
            client,
            &["probe"],
            &[
                &cursor("NO SCROLL", "MOVE ALL c; FETCH c"),
                &cursor("SCROLL", "FETCH BACKWARD 9 c; FETCH LAST c; FETCH ABSOLUTE 3 c"),
            ],
        )?;
        check_errors(
            client,
            &[
                &format!("SELECT x.id {chain} AND 1 / (x.id + z.id - 1500) < 9"),
                &format!("SELECT sum(1 / (x.id + z.id - 1500)) {chain}"),
                "SELECT count(*) FROM t x JOIN few y ON 7000 / (x.id - 5000) = y.id",
                "SELECT count(*) FROM t x JOIN dim y ON x.id = 7000 / (y.id - 300)",
            ],
        )
    })
}

fn a_computed_outer_column_outlasts_each_returned_pair(mode: Mode) -> Result<()> {
    // The later pairs allocate more than the first, and so would overwrite a value that was freed.
    let query = "SELECT x.m, repeat('z', y.id % 3 * 200)
                   FROM (SELECT k, id, id * 1.5 AS m FROM fact ORDER BY k OFFSET 0) x
                   LEFT JOIN dim y ON x.k = y.k AND x.id <> y.id";
    with_tables(mode, |_, client| {
        client.batch_execute(
            "CREATE INDEX ON fact (k); CREATE INDEX ON dim (k); SET enable_sort = off",
        )?;
        for (path, settings) in [
            ("probe", HASH_JOINS),
            ("nested_loop", NESTED_LOOPS),
            ("merge", "SET enable_nestloop = off; SET enable_mergejoin = on"),
        ] {
            client.batch_execute(settings)?;
            check(client, &[path], &[query])?;
        }
        Ok(())
    })
}

fn an_abort_may_free_the_plan_of_an_open_cursor_first(mode: Mode) -> Result<()> {
    with_tables(mode, |_, client| {
        // The InitPlan fills the executor's first block, which the server keeps for its next use.
        let cursor = "DECLARE c CURSOR FOR SELECT fact.id + dim.id, (SELECT max(s) FROM one)
                        FROM fact JOIN dim USING (k)";
        for (settings, path) in [(HASH_JOINS, "probe"), (NESTED_LOOPS, "nested_loop")] {
            for abort in ["ROLLBACK", "ROLLBACK TO s; COMMIT"] {
                client.batch_execute(settings)?;
                let script = format!("BEGIN; SAVEPOINT s; {cursor}; MOVE 1000 IN c; {abort}");
                taking_rows(client, path, |client| Ok(client.batch_execute(&script)?))?;
            }
        }
        Ok(())
    })
}

fn side_effects_come_as_often(mode: Mode) -> Result<()> {
    with_tables(mode, |cluster, _| {
        let (sender, notices) = mpsc::channel();
        let mut config = cluster.config();
        config.notice_callback(move |notice| drop(sender.send(ServerError::from(&notice))));
        let client = &mut config.connect(NoTls)?;
        client.batch_execute(HASH_JOINS)?;
        let compare = |client: &mut Client, query: &str| {
            same(client, &format!("SELECT setval('calls', 1); {query}; SELECT currval('calls')"))?
                .unwrap();
            // The first half is from the run without JIT.
            let notices = notices.try_iter().collect_vec();
            let (expected, actual) = notices.split_at(notices.len() / 2);
            ensure!(!actual.is_empty() && actual == expected, "the notices differ");
            Ok(())
        };
        let probes = [
            "SELECT x.id, y.id FROM fact x JOIN dim y ON noted(x.k) = noted(y.id) LIMIT 900",
            "SELECT count(*) FROM dim x FULL JOIN one y ON noted(x.k) = y.k AND noted(x.id) % 60 = noted(y.id)",
            "SELECT x.id, nextval('calls') FROM dim x LEFT JOIN one y ON x.k = y.k AND noted(x.id + y.id) % 2 = 0
              WHERE (nextval('calls') + coalesce(y.id, 0)) % 3 > 0",
            // A sieve by the second join would keep rows from the qual of the first.
            "SELECT count(*) FROM fact x JOIN one y ON x.k = y.k AND noted(x.id + y.id) > 0 JOIN few z ON z.id = x.id",
        ];
        check_with(client, &["probe"], &probes, compare)?;
        client.batch_execute(NESTED_LOOPS)?;
        let looped = "SELECT x.id, y.id FROM dim x LEFT JOIN one y ON y.k = noted(x.k) AND y.k < 9 AND nextval('calls') % 2 = 0";
        check_with(client, &["nested_loop"], &[looped], compare)
    })
}

/// It begins with a rescan, which would end a loop if an abandoned call had started one.
fn an_index_scan_that_computes_its_keys_has_one_loop(mode: Mode) -> Result<()> {
    with_tables(mode, |_, client| {
        client.batch_execute(&format!(
            "{NESTED_LOOPS}; SET enable_seqscan = off; SET enable_bitmapscan = off"
        ))?;
        let query = "SELECT id FROM one x
            WHERE k >= (SELECT -99) AND EXISTS (SELECT FROM dim y WHERE y.id > x.id * 5)";
        check(client, &["nested_loop"], &[query])
    })
}

fn rescans_and_empty_sides_match(mode: Mode) -> Result<()> {
    let rescanned = |query: &str| {
        format!("SELECT ARRAY({query}) FROM unnest('{{0, 1, 9, 2, 9, 9, 3}}'::int[]) g")
    };
    with_tables(mode, |_, client| {
        check(
            client,
            &["probe"],
            &[
                // These keep their table, the second with its marks cleared.
                &rescanned("SELECT x.id FROM t x JOIN few y USING (id) WHERE x.id % 4 >= g"),
                &rescanned(
                    "SELECT y.id FROM t x RIGHT JOIN few y ON x.id = y.id AND x.id % 4 >= g WHERE x.d IS NULL",
                ),
                // These build it again, sometimes without a row.
                &rescanned("SELECT x.id FROM t x JOIN few y USING (id) WHERE y.id % 4 = g"),
                &rescanned(
                    "SELECT count(y.id) FROM fact x LEFT JOIN dim y ON x.k = y.k AND y.id % 4 = g",
                ),
                // Each scan is left in the middle of a bucket.
                &rescanned(
                    "SELECT y.id FROM fact x JOIN dim y USING (k) WHERE x.id > g LIMIT 301 + g",
                ),
                "SELECT x.id, y.id FROM fact x LEFT JOIN dim y ON x.k = y.k AND y.id + 0 < 0",
                "SELECT id FROM fact x WHERE NOT EXISTS (SELECT FROM dim y WHERE x.k = y.k AND y.id + 0 < 0)",
            ],
        )?;
        check(
            client,
            &[],
            &[
                "SELECT x.id FROM fact x JOIN dim y ON x.k = y.k AND y.id + 0 < 0",
                "SELECT x.id FROM t x JOIN one y ON x.k = y.k AND x.id + 0 < 0",
                "SELECT y.id FROM t x RIGHT JOIN dim y ON x.k = y.k AND x.id + 0 < 0",
            ],
        )?;
        // Had it seen no outer row in one scan, the next would look for one before it builds.
        check_errors(
            client,
            &["SELECT (SELECT count(*) FROM t x JOIN few y USING (id)
                      WHERE x.id % 97 = g AND y.id < 600 AND 1 / (y.late + 93 - g) < 9)
               FROM unnest('{0, 1, 100}'::int[]) g"],
        )
    })
}

fn writes_match_and_recheck_changed_rows(mode: Mode) -> Result<()> {
    let written = |statement: &str| {
        format!(
            "BEGIN; CREATE TABLE w AS SELECT id, k, v FROM fact; ANALYZE w; {statement}; TABLE w; ROLLBACK"
        )
    };
    with_tables(mode, |cluster, client| {
        check_rows(client, &["probe"], &[
            &written("UPDATE w SET v = y.id FROM dim y WHERE w.k = y.k RETURNING w.id, y.id"),
            &written("DELETE FROM w USING one y WHERE w.k = y.k AND w.id % 3 < y.id % 4 RETURNING y.s"),
            &written(
                "MERGE INTO w USING one y ON w.k = y.k WHEN MATCHED AND w.id % 2 = 0 THEN UPDATE SET v = y.s
                  WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (-y.id, y.k, y.s)",
            ),
        ])?;

        // Under the waiting update, one row loses its partner and another keeps it.
        let mut other = cluster.connect()?;
        let mut update = |client: &mut Client, jit| {
            other.batch_execute(
                "SET jit = off; DROP TABLE IF EXISTS w; CREATE TABLE w AS SELECT id, id % 50 AS k, 0 AS v FROM fact; ANALYZE w",
            )?;
            other.batch_execute(
                "BEGIN; UPDATE w SET v = 1000, k = k + id % 4 / 2 WHERE id IN (1002, 1004)",
            )?;
            let update = "UPDATE w SET v = v + y.id FROM one y WHERE w.k = y.k RETURNING w.*";
            thread::scope(|scope| {
                let waiting = scope
                    .spawn(|| sql::with_jit(client, jit, |client| Ok(sql::rows(client, update)?)));
                let waits = eventually("the update waits", || {
                    Ok(sql::value(&mut other, "SELECT count(*) FROM pg_locks WHERE NOT granted")?
                        == "1")
                });
                other.batch_execute("COMMIT")?;
                waits.and(waiting.join().unwrap())
            })
        };
        let expected = update(client, false)?;
        assert_eq!(expected.len(), 999);
        assert_eq!(taking_rows(client, "probe", |client| update(client, true))?, expected);
        Ok(())
    })
}

fn batches_are_the_same_and_come_in_the_same_order(mode: Mode) -> Result<()> {
    // The planner expects a ninth of the rows.
    let growing = "SELECT x.id, y.id, length(y.s) FROM skewed x JOIN heavy y USING (k) WHERE y.id + 1 > 0 AND y.id + 2 > 0";
    with_tables(mode, |_, client| {
        client.batch_execute(&format!("{LARGE_TABLES}; {LITTLE_MEMORY}"))?;
        check_plan(client, growing, "(originally")?;
        check(client, &["batch", "probe", "hash_build"], &[
            growing,
            // These have skew buckets.
            "SELECT x.id, y.id FROM skewed x FULL JOIN heavy y ON x.k = y.k AND x.id % 5 <> y.id % 7",
            "SELECT id FROM skewed x WHERE NOT EXISTS (SELECT FROM heavy y WHERE x.k = y.k AND x.id > y.id)",
            "SELECT count(*), sum(length(y.s || z.s)) FROM skewed x JOIN heavy y USING (k) LEFT JOIN heavy z ON z.id = x.id",
            // More batches cannot split one key's rows.
            "SELECT x.id, y.id FROM skewed x JOIN heavy y ON x.id = y.id / 3000 * 500",
            // The first scan is left in a late batch.
            "SELECT (SELECT sum(id) FROM (SELECT y.id FROM skewed x JOIN heavy y USING (k) WHERE x.id > g LIMIT 17000 + g) z)
               FROM generate_series(1, 2) g",
        ])?;

        // A table of over 1 MB has its buckets fetched a page ahead.
        client.batch_execute(
            "RESET work_mem; SET jit = off;
             CREATE TABLE long AS SELECT nullif(g % 30000, 9) AS id, (g % 30000)::text AS s FROM generate_series(1, 50000) g;
             CREATE TABLE large AS SELECT id, id::text AS s, repeat('x', 30) AS filler FROM skewed; ANALYZE long, large; RESET jit",
        )?;
        check(
            client,
            &["probe", "hash_build"],
            &[
                "SELECT sum(x.id), max(y.filler) FROM long x JOIN large y USING (id) WHERE x.id <> 77",
                "SELECT x.id, y.filler FROM long x LEFT JOIN large y USING (s) WHERE coalesce(y.id, x.id) % 100 = 0",
            ],
        )
    })
}

fn workers_share_tables_and_batches(mode: Mode) -> Result<()> {
    let totals = "SELECT count(*), sum(x.id), sum(length(y.s)) FROM skewed x";
    // The planner underestimates the first table, which then has to grow.
    let inner = format!("{totals} JOIN heavy y USING (k) WHERE y.id % 3 + 1 < 9");
    let left = format!("{totals} LEFT JOIN heavy y ON x.k = y.k AND x.id > y.id");
    let full = format!("{totals} FULL JOIN heavy y USING (k)");
    with_tables(mode, |_, client| {
        client.batch_execute(&format!("{LARGE_TABLES}; {PARALLEL}"))?;
        check_plan(client, &inner, "Parallel Hash")?;
        check_rows(client, &["probe", "hash_build"], &[&inner, &left, &full])?;
        client.batch_execute(LITTLE_MEMORY)?;
        check_plan(client, &inner, "Parallel Hash")?;
        check_rows(client, &["batch", "hash_build"], &[&inner, &left, &full])?;
        // A rescan of the Gather frees the shared table while the join is in one of its batches.
        client.batch_execute(&format!(
            "CREATE VIEW paired WITH (security_barrier) AS SELECT x.id FROM skewed x JOIN heavy y USING (k);
             SET enable_material = off; {NESTED_LOOPS}; SET enable_hashjoin = on"
        ))?;
        let rescanned = "SELECT g, count(id) FROM generate_series(1, 3) g
            LEFT JOIN (SELECT id FROM paired LIMIT 9000) x ON id > -g GROUP BY 1 ORDER BY 1";
        check_rows(client, &["batch"], &[rescanned])?;
        client.batch_execute(HASH_JOINS)?;
        client.batch_execute("RESET work_mem; SET enable_parallel_hash = off")?;
        check_plan(client, &inner, "Gather")?;
        check_rows(client, &["probe", "hash_build"], &[&inner])
    })
}

#[test]
fn a_refused_join_leaves_the_sink_to_the_other_members_of_its_append() -> Result<()> {
    let columns = (1..=410).map(|n| format!("id + {n} AS c{n}")).join(", ");
    with_tables(Mode::Baseline, |_, client| {
        client.batch_execute(&format!("CREATE TABLE wide AS SELECT {columns} FROM dim"))?;
        let members =
            ["SELECT x.c1 AS k FROM wide x JOIN wide y ON x.c410 = y.c409", "SELECT k FROM fact"];
        let queries = [[0, 1], [1, 0]].map(|[first, second]| {
            format!(
                "SELECT k % 5, count(*) FROM ({} UNION ALL {}) x GROUP BY 1",
                members[first], members[second]
            )
        });
        check(client, &["aggregate"], &[&queries[0], &queries[1]])
    })
}

fn a_sieve_drops_only_rows_that_nobody_misses(mode: Mode) -> Result<()> {
    let star = "SELECT x.id, y.id, z.id FROM t x JOIN one y USING (k)";
    let sieved = format!("{star} JOIN few z ON z.id = x.id");
    with_tables(mode, |_, client| {
        check(
            client,
            &["sieve"],
            &[
                &sieved,
                &format!("{star} JOIN few z ON z.wide = x.id AND z.d = x.d LIMIT 20"),
                &format!("{star} RIGHT JOIN few z ON z.id = x.id"),
                "SELECT count(*), count(y.id) FROM t x LEFT JOIN dim y USING (k) JOIN few z ON z.id = x.id AND z.s = x.s",
            ],
        )?;
        let before = rows_by_path(client, "sieve")?;
        sql::rows(client, &format!("EXPLAIN ANALYZE {sieved}"))?;
        check(
            client,
            &["probe"],
            &[
                &format!("{star} LEFT JOIN few z ON z.id = x.id"),
                "SELECT x.id FROM t x JOIN one y USING (k) WHERE NOT EXISTS (SELECT FROM few z WHERE z.id = x.id)",
            ],
        )?;
        assert_eq!(rows_by_path(client, "sieve")?, before);
        // The row that raises the error has no partner in `few`.
        check_errors(
            client,
            &[
                "SELECT x.id FROM t x JOIN one y ON x.k = y.k AND 1 / (x.id - 4996 + y.k - x.k) < 9 JOIN few z ON z.id = x.id",
            ],
        )?;
        client.batch_execute(PARALLEL)?;
        check_rows(client, &["sieve"], &[&format!("{sieved} ORDER BY 1")])
    })
}

fn hashed_subplans_match(mode: Mode) -> Result<()> {
    with_tables(mode, |_, client| {
        check(client, &["subplan"], &[
            "SELECT k IN (SELECT k FROM one), k IN (SELECT k FROM dim), k NOT IN (SELECT k FROM dim) FROM fact",
            "SELECT id FROM fact WHERE wide NOT IN (SELECT small FROM dim WHERE k > 3)",
            "SELECT small IN (SELECT wide FROM dim), v NOT IN (SELECT v FROM dim), c IN (SELECT c FROM dim) FROM fact",
            // The table is rebuilt with and without a NULL, and without any row.
            "SELECT ARRAY(SELECT k NOT IN (SELECT k FROM dim WHERE id % 4 = g AND id < 100) FROM fact)
               FROM unnest('{1, 0, 9, 2, 1}'::int[]) g",
        ])?;
        // These may be left to PostgreSQL's table.
        check(
            client,
            &[],
            &[
                "SELECT s IN (SELECT s FROM dim), n IN (SELECT n FROM dim), (k, e) NOT IN (SELECT k, e FROM dim) FROM fact",
                "SELECT k NOT IN (SELECT k FROM dim WHERE id < 0), k IN (SELECT k FROM dim WHERE k IS NULL) FROM fact",
            ],
        )
    })
}

fn a_million_partners_take_no_memory_and_can_be_cancelled(mode: Mode) -> Result<()> {
    const ALLOWED_GROWTH_KB: i64 = 50 << 10;

    // The planner cannot see how many rows this has. Only one late row of `t` is their partner.
    let join = "t x JOIN (SELECT g, g * 0 + 5000 AS id FROM (SELECT generate_series(1, (SELECT 1000000))) s(g)) y ON x.id = y.id";
    with_tables(mode, |cluster, client| {
        client.batch_execute("SET work_mem = '256MB'")?;
        // Each pair allocates in the qual, and half of them in the aggregate's argument.
        let text = "repeat('x', 200 + (x.id + g) % 2)";
        let query =
            format!("SELECT sum(octet_length({text})) FROM {join} AND octet_length({text}) = 200");
        let expected = sql::with_jit(client, false, |client| sql::value(client, &query))?;
        let before = memory_kb(client, "VmHWM")?;
        assert_eq!(taking_rows(client, "probe", |client| sql::value(client, &query))?, expected);
        let growth = memory_kb(client, "VmHWM")? - before;
        ensure!(growth < ALLOWED_GROWTH_KB, "memory grew by {growth} kB");

        // Nothing in this looks for interrupts, and a million of them take half a minute or more.
        let slow =
            format!("md5('{}' || (x.id + g)::text || nextval('calls')::text)", "x".repeat(20_000));
        let (mut observer, pid) = (cluster.connect()?, pid(client)?);
        let mut pairs = |statement: &str| {
            let query = format!("{statement}; SELECT last_value FROM calls");
            anyhow::Ok(sql::value(&mut observer, &query)?.parse::<i64>()?)
        };
        for query in [
            format!("SELECT 1 FROM {join} AND {slow} = ''"),
            format!("SELECT count({slow}) FROM {join}"),
        ] {
            let before = pairs("SET jit = off")?;
            let outcome = thread::scope(|scope| {
                let running = scope.spawn(|| sql::outcome(client, &query));
                eventually("pairs are made", || Ok(pairs("")? > before + 1))?;
                pairs(&format!("DO 'BEGIN PERFORM pg_cancel_backend({pid}); END'"))?;
                running.join().unwrap()
            })?;
            assert_eq!(
                outcome.err().context("it was not cancelled")?.code,
                SqlState::QUERY_CANCELED
            );
            assert!(pairs("")? - before < 900_000);
        }
        Ok(())
    })
}
