//! The provider's contract with the server: loading, settings and EXPLAIN.

use std::fs;

use anyhow::Result;
use postgres::Client;
use serde_json::Value;
use testbed::settings::EAGER;
use testbed::{Cluster, files, sql};

use crate::support::{Mode, PARALLEL, QUERY, TABLE, connect, installation, same_as_interpreter};
use crate::support::{programs, start_with_table, stat};

fn explain(client: &mut Client, options: &str) -> Result<Value> {
    let plan = sql::value(client, &format!("EXPLAIN (FORMAT JSON {options}) {QUERY}"))?;
    Ok(serde_json::from_str::<Value>(&plan)?[0].take())
}

pub fn not_preloaded() -> testbed::cluster::Builder {
    Cluster::builder(installation())
        .set("jit_provider", "jit_provider")
        .set("jit_above_cost", "0")
        .settings(EAGER)
}

#[test]
fn it_needs_neither_preloading_nor_the_extension() -> Result<()> {
    let mut cluster = not_preloaded().start()?;
    let mut client = cluster.connect()?;
    client.batch_execute(TABLE)?;
    let jit = explain(&mut client, ", ANALYZE")?["JIT"].take();
    assert!(
        jit["Functions"].as_u64() >= Some(3) && jit["Timing"]["Emission"].as_f64() > Some(0.0),
        "{jit}"
    );
    let mut client = connect(&cluster)?;
    client.batch_execute(PARALLEL)?;
    same_as_interpreter(&mut client, QUERY)?.unwrap();
    assert_eq!(
        sql::value(&mut client, "SELECT active AND NOT preloaded FROM jit_provider.status()")?,
        "t"
    );
    cluster.stop()
}

#[test]
fn plain_explain_counts_functions_and_generates_no_code() -> Result<()> {
    // A scan's loop is decoded only once the scan runs, and would be one function more.
    let (mut cluster, mut client) =
        start_with_table(Mode::EagerOptimized.cluster().set("jit_provider.compile_scans", "off"))?;
    let before = stat(&mut client, "compilations")?;
    let planned = explain(&mut client, "")?["JIT"]["Functions"].take();
    assert_eq!(stat(&mut client, "compilations")?, before);
    let jit = explain(&mut client, ", ANALYZE")?["JIT"].take();
    assert_eq!(jit["Functions"], planned);
    assert_eq!(stat(&mut client, "compilations")? - before, planned.as_i64().unwrap());
    assert!(
        ["Optimization", "Emission"].iter().all(|phase| jit["Timing"][phase].as_f64() > Some(0.0)),
        "{jit}"
    );
    for (format, section) in [("TEXT", "JIT:"), ("XML", "<JIT>"), ("YAML", "JIT:")] {
        let plan = sql::rows(&mut client, &format!("EXPLAIN (ANALYZE, FORMAT {format}) {QUERY}"))?;
        assert!(plan.concat().iter().flatten().any(|line| line.contains(section)), "{plan:?}");
    }
    cluster.stop()
}

#[test]
fn explain_includes_the_workers() -> Result<()> {
    let (mut cluster, mut client) =
        start_with_table(Mode::Eager.cluster().set("jit_provider.compile_scans", "off"))?;
    client.batch_execute(PARALLEL)?;
    let leader = explain(&mut client, "")?["JIT"]["Functions"].as_u64().unwrap();
    let plan = explain(&mut client, ", ANALYZE, VERBOSE")?;
    let workers = plan["Plan"]["Plans"][0]["Plans"][0]["Workers"].as_array().unwrap();
    let theirs: u64 =
        workers.iter().map(|worker| worker["JIT"]["Functions"].as_u64().unwrap()).sum();
    assert!(theirs > 0);
    assert_eq!(plan["JIT"]["Functions"], leader + theirs);
    cluster.stop()
}

#[test]
fn the_standard_settings_switch_things_off() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::EagerOptimized.cluster())?;
    for (name, value) in [("jit", "off"), ("jit_expressions", "off"), ("jit_above_cost", "1e9")] {
        client.batch_execute(&format!("SET {name} = {value}"))?;
        assert_eq!(explain(&mut client, ", ANALYZE")?["JIT"], Value::Null, "{name}");
        client.batch_execute("RESET ALL")?;
    }
    assert!(programs(&mut client, QUERY)?.contains("fetch heap"));
    client.batch_execute("SET jit_tuple_deforming = off")?;
    assert!(!programs(&mut client, QUERY)?.contains("fetch heap"));
    same_as_interpreter(&mut client, QUERY)?.unwrap();

    let tiers =
        "SELECT string_agg(DISTINCT concat(tier, ' ', inlining), ', ') FROM jit_provider.cache";
    for (optimize, inline, expected) in [("0", "1e9", "optimized f"), ("1e9", "0", "unoptimized t")]
    {
        sql::set(&mut client, "jit_optimize_above_cost", optimize)?;
        sql::set(&mut client, "jit_inline_above_cost", inline)?;
        client.batch_execute(&format!("SELECT jit_provider.reset(); {QUERY}"))?;
        assert_eq!(sql::value(&mut client, tiers)?, expected);
    }
    cluster.stop()
}

#[test]
fn bitcode_is_dumped_even_for_cached_code() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::EagerOptimized.cluster())?;
    client.batch_execute(&format!("{QUERY}; SET jit_dump_bitcode = on; {QUERY}"))?;
    let dumps = files::matching(&cluster.data_dir(), "", ".bc")?;
    assert_eq!(dumps.len(), 2);
    assert_eq!(files::matching(&cluster.data_dir(), "", ".optimized.bc")?.len(), 1);
    for dump in dumps {
        assert!(fs::read(dump)?.starts_with(b"BC\xc0\xde"));
    }
    cluster.stop()
}

#[test]
fn an_old_snapshot_sees_nulls_in_a_column_that_is_now_not_null() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::EagerOptimized.cluster())?;
    client.batch_execute(
        "CREATE TABLE n (a int, b text, c int); INSERT INTO n VALUES (NULL, NULL, 1), (2, 'two', 2);
         ALTER TABLE n ADD d text",
    )?;
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")?;
    cluster.connect()?.batch_execute(
        "UPDATE n SET a = 0, b = '', d = '';
         ALTER TABLE n ALTER a SET NOT NULL, ALTER b SET NOT NULL, ALTER d SET NOT NULL",
    )?;
    for query in [
        "SELECT a + 1, length(b), c FROM n",
        "SELECT c FROM n WHERE length(d) IS NULL AND c > 0",
        "SELECT upper(b) FROM n WHERE c < 5",
    ] {
        assert_eq!(same_as_interpreter(&mut client, query)?.unwrap().len(), 2);
    }
    cluster.stop()
}

/// The suites do not reach every opcode, and one that is not read would only be a fallback.
#[test]
fn every_opcode_of_the_server_is_read() -> Result<()> {
    let header = files::read(installation().includedir_server.join("executor/execExpr.h"))?;
    let sources = files::matching(&files::repository().join("src/pg/read_step"), "", ".rs")?;
    let source = sources.iter().map(files::read).collect::<Result<Vec<_>>>()?;
    let is_built = |item: &&str| {
        let since = |cfg: &str| Some(item.strip_prefix(cfg)?[..2].parse::<u32>().unwrap());
        let major = installation().release.major;
        since("since_pg").is_none_or(|first| major >= first)
            && since("not(since_pg").is_none_or(|first| major < first)
    };
    let reader =
        String::from_iter(source.iter().flat_map(|file| file.split("\n#[cfg(")).filter(is_built));
    let opcodes = header.lines().filter_map(|line| line.strip_prefix('\t')?.strip_suffix(','));
    let opcodes =
        Vec::from_iter(opcodes.filter(|name| name.starts_with("EEOP_") && *name != "EEOP_LAST"));
    assert!(opcodes.len() >= 90);
    let is_read = |name: &&str| reader.split_whitespace().any(|word| word == *name);
    assert_eq!(opcodes.into_iter().find(|name| !is_read(name)), None);
    Ok(())
}
