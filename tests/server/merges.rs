//! A compiled merge join reads, marks and returns the rows that PostgreSQL's own does.

use anyhow::{Context, Result, ensure};
use postgres::Client;

use crate::joins::{self, check, check_errors, check_plan, check_rows};
use crate::scans::same;
use crate::support::{Mode, test_in_tiers};

test_in_tiers!(
    each_kind_matches,
    each_type_and_order_of_key_matches,
    it_can_stop_and_go_on_anywhere,
    it_reads_no_row_after_its_end,
    rows_out_of_order_raise_the_same_error,
);

fn with_tables(mode: Mode, test: impl FnOnce(&mut Client) -> Result<()>) -> Result<()> {
    joins::with_tables(mode, |_, client| {
        client.batch_execute("SET enable_mergejoin = on; SET enable_hashjoin = off")?;
        test(client)
    })
}

fn each_kind_matches(mode: Mode) -> Result<()> {
    let kinds = [
        ("Merge Join", "SELECT x.id, y.s FROM fact x JOIN one y USING (k)"),
        ("Merge Join", "SELECT x.id, y.id FROM fact x JOIN dim y ON x.k = y.k AND x.id % 5 < y.id % 7"),
        (
            "Merge Left Join",
            "SELECT x.id, y.id, y.v FROM fact x LEFT JOIN dim y ON x.k = y.k AND x.id % 9 < y.id % 7
              WHERE coalesce(y.id, x.id) % 4 > 0",
        ),
        ("Merge Left Join", "SELECT count(*), count(y.s), sum(y.id) FROM fact x LEFT JOIN one y ON x.id = y.k"),
        ("Merge Semi Join", "SELECT id FROM fact x WHERE EXISTS (SELECT FROM dim y WHERE x.k = y.k AND x.id % 300 < y.id)"),
        ("Merge Anti Join", "SELECT id FROM fact x WHERE NOT EXISTS (SELECT FROM dim y WHERE x.k = y.k AND x.id % 300 < y.id)"),
        ("Merge Join", "SELECT z.e, sum(x.id * y.id) FROM fact x JOIN one y USING (k) JOIN dim z USING (k) GROUP BY 1"),
    ];
    with_tables(mode, |client| {
        kinds.iter().try_for_each(|(kind, query)| check_plan(client, query, kind))?;
        check(client, &["merge"], &kinds.map(|(_, query)| query))?;
        check(
            client,
            &["pull"],
            &["SELECT count(x.id), sum(y.id) FROM fact x FULL JOIN dim y USING (k)"],
        )?;

        // An inner side that spills is read through a Material node, which gets extra marks.
        let spilled =
            "SELECT count(*), sum(length(x.s) * y.id) FROM t x JOIN t y ON x.id / 3 = y.id / 5";
        client.batch_execute("SET work_mem = 64")?;
        check_plan(client, spilled, "Materialize")?;
        check(client, &["merge"], &[spilled])
    })
}

fn each_type_and_order_of_key_matches(mode: Mode) -> Result<()> {
    let queries = [
        ("x.small = y.wide", "x.small"),
        ("x.wide = y.wide", "x.wide DESC"),
        ("x.k = y.k", "x.k NULLS FIRST"),
        ("x.k = y.k", "x.k DESC NULLS LAST"),
        ("x.e = y.e AND x.d = y.d AND x.u = y.u", "x.e"),
        ("x.id % 7 = y.id % 7 AND x.k = y.k", "x.id % 7"),
        ("x.s = y.s", "x.s"),
        ("x.c = y.c AND x.v = y.v", "x.c DESC"),
        ("x.n = y.n", "x.n"),
        ("x.r = y.f", "x.r"),
        ("x.a = y.a", "x.a"),
    ];
    with_tables(mode, |client| {
        for (keys, order) in queries {
            let query =
                format!("SELECT x.id, y.id FROM fact x JOIN dim y ON {keys} ORDER BY {order}");
            let sorted = format!("(SELECT * FROM fact x ORDER BY {order} OFFSET 0)");
            let unmatched = format!(
                "SELECT id FROM {sorted} x WHERE NOT EXISTS (SELECT FROM dim y WHERE {keys})"
            );
            check(client, &["merge"], &[&query])?;
            check(client, &[], &[&unmatched])?;
        }
        Ok(())
    })
}

fn it_can_stop_and_go_on_anywhere(mode: Mode) -> Result<()> {
    let chain = "FROM fact x JOIN dim y USING (k) LEFT JOIN dim z ON z.k = x.k AND z.id > y.id";
    let fetches = (1..90).map(|count| format!("FETCH {count} c;")).collect::<String>();
    let rescanned = "SELECT ARRAY(SELECT x.id + y.id FROM fact x JOIN dim y USING (k) WHERE y.id % 4 < g LIMIT 700 * g)
                       FROM unnest('{1, 0, 9, 2}'::int[]) g";
    with_tables(mode, |client| {
        let limited = format!("SELECT x.id, y.id, z.id {chain} LIMIT 5001");
        check(client, &["merge"], &[&limited, rescanned])?;
        let cursor = format!(
            "BEGIN; DECLARE c CURSOR FOR SELECT x.id, y.id, z.id {chain}; {fetches} MOVE ALL c; FETCH c; ROLLBACK"
        );
        check_rows(client, &["merge"], &[&cursor])?;
        check_errors(client, &[&format!("SELECT sum(1 / (x.id + z.id - 1500)) {chain}")])
    })
}

/// The outer scan would raise an error for a later row, and start again if it were asked after its last.
fn it_reads_no_row_after_its_end(mode: Mode) -> Result<()> {
    let join = "SELECT count(*), sum(y.id) FROM fact x JOIN one y ON x.id = y.k";
    with_tables(mode, |client| {
        client.batch_execute("CREATE INDEX ON fact (id); SET enable_sort = off")?;
        for fault in ["none", "race_lost_at_end"] {
            client.batch_execute(&format!("SET jit_provider.fault = {fault}"))?;
            check(
                client,
                &["merge"],
                &[
                    &format!("{join} WHERE 1 / (x.id - 102) < 9"),
                    &format!("{join} WHERE x.id < 90"),
                    "SELECT count(y.id) FROM fact x LEFT JOIN one y ON x.id = y.k",
                ],
            )?;
        }
        Ok(())
    })
}

fn rows_out_of_order_raise_the_same_error(mode: Mode) -> Result<()> {
    with_tables(mode, |client| {
        // The index says that it has the order of `k`, but has that of `actual`.
        client.batch_execute(
            "CREATE TABLE good AS SELECT g / 2 AS k FROM generate_series(1, 600) g; CREATE INDEX ON good (k);
             CREATE TABLE bad AS SELECT g AS actual, CASE g WHEN 200 THEN 7 ELSE g END AS k FROM generate_series(1, 300) g;
             CREATE INDEX misled ON bad (actual); ANALYZE good, bad;
             UPDATE pg_index SET indkey = '2' WHERE indexrelid = 'misled'::regclass;
             SET enable_sort = off; SET enable_indexonlyscan = off",
        )?;
        for (outer, inner) in [("good", "bad"), ("bad", "good")] {
            let query = format!(
                "SELECT count(*) FROM {outer} x WHERE NOT EXISTS (SELECT FROM {inner} y WHERE x.k = y.k AND x.k + y.k < 0)"
            );
            let error = same(client, &query)?.err().context("it has not failed")?;
            ensure!(error.message.contains("out of order"), "{error:?}");
        }
        Ok(())
    })
}
