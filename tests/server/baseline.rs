//! The copy-and-patch tier: its memory, its limits, and its place between the other two.

use anyhow::Result;
use itertools::Itertools;
use postgres::Client;
use testbed::{Cluster, files, sql};

use crate::support::{self, Mode, connect, eventually, pid, same_as_interpreter, stat};

fn start(mode: Mode) -> Result<(Cluster, Client)> {
    let cluster = mode.cluster().set("max_parallel_workers_per_gather", "0").start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "SET jit = off; CREATE TABLE t AS SELECT g AS a, g % 7 AS b FROM generate_series(1, 40000) g;
         ANALYZE t; RESET jit",
    )?;
    Ok((cluster, client))
}

/// The permissions of each anonymous mapping that is executable.
fn code_mappings(client: &mut Client) -> Result<Vec<String>> {
    let maps = files::read(format!("/proc/{}/maps", pid(client)?))?;
    let anonymous = maps.lines().filter_map(|line| line.split_whitespace().collect_tuple());
    Ok(anonymous
        .map(|(_, mode, _, _, _)| mode.to_owned())
        .filter(|mode| mode.contains('x'))
        .collect())
}

#[test]
fn it_needs_no_llvm_and_reuses_its_code_for_other_literals() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    same_as_interpreter(
        &mut client,
        "SELECT b, sum(a) FROM t WHERE a % 3 = 1 GROUP BY b ORDER BY b",
    )?
    .unwrap();
    let made = stat(&mut client, "baseline_compilations")?;
    let pipelines = stat(&mut client, "compiled_scans")?;
    same_as_interpreter(
        &mut client,
        "SELECT b, sum(a) FROM t WHERE a % 5 = 2 GROUP BY b ORDER BY b",
    )?
    .unwrap();
    assert!(made > 0 && pipelines > 0);
    assert_eq!(stat(&mut client, "compiled_scans")?, 2 * pipelines);
    assert_eq!(stat(&mut client, "baseline_compilations")?, made);
    assert_eq!(stat(&mut client, "compilations")?, 0);
    cluster.stop()
}

#[test]
fn its_memory_is_pooled_bounded_never_writable_and_kept_while_in_use() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    client.batch_execute("BEGIN; DECLARE open CURSOR FOR SELECT a * 2 FROM t; FETCH open")?;
    for terms in 1..400 {
        let query = format!("SELECT a{} FROM t LIMIT 1", " + a".repeat(terms));
        assert_eq!(sql::value(&mut client, &query)?, (terms + 1).to_string());
    }
    assert!(stat(&mut client, "baseline_compilations")? >= 400);
    let mappings = code_mappings(&mut client)?;
    assert!(
        (1..50).contains(&mappings.len()) && mappings.iter().all(|mode| mode == "r-xp"),
        "{mappings:?}"
    );
    client.batch_execute("SELECT jit_provider.reset(); SELECT a - b FROM t LIMIT 1")?;
    assert_eq!(sql::value(&mut client, "FETCH open")?, "4");
    cluster.stop()
}

#[test]
fn what_it_cannot_improve_is_interpreted_and_counted() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline)?;
    client.batch_execute("SELECT jit_provider.reset(); SELECT current_user")?;
    assert_eq!(support::fallbacks(&mut client)?, ["no_gain"]);
    assert_eq!(stat(&mut client, "tier_changes")?, 0);
    cluster.stop()
}

#[test]
fn adaptive_mode_runs_stencils_until_llvm_has_its_code() -> Result<()> {
    for scans in ["on", "off"] {
        let (mut cluster, mut client) = start(Mode::Adaptive)?;
        sql::set(&mut client, "jit_provider.compile_scans", scans)?;
        let query = "SELECT a FROM t WHERE a * b = 6 ORDER BY ctid";
        same_as_interpreter(&mut client, query)?.unwrap();
        assert_eq!(stat(&mut client, "baseline_changes")?, stat(&mut client, "tier_changes")?);
        assert_eq!(stat(&mut client, "compilations")?, 0);
        eventually("the query runs LLVM's code", || {
            same_as_interpreter(&mut client, query)?.unwrap();
            Ok(stat(&mut client, "tier_changes")? > stat(&mut client, "baseline_changes")?)
        })?;
        cluster.stop()?;
    }
    Ok(())
}

#[test]
fn one_execution_goes_through_all_three_tiers_and_counts_as_one_function() -> Result<()> {
    for scans in ["on", "off"] {
        let (mut cluster, mut client) = start(Mode::SwitchAfter(1000))?;
        sql::set(&mut client, "jit_provider.compile_scans", scans)?;
        let query = "SELECT * FROM t WHERE a * b = 6";
        same_as_interpreter(&mut client, query)?.unwrap();
        assert_eq!(
            (stat(&mut client, "baseline_changes")?, stat(&mut client, "tier_changes")?),
            (1, 2)
        );
        let plan = sql::value(&mut client, &format!("EXPLAIN (ANALYZE, FORMAT JSON) {query}"))?;
        assert!(plan.contains("\"Functions\": 1,"), "{plan}");
        cluster.stop()?;
    }
    Ok(())
}
