//! A scan that leaves out the rows for which a hash join has no partner changes nothing else.

use anyhow::{Context, Result, ensure};
use postgres::Client;
use testbed::{Cluster, sql};

use crate::scans::{self, EXPLAINED, same, same_with_counts};
use crate::support::{
    Mode, PARALLEL, check_no_fallbacks, counting, same_as_interpreter, test_in_modes,
};

/// Partners for a few rows of the scans' tables, in every type of key that they have.
const PARTNERS: &str = "
    SET jit = off; SET enable_mergejoin = off; SET enable_nestloop = off;
    CREATE TABLE few AS SELECT id, id::int8 AS wide, k, s, s::varchar AS v, (s || ' ')::bpchar AS c, d, u, late, n
                          FROM t WHERE id % 97 = 0 OR id IN (6050, 6150);
    CREATE TABLE padded AS SELECT id, s::bpchar AS c, s::varchar AS v, d::timestamp AS at FROM t;
    ANALYZE few, padded;
    RESET jit";

fn start(mode: Mode) -> Result<(Cluster, Client)> {
    let (cluster, mut client) = scans::start(mode)?;
    client.batch_execute(&format!("{PARTNERS}; {EXPLAINED}"))?;
    Ok((cluster, client))
}

/// How many sieves were made meanwhile.
fn sieves<T>(client: &mut Client, action: impl FnOnce(&mut Client) -> Result<T>) -> Result<i64> {
    Ok(counting(client, "sieves", action)?.0)
}

fn sieved(client: &mut Client, query: &str) -> Result<()> {
    ensure!(sieves(client, |client| same_with_counts(client, query))? > 0, "no sieve: {query}");
    Ok(())
}

test_in_modes!(joins_match {
    stitched: Mode::Baseline,
    unoptimized: Mode::Eager,
    optimized: Mode::EagerOptimized,
    switching_mid_page: Mode::SwitchAfter(37),
});

fn joins_match(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    for table in ["t", "p"] {
        for query in [
            "SELECT x.id, x.f, y.k FROM _ x JOIN few y USING (id)",
            "SELECT x.id FROM _ x JOIN few y ON x.id = y.wide WHERE x.k <> 2",
            "SELECT x.id, y.id FROM _ x JOIN few y USING (d, k)",
            "SELECT x.id, y.id FROM _ x JOIN few y ON x.s = y.s AND x.late = y.late AND x.id < y.id + 50 AND y.id > 5000",
            "SELECT count(*) FROM _ x JOIN few y USING (u) WHERE y.id = 6050",
            "SELECT x.ctid, x.tableoid::regclass FROM _ x WHERE id IN (SELECT id FROM few)",
            "SELECT x.id, y.id FROM few y LEFT JOIN _ x ON x.id = y.id AND x.b",
            "SELECT x.id FROM _ x JOIN few y USING (id) LIMIT 9",
            "SELECT x.id FROM _ x JOIN few y USING (id) FOR SHARE OF x",
        ] {
            sieved(&mut client, &query.replace(" _", &format!(" {table}")))?;
        }
    }
    sieved(
        &mut client,
        "SELECT x.id, y.id FROM padded x JOIN few y USING (c, v) WHERE y.id IN (194, 6150)",
    )?;
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

#[test]
fn a_rescan_keeps_the_sieve_with_the_table_and_remakes_it_with_a_new_one() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    for (condition, expected) in [("x.k <> g", 1), ("y.id % 4 = g", 4)] {
        let query = format!(
            "SELECT (SELECT sum(x.id) FROM t x JOIN few y USING (id) WHERE {condition}) FROM generate_series(0, 3) g"
        );
        assert_eq!(sieves(&mut client, |client| same(client, &query))?, expected);
        same_with_counts(&mut client, &query)?;
    }
    cluster.stop()
}

/// With no outer row in one scan, the next would look for one before it builds its table.
#[test]
fn a_scan_whose_rows_all_lack_a_partner_does_not_look_empty() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    let query = "SELECT (SELECT count(*) FROM t x JOIN few y USING (id)
                          WHERE x.id % 97 = g AND y.id < 600 AND 1 / (y.late + 93 - g) < 9)
                   FROM unnest('{0, 1, 100}'::int[]) g";
    let made = sieves(&mut client, |client| {
        assert_eq!(same(client, query)?.unwrap_err().message, "division by zero");
        Ok(())
    })?;
    assert!(made > 0);
    cluster.stop()
}

#[test]
fn rows_that_the_join_needs_or_that_could_raise_are_not_left_out() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Eager)?;
    client.batch_execute("SET work_mem = 64; SET hash_mem_multiplier = 1")?;
    for query in [
        "SELECT count(*), count(y.id) FROM t x LEFT JOIN few y USING (id)",
        "SELECT count(*) FROM t x FULL JOIN few y USING (id)",
        "SELECT count(*) FROM t x WHERE NOT EXISTS (SELECT FROM few y WHERE y.id = x.id)",
        "SELECT count(*) FROM t x JOIN few y USING (n)",
        "SELECT count(*) FROM t x JOIN few y ON 7000 / (x.id - 5000) = y.id",
        // This one takes several batches.
        "SELECT count(*), max(y.d) FROM p x JOIN t y ON x.id = y.id + 3000",
    ] {
        let made =
            sieves(&mut client, |client| same_as_interpreter(client, query)).context(query)?;
        assert_eq!(made, 0, "{query}");
    }
    cluster.stop()
}

#[test]
fn workers_sieve_by_their_own_tables_and_by_a_shared_one() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    client.batch_execute(&format!(
        "SET jit = off; CREATE TABLE many AS SELECT g * 5 AS id, repeat('x', g % 2000 / 1999 * 9000) AS s FROM generate_series(1, 30000) g;
         CREATE TABLE more AS SELECT generate_series(1, 200000) AS id; ANALYZE many, more; RESET jit; {PARALLEL}; SET work_mem = '64MB'"
    ))?;
    // The planner underestimates the table, which then has to grow.
    let query = "SELECT count(*), sum(length(y.s)) FROM more x JOIN many y USING (id) WHERE y.id % 3 + 1 < 9";
    for shared in ["on", "off"] {
        sql::set(&mut client, "enable_parallel_hash", shared)?;
        let plan = sql::value(
            &mut client,
            &format!(
                "SELECT string_agg(line, '') FROM pg_temp.explained({}) line",
                sql::literal(query)
            ),
        )?;
        assert!(
            plan.contains("Gather") && plan.contains("Parallel Hash") == (shared == "on"),
            "{plan}"
        );
        assert!(sieves(&mut client, |client| same(client, query))? > 0);
    }
    cluster.stop()
}

#[test]
fn in_adaptive_mode_a_scan_without_any_expression_is_found_through_its_join() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive)?;
    client.batch_execute("SET jit = off; CREATE TABLE more AS SELECT generate_series(1, 200000) AS id; ANALYZE more; RESET jit")?;
    assert_eq!(
        sieves(&mut client, |client| same(client, "SELECT * FROM more JOIN few USING (id)"))?,
        1
    );
    cluster.stop()
}
