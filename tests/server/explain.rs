//! What `jit_provider.explain()` and `EXPLAIN (JIT_PROVIDER)` tell of a plan.

use anyhow::Result;
use postgres::Client;
use serde_json::Value;
use testbed::sql::{self, literal};

use crate::support::{Mode, QUERY, installation, start_with_table};

fn notes(client: &mut Client, query: &str) -> Result<String> {
    let lines = "string_agg(DISTINCT concat(node_id, ' ', node, ': ', note), E'\\n')";
    sql::value(client, &format!("SELECT {lines} FROM jit_provider.explain({})", literal(query)))
}

#[test]
fn every_node_has_its_place_and_every_slow_function_its_name() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Adaptive.cluster())?;
    let notes =
        notes(&mut client, "SELECT initcap(a::text) FROM t WHERE sqrt(b) > 1 ORDER BY a LIMIT 3")?;
    for expected in [
        "0 Limit: in no loop: PostgreSQL runs nodes of this kind",
        "1 Sort: in the loop of node 2; a stand-in",
        "2 SeqScan: in the loop of node 2; no fast path: sqrt(double precision)",
        "2 SeqScan: in the loop of node 2; no fast path: initcap(text)",
    ] {
        assert!(notes.contains(expected), "{expected}\n{notes}");
    }
    cluster.stop()
}

#[test]
fn parameters_and_statements_that_wrap_a_query_are_taken() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Adaptive.cluster())?;
    client.batch_execute(&format!(
        "PREPARE p(int) AS SELECT sum(a * 2) FROM t WHERE b > $1; CREATE MATERIALIZED VIEW v AS {QUERY} WITH NO DATA;
         CREATE TABLE parted (a int) PARTITION BY LIST (a); CREATE TABLE one PARTITION OF parted FOR VALUES IN (1);
         CREATE TABLE others PARTITION OF parted DEFAULT"
    ))?;
    let expected = notes(&mut client, QUERY)?;
    for query in [
        "SELECT sum(a * $2) FROM t WHERE b > $1",
        "EXECUTE p(1 + 1)",
        "CREATE TABLE made AS EXECUTE p('2')",
        &format!("CREATE TABLE made AS {QUERY}"),
        "SELECT sum(a * 2) INTO made FROM t WHERE b > 2",
        "REFRESH MATERIALIZED VIEW v",
    ] {
        assert_eq!(notes(&mut client, query)?, expected, "{query}");
    }
    assert_eq!(
        notes(&mut client, "SELECT * FROM parted WHERE a = $1")?.matches("SeqScan loop").count(),
        2
    );
    assert!(notes(&mut client, "SELECT a + 1 INTO made FROM t UNION SELECT 2")?.contains("loop"));
    for wrong in ["EXECUTE p", "EXECUTE p(now())", "EXECUTE q", "REFRESH MATERIALIZED VIEW t"] {
        assert!(notes(&mut client, wrong).is_err(), "{wrong}");
    }
    let changes = "SELECT to_regclass('made') IS NOT NULL OR ispopulated FROM pg_matviews";
    assert_eq!(sql::value(&mut client, changes)?, "f");
    cluster.stop()
}

#[test]
fn the_option_of_18_shows_pipeline_tier_and_rows() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Baseline.cluster())?;
    let explain = |options: &str| format!("EXPLAIN (JIT_PROVIDER{options}) {QUERY}");
    if installation().release.major < 18 {
        assert!(sql::outcome(&mut client, &explain(""))?.is_err());
        return cluster.stop();
    }
    for (mode, tier) in [(Mode::Baseline, "stencils"), (Mode::Eager, "llvm")] {
        client.batch_execute(&mode.statements())?;
        let shown: Value =
            serde_json::from_str(&sql::value(&mut client, &explain(", ANALYZE, FORMAT json"))?)?;
        let (aggregation, scan) = (&shown[0]["Plan"], &shown[0]["Plan"]["Plans"][0]);
        for (node, rows) in [(aggregation, 11_000..=11_428), (scan, 19_000..=20_000)] {
            assert_eq!((&node["JIT Pipeline"][0], &node["JIT Tier"]), (&"1".into(), &tier.into()));
            assert!(rows.contains(&node["JIT Compiled Rows"].as_u64().unwrap()), "{node}");
        }
    }
    for (options, expected) in
        [("", true), (" off", false), (", FORMAT xml", true), (", FORMAT yaml", true)]
    {
        let shown = format!("{:?}", sql::outcome(&mut client, &explain(options))?.unwrap());
        assert_eq!(shown.contains("Pipeline"), expected, "{shown}");
    }
    cluster.stop()
}
