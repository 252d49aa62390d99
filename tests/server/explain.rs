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
        "PREPARE p(int, int) AS SELECT sum(a * $2) FROM t WHERE b > $1",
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
fn what_pg_stat_statements_makes_of_typed_literals_is_taken() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Adaptive.cluster())?;
    client.batch_execute(r#"CREATE TABLE "date $1" (at timestamptz)"#)?;
    let query = r#"SELECT EXTRACT( $1 FROM at), at AT TIME ZONE $2 /* it's */ FROM "date $1"
                    WHERE at > now() - interval $3 day AND at < DATE $4 AND at <> timestamp with time zone $5"#;
    assert!(notes(&mut client, query)?.contains("SeqScan loop"));
    cluster.stop()
}

#[test]
fn a_view_is_planned_as_its_owner_and_only_for_a_role_that_may_refresh_it() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Adaptive.cluster())?;
    client.batch_execute(
        "CREATE ROLE owner; CREATE ROLE other; CREATE SCHEMA AUTHORIZATION owner; GRANT USAGE ON SCHEMA owner TO other;
         GRANT SELECT ON t TO owner, other; SET ROLE owner;
         CREATE FUNCTION folded() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
             ASSERT current_user = 'owner'; PERFORM set_config('work_mem', '77kB', false); RETURN 1; END $$;
         CREATE MATERIALIZED VIEW v AS SELECT sum(a + folded()) FROM t WITH NO DATA; RESET ROLE",
    )?;
    let refresh = "REFRESH MATERIALIZED VIEW owner.v";
    client.batch_execute("BEGIN")?;
    assert!(notes(&mut client, refresh)?.contains("SeqScan loop"));
    let unchanged = "SELECT current_user = session_user AND current_setting('work_mem') <> '77kB'";
    assert_eq!(sql::value(&mut client, unchanged)?, "t");
    client.batch_execute("COMMIT; SET ROLE other")?;
    let refusal = |client: &mut Client, statement: &str| {
        client.batch_execute(statement).unwrap_err().as_db_error().unwrap().message().to_owned()
    };
    assert_eq!(
        refusal(&mut client, &format!("SELECT jit_provider.explain('{refresh}')")),
        refusal(&mut client, refresh)
    );
    cluster.stop()
}

#[test]
fn a_scan_that_only_projects_has_a_loop_only_in_the_modes_that_give_it_one() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Adaptive.cluster())?;
    let query = "SELECT a + 1 FROM t";
    assert_eq!(
        notes(&mut client, query)?,
        "0 SeqScan: in no loop: there is nothing to fuse it with"
    );
    client.batch_execute(&Mode::Baseline.statements())?;
    assert!(notes(&mut client, query)?.contains("0 SeqScan loop: fused projection"));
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
