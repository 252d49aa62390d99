//! Other extensions, and functions that run queries of their own, work as they do without us.

use anyhow::Result;
use itertools::iproduct;
use testbed::{Stage, sql};

use crate::inlining::install_probe;
use crate::support::{Mode, check_no_fallbacks, compiled, connect, installation};
use crate::support::{same_as_interpreter, start_with_table};

#[test]
fn a_wrapper_of_a_node_sees_all_its_rows() -> Result<()> {
    let stage = Stage::new(installation())?;
    install_probe(&stage, 1)?;
    let builder = Mode::Adaptive.cluster_of(&stage).set("max_parallel_workers_per_gather", "0");
    let (mut cluster, mut client) = start_with_table(builder)?;
    client.batch_execute(
        "CREATE FUNCTION wrap(appends bool, outermost bool) RETURNS void LANGUAGE c AS 'probe', 'probe_wrap_nodes';
         CREATE FUNCTION rows_seen() RETURNS int8 LANGUAGE c AS 'probe', 'probe_rows_seen';
         CREATE TABLE child () INHERITS (t); INSERT INTO child TABLE t; ANALYZE; SET enable_nestloop = off",
    )?;
    let queries = [
        "SELECT sum(a) FROM t WHERE b > 2",
        "SELECT b, sum(a) FROM t GROUP BY b",
        "SELECT a FROM t JOIN (VALUES (1), (2)) v(a) USING (a)",
    ];
    let modes = [Mode::Baseline, Mode::EagerOptimized, Mode::SwitchAfter(9)];
    for (mode, query, appends, outermost) in iproduct!(modes, queries, [false, true], [false, true])
    {
        client.batch_execute(&mode.statements())?;
        let counted = format!("SELECT wrap({appends}, {outermost}); {query}; SELECT rows_seen()");
        let rows = same_as_interpreter(&mut client, &counted)?.unwrap();
        assert_ne!(rows.last(), Some(&vec![Some("0".into())]));
    }
    cluster.stop()
}

#[test]
fn a_backends_first_query_may_run_under_an_error_cleanup() -> Result<()> {
    let stage = Stage::new(installation())?;
    install_probe(&stage, 1)?;
    for preloaded in ["jit_provider", ""] {
        let builder = Mode::Eager.cluster_of(&stage).set("shared_preload_libraries", preloaded);
        let (mut cluster, mut client) = start_with_table(builder)?;
        client.batch_execute(
            "CREATE PROCEDURE with_cleanup(text) LANGUAGE c AS 'probe', 'probe_with_cleanup'",
        )?;
        let mut fresh = cluster.connect()?;
        fresh.batch_execute("CALL with_cleanup('SELECT sum(a) FROM t')")?;
        assert!(sql::stat(&mut fresh, "tier_changes")? > 0);
        cluster.stop()?;
    }
    Ok(())
}

/// The planner runs `bound()` for an estimate, and the executor runs it to prune partitions.
#[test]
fn explain_shows_only_its_own_statement_whatever_that_runs() -> Result<()> {
    let mut cluster = Mode::Eager.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "CREATE TABLE other (x int); CREATE TABLE parted (a int) PARTITION BY LIST (a);
         CREATE TABLE one PARTITION OF parted FOR VALUES IN (1); CREATE TABLE two PARTITION OF parted DEFAULT",
    )?;
    let inner = "SELECT x + 1, count(*) FROM other WHERE x > 5 GROUP BY 1";
    let shown = "SELECT node_id, node, note FROM jit_provider.explain('SELECT a + 1 FROM parted WHERE a <= bound()')";
    let mut outputs = Vec::new();
    for statement in [
        "SELECT 1".into(),
        inner.into(),
        format!("EXPLAIN {inner}"),
        format!("SELECT count(*) FROM jit_provider.explain({})", sql::literal(inner)),
    ] {
        client.batch_execute(&format!(
            "CREATE OR REPLACE FUNCTION nested() RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE {}; END $$;
             CREATE OR REPLACE FUNCTION bound() RETURNS int STABLE LANGUAGE plpgsql
                 AS 'BEGIN PERFORM nested(); RETURN 1; END'",
            sql::literal(&statement)
        ))?;
        outputs.push(compiled(&mut client, |client| Ok(sql::rows(client, shown)?))?);
    }
    assert!(
        outputs[0].len() > 2 && outputs.iter().all(|output| *output == outputs[0]),
        "{outputs:?}"
    );
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}
