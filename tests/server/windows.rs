//! Window functions over a sort give PostgreSQL's values, and look as far ahead.

use anyhow::Result;
use itertools::iproduct;
use testbed::sql;

use crate::scans::{same, same_on_path, same_with_counts};
use crate::sorts::{digest, start};
use crate::support::{Mode, check_no_fallbacks, rows_by_path, test_in_modes};

test_in_modes!(functions_match_over_each_frame {
    stitched: Mode::Baseline,
    switching: Mode::SwitchAfter(777),
});

fn functions_match_over_each_frame(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    let calls = [
        "row_number() OVER w, rank() OVER w, dense_rank() OVER w, ntile(7) OVER w, ntile(900) OVER w",
        "lag(id) OVER w, lead(u, 16) OVER w, lag(n * 2, -3, n) OVER w, first_value(span) OVER w, last_value(id) OVER w",
        "count(*) OVER w, sum(n) OVER w, avg(loose) OVER w, sum(k) FILTER (WHERE b) OVER w, avg(id / 7.0::float8) OVER w",
        "min(url) OVER w, max(n) OVER w, stddev(n) OVER w, avg(span) OVER w, bool_and(b) OVER w, sum(id::int8) OVER w",
    ];
    for window in [
        "PARTITION BY k ORDER BY d",
        "PARTITION BY loose, at",
        "ORDER BY f, u ROWS 3 PRECEDING",
        "PARTITION BY s ORDER BY small DESC ROWS BETWEEN 2 PRECEDING AND 20 FOLLOWING",
        "PARTITION BY at ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
        "PARTITION BY d ORDER BY m ROWS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING",
    ] {
        for (calls, memory) in iproduct!(calls, ["64MB", "64kB"]) {
            sql::set(&mut client, "work_mem", memory)?;
            let query =
                format!("SELECT id, {calls} FROM tied WHERE id % 3 = 0 WINDOW w AS ({window})");
            same_on_path(&mut client, "window", &digest(&query))?;
            same_with_counts(&mut client, &format!("{query} LIMIT 33"))?;
        }
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

#[test]
fn run_conditions_rescans_and_errors_match() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::EagerOptimized)?;
    let queries = [
        "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY d) n FROM tied) x WHERE n <= 2",
        "SELECT * FROM (SELECT id, rank() OVER (ORDER BY d) n FROM tied) x WHERE n < 200",
        "SELECT * FROM (SELECT id, count(*) OVER (PARTITION BY k ORDER BY d) n, rank() OVER (PARTITION BY m ORDER BY id) r FROM tied) x
          WHERE n < 9 AND r < 2000",
        "SELECT g, (SELECT sum(n) FROM (SELECT sum(id) OVER (ORDER BY d) n FROM tied WHERE id < 3000 * g LIMIT 500) x)
           FROM (VALUES (1), (0), (4), (2)) v(g)",
        "SELECT lag(ARRAY[id] || 1) OVER w || 2, lag(ARRAY[id] || 1) OVER w, rank() OVER w FROM tied WINDOW w AS (ORDER BY d)",
        "SELECT sum(n) OVER (ORDER BY d ROWS BETWEEN 9000 PRECEDING AND UNBOUNDED FOLLOWING) FROM tied",
        "SELECT id, sum(n) OVER w, avg(id) OVER (w ROWS 6 PRECEDING), lag(url, 3000) OVER w, lead(url, 2992) OVER w
           FROM tied WINDOW w AS (PARTITION BY b ORDER BY d)",
        "SELECT first_value(repeat(url, id % 500)) OVER w, count(*) OVER () FROM tied WINDOW w AS (ORDER BY repeat(url, id % 500))
          LIMIT 99",
    ];
    for (memory, query) in iproduct!(["64kB", "64MB"], queries) {
        sql::set(&mut client, "work_mem", memory)?;
        same_on_path(&mut client, "window", query)?;
    }
    // The Sort takes 11 MB of files. The window needs only one partition at a time.
    client.batch_execute("SET work_mem = '256kB'; SET temp_file_limit = '15MB'")?;
    let partitioned = "SELECT first_value(pad) OVER w < 'a', count(*) OVER w
                       FROM (SELECT id % 20 p, repeat(md5(id::text), 55) pad FROM tied WHERE id <= 6000 OFFSET 0) x
                       WINDOW w AS (PARTITION BY p)";
    same_on_path(&mut client, "window", partitioned)?;
    client.batch_execute("SET work_mem = '64MB'; RESET temp_file_limit")?;
    let failing = "SELECT sum(1 / (id - 77)) OVER (ORDER BY d), lead(2 / (id - 99)) OVER (ORDER BY d) FROM tied";
    assert!(same(&mut client, failing)?.is_err());

    // These are for the node's own function, which then finds its first row fetched.
    let before = rows_by_path(&mut client, "window")?;
    for call in [
        "sum(id) OVER (ORDER BY d GROUPS 1 PRECEDING)",
        "sum(id) OVER (ORDER BY d ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)",
        "sum(id) OVER (ORDER BY d ROWS -1 PRECEDING)",
        "lag(id, k) OVER (ORDER BY d)",
        "ntile(0) OVER (ORDER BY d)",
        "cume_dist() OVER (ORDER BY d)",
    ] {
        let query = digest(&format!("SELECT {call} FROM tied"));
        let mut run = |jit| sql::with_jit(&mut client, jit, |client| sql::outcome(client, &query));
        assert_eq!(run(true)?, run(false)?, "{call}");
    }
    // Once its store has spilled, the node projects the whole partition after its last row.
    sql::set(&mut client, "work_mem", "64kB")?;
    let projecting =
        "SELECT * FROM (SELECT 1 / (id - 5000), count(*) OVER w, lead(id, 3000) OVER w FROM tied
                       WINDOW w AS (PARTITION BY id > 0 ORDER BY id)) x WHERE count < 3";
    let _ = same(&mut client, projecting)?;
    assert_eq!(rows_by_path(&mut client, "window")?, before);
    cluster.stop()
}
