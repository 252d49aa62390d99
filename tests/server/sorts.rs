//! Sorts leave ties where PostgreSQL's own does, in memory and on tape.

use anyhow::{Context, Result};
use postgres::Client;
use testbed::{Cluster, sql};

use crate::scans::{EXPLAINED, same, same_on_path};
use crate::support::{
    Mode, PARALLEL, check_no_fallbacks, connect, has_icu, rows_by_path, taking_rows, test_in_modes,
};

/// Each column has many ties, which `id` tells apart.
const TABLE: &str = "
    SET jit = off;
    CREATE TYPE mood AS ENUM ('low', 'high');
    COMMIT; ALTER TYPE mood ADD VALUE 'level' BEFORE 'high'; COMMIT;
    CREATE TABLE tied AS SELECT g AS id, nullif(h % 40, 7) AS k, (h % 3)::int2 AS small, nullif(h % 3, 1) = 0 AS b,
        (ARRAY[-9223372036854775807 - 1, 0, 9223372036854775807, NULL])[1 + abs(h % 4)] AS extreme, (h % 500)::oid AS o,
        (ARRAY['NaN', '-NaN', '0', '-0', '1.5', '-1.5', 'Infinity', '-Infinity', NULL]::float8[])[1 + abs(h % 9)] AS f,
        (h % 900 / 4.0)::numeric(9, 2) AS n, CASE WHEN g = 9000 THEN 'NaN' ELSE round(h % 20, g / 2500) END AS loose,
        date '2020-01-01' + h % 90 AS d, timestamptz '2020-01-01' + h % 700 * interval '37 days 0.3 s' AS at,
        md5((h % 50)::text)::uuid AS u, (enum_range(NULL::mood))[abs(h % 4)] AS m, h % 9 * interval '10 days' + h % 2 * interval '1 month' AS span,
        (ARRAY['a', 'B', 'é', 'A ', '', 'https://example.org/'])[1 + abs(h % 7)] || h % 30 || repeat('x', CASE g % 999 WHEN 0 THEN 9000 ELSE 0 END) AS s,
        'https://example.org/' || h % 9000 AS url, point(g, g) AS spot
      FROM generate_series(1, 12000) g, hashint4(g) h;
    ANALYZE tied; RESET jit";

pub fn start(mode: Mode) -> Result<(Cluster, Client)> {
    let cluster = mode.cluster().set("max_parallel_workers_per_gather", "0").start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(&format!("{TABLE}; {EXPLAINED}"))?;
    Ok((cluster, client))
}

/// The rows in their order, in few bytes.
pub fn digest(query: &str) -> String {
    format!("SELECT md5(string_agg(x::text, '')) FROM ({query}) x")
}

test_in_modes!(ties_are_in_the_same_order {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(777),
});

fn ties_are_in_the_same_order(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    let mut exact = vec![
        "k",
        "k DESC, small",
        "b NULLS FIRST, d DESC, n",
        "n DESC NULLS LAST, o",
        "f::float4 DESC, m",
        "u, span DESC",
        "loose, k",
        "small, left(s, 30) COLLATE \"C\" DESC",
        "s::char(5), at",
        "url",
    ];
    if has_icu() {
        let blind = "provider = icu, locale = '@colStrength=primary', deterministic = false";
        client.batch_execute(&format!("CREATE COLLATION blind ({blind})"))?;
        exact.push("left(s, 2) COLLATE blind, k");
    }
    let prefixed = [
        "extreme",
        "f DESC, k",
        "at, extreme DESC, k",
        "k, ARRAY[small]",
        "small, url",
        "small, s",
    ];
    for work_mem in ["64MB", "1MB", "100kB"] {
        sql::set(&mut client, "work_mem", work_mem)?;
        for (path, orders) in [("sort_by_keys", &exact[..]), ("sort_by_prefixes", &prefixed)] {
            // A short run has too few repeats to be ranked.
            let path = if work_mem == "100kB" { "sort" } else { path };
            for order in orders {
                same_on_path(
                    &mut client,
                    path,
                    &digest(&format!("SELECT id FROM tied ORDER BY {order}")),
                )?;
            }
        }
        for column in ["k", "f", "loose", "s", "extreme"] {
            same_on_path(
                &mut client,
                "sort",
                &digest(&format!("SELECT {column} FROM tied ORDER BY 1 DESC")),
            )?;
        }
        for order in ["ARRAY[k]", "id / 9", "least(id, 9000 - id) / 9"] {
            let query = format!("SELECT * FROM tied ORDER BY {order}");
            same_on_path(&mut client, "sort", &digest(&query))?;
        }
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

/// PostgreSQL's quicksort is the oracle for ours, on seeded inputs of every size and shape.
#[test]
fn any_input_gets_the_same_permutation() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    for key in [
        "hashint4(g * rows) % spread",
        "CASE WHEN g < rows THEN g / spread ELSE -1 END",
        "-g / spread",
        "abs(g - rows / 2) / spread",
        "g % spread",
        "CASE WHEN hashint4(g * rows) % 40 = 0 THEN hashint4(g) % spread ELSE 0 END",
    ] {
        let sorted = format!("SELECT g FROM generate_series(1, rows) g ORDER BY {key}");
        let query = format!(
            "SELECT rows, spread, md5(ARRAY({sorted})::text) FROM unnest('{{1, 2, 5, 60, 9999}}'::int[]) spread,
                 (SELECT generate_series(0, 70) UNION ALL SELECT generate_series(250, 4000, 131)) x(rows)"
        );
        taking_rows(&mut client, "sort_by_keys", |client| same(client, &query))
            .context(key)?
            .unwrap();
    }
    cluster.stop()
}

test_in_modes!(sorts_match_wherever_they_are {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(777),
});

fn sorts_match_wherever_they_are(mode: Mode) -> Result<()> {
    let (mut cluster, mut client) = start(mode)?;
    client.batch_execute("CREATE INDEX ON tied (k); SET enable_hashagg = off")?;
    for work_mem in ["64MB", "100kB"] {
        sql::set(&mut client, "work_mem", work_mem)?;
        for order in ["small", "n DESC, d", "f NULLS FIRST", "s DESC", "loose"] {
            let query = format!("SELECT id, u FROM tied ORDER BY {order} LIMIT 30 OFFSET 9");
            same_on_path(&mut client, "beyond_bound", &query)?;
        }
        for query in [
            "SELECT id FROM tied ORDER BY d LIMIT 7000",
            "SELECT id FROM tied ORDER BY d FETCH FIRST 5 ROWS WITH TIES",
            "SELECT b, array_agg(id ORDER BY d, small), string_agg(s, '' ORDER BY s) FROM tied GROUP BY b",
            "SELECT array_agg(DISTINCT loose), count(DISTINCT (k, d)) FROM tied",
            "SELECT percentile_disc(ARRAY[0.1, 0.5]) WITHIN GROUP (ORDER BY loose), mode() WITHIN GROUP (ORDER BY f DESC) FROM tied",
            "SELECT DISTINCT ON (d) id FROM tied ORDER BY d, small DESC",
        ] {
            same_on_path(&mut client, "sort_by_keys", &digest(query))
                .or_else(|_| same_on_path(&mut client, "sort_by_prefixes", &digest(query)))?;
        }
        same_on_path(
            &mut client,
            "duplicate",
            &digest("SELECT DISTINCT ON (loose, s) id FROM tied ORDER BY loose, s"),
        )?;

        // The join marks and restores its inner sort.
        client.batch_execute("SET enable_hashjoin = off; SET enable_nestloop = off")?;
        let merged = "SELECT x.id, y.id FROM tied x JOIN tied y USING (at) WHERE x.id < 900";
        same_on_path(&mut client, "sort_by_keys", &digest(merged))?;
        let cursor = "BEGIN; DECLARE c SCROLL CURSOR FOR SELECT id FROM tied ORDER BY d; MOVE 5000 IN c;
            FETCH BACKWARD 9 FROM c; FETCH 20 FROM c; FETCH LAST FROM c; FETCH 2 FROM c; FETCH PRIOR FROM c; COMMIT";
        taking_rows(&mut client, "sort_by_keys", |client| same(client, cursor))?.unwrap();

        client.batch_execute("SET enable_sort = off")?;
        let before = rows_by_path(&mut client, "sort_by_keys")?;
        same(&mut client, &digest("SELECT id FROM tied WHERE small <> 9 ORDER BY k, d DESC"))?
            .unwrap();
        assert!(rows_by_path(&mut client, "sort_by_keys")? > before, "an incremental sort");
        client.batch_execute("RESET enable_sort")?;
    }
    client.batch_execute(PARALLEL)?;
    let gathered = digest("SELECT id FROM tied ORDER BY d, id");
    taking_rows(&mut client, "sort_by_keys", |client| same(client, &gathered))?.unwrap();
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}
