//! Looking ahead of a heap scan: for its pages, and for the rows of the page that it is on.

use anyhow::Result;
use testbed::sql;

use crate::scans::{EXPLAINED, same, same_on_path, start};
use crate::support::{Mode, rows_by_path, taking_rows, test_in_modes};

test_in_modes!(pages_are_prefetched { stitched: Mode::Baseline, switching: Mode::SwitchAfter(70) });

fn pages_are_prefetched(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(EXPLAINED)?;
    let rows =
        "WITH (fillfactor = 10) AS SELECT g AS id, g % 97 AS k FROM generate_series(1, 40000) g";
    client.batch_execute(&format!(
        "CREATE TABLE sparse {rows}; CREATE INDEX ON sparse (k);
         CREATE TEMP TABLE local {rows}; CREATE INDEX ON local (k); ANALYZE"
    ))?;
    let sum = "SELECT sum(id) FROM sparse WHERE k < 30";
    client.batch_execute("SET enable_indexscan = off; SET enable_bitmapscan = off")?;
    same_on_path(&mut client, "sequential_ahead", sum)?;

    client.batch_execute("RESET enable_bitmapscan; SET enable_seqscan = off")?;
    for work_mem in ["4MB", "64kB"] {
        sql::set(&mut client, "work_mem", work_mem)?;
        for query in [
            sum,
            // Each bitmap is freed while the look ahead is in the middle of it.
            "SELECT g, x.* FROM generate_series(0, 99) g, LATERAL (SELECT * FROM sparse WHERE k = g LIMIT g) x",
        ] {
            same_on_path(&mut client, "bitmap_ahead", query)?;
        }
    }
    // A temporary table's buffers are not in the shared table.
    let before = rows_by_path(&mut client, "bitmap_ahead")?;
    same_on_path(&mut client, "bitmap_pages", &sum.replace("sparse", "local"))?;
    assert_eq!(rows_by_path(&mut client, "bitmap_ahead")?, before);
    cluster.stop()
}

test_in_modes!(a_rejected_row_is_tested_once {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(70),
});

fn a_rejected_row_is_tested_once(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute(EXPLAINED)?;
    client.batch_execute(
        "CREATE TABLE large AS SELECT g AS id FROM generate_series(1, 40000) g;
         CREATE TABLE facts AS SELECT g AS id, g % 40000 AS k, nullif(g % 7, 0) AS small,
                CASE g % 9 WHEN 0 THEN 'NaN' WHEN 1 THEN 1e50 ELSE g % 5 END AS n,
                timestamptz '2024-01-01 00:00+00' + g % 24 * interval '1 hour' AS at
           FROM generate_series(1, 200000) g;
         ANALYZE; SET enable_mergejoin = off; SET enable_sort = off; SET work_mem = '64MB'",
    )?;
    let joined = "FROM facts f JOIN large l ON l.id = f.k";
    for query in [
        format!("SELECT count(*), sum(l.id) {joined} WHERE n * 2 > 3 AND small <> 2"),
        format!("SELECT f.id {joined} WHERE small > 1 LIMIT 20000"),
        format!("SELECT k, count(*) {joined} WHERE small > 1 GROUP BY 1"),
        "SELECT k, sum(id) FROM facts WHERE n > 1 GROUP BY 1".into(),
    ] {
        same_on_path(&mut client, "rejected_ahead", &query)?;
    }
    let failing = format!("SELECT count(*) {joined} WHERE small > 1 AND 7 / (f.id - 150001) <> 1");
    assert!(taking_rows(&mut client, "probe", |client| same(client, &failing))?.is_err());

    // Each row changes what the qual gives for the next.
    let before = rows_by_path(&mut client, "rejected_ahead")?;
    let unsteady = format!(
        "SET timezone = UTC;
         SELECT count(set_config('timezone', 'Etc/GMT+' || f.id % 9, false)) {joined} WHERE at::date <> '2023-12-31'"
    );
    taking_rows(&mut client, "probe", |client| same(client, &unsteady))?.unwrap();
    assert_eq!(rows_by_path(&mut client, "rejected_ahead")?, before);
    cluster.stop()
}
