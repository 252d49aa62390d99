//! The provider's contract with the server: loading, settings, EXPLAIN and releases.

use std::{env, fs};

use anyhow::Result;
use postgres::Client;
use serde_json::Value;
use xtask::settings::EAGER;
use xtask::sql::{self, literal};
use xtask::{Cluster, Installation, OLDER_PG_CONFIG, files};

use crate::support::{Mode, PARALLEL, connect, installation, same_as_interpreter, stat};

const TABLE: &str =
    "CREATE TABLE t AS SELECT g AS a, g % 7 AS b FROM generate_series(1, 20000) g; ANALYZE t";
const QUERY: &str = "SELECT sum(a * 2) FROM t WHERE b > 2";

fn explain(client: &mut Client, options: &str) -> Result<Value> {
    let plan = sql::value(client, &format!("EXPLAIN (FORMAT JSON {options}) {QUERY}"))?;
    Ok(serde_json::from_str::<Value>(&plan)?[0].take())
}

fn start(builder: xtask::cluster::Builder) -> Result<(Cluster, Client)> {
    let cluster = builder.start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(TABLE)?;
    Ok((cluster, client))
}

fn not_preloaded(server: &Installation) -> xtask::cluster::Builder {
    Cluster::builder(server)
        .set("jit_provider", "jit_provider")
        .set("jit_above_cost", "0")
        .settings(EAGER)
}

#[test]
fn it_needs_neither_preloading_nor_the_extension() -> Result<()> {
    let mut cluster = not_preloaded(installation()).start()?;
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
        start(Mode::EagerOptimized.cluster().set("jit_provider.compile_scans", "off"))?;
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
        start(Mode::Eager.cluster().set("jit_provider.compile_scans", "off"))?;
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
    let (mut cluster, mut client) = start(Mode::EagerOptimized.cluster())?;
    for (name, value) in [("jit", "off"), ("jit_expressions", "off"), ("jit_above_cost", "1e9")] {
        client.batch_execute(&format!("SET {name} = {value}"))?;
        assert_eq!(explain(&mut client, ", ANALYZE")?["JIT"], Value::Null, "{name}");
        client.batch_execute("RESET ALL")?;
    }
    let programs =
        format!("SELECT string_agg(program, '') FROM jit_provider.explain({})", literal(QUERY));
    assert!(sql::value(&mut client, &programs)?.contains("fetch heap"));
    client.batch_execute("SET jit_tuple_deforming = off")?;
    assert!(!sql::value(&mut client, &programs)?.contains("fetch heap"));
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
    let (mut cluster, mut client) = start(Mode::EagerOptimized.cluster())?;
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
fn code_runs_with_the_debugger_and_the_profiler_listening() -> Result<()> {
    let builder = Mode::SwitchAfter(10)
        .cluster()
        .set("jit_debugging_support", "on")
        .set("jit_profiling_support", "on");
    let (mut cluster, mut client) = start(builder)?;
    same_as_interpreter(&mut client, QUERY)?.unwrap();
    let maps = sql::value(&mut client, "SELECT pg_read_file('/proc/self/maps', 0, 1000000)")?;
    let jitdump = maps
        .lines()
        .filter_map(|line| line.split_whitespace().nth(5))
        .find(|path| path.ends_with(".dump"));
    let contents = fs::read(jitdump.expect("perf finds the jitdump file by its mapping"))?;
    for name in ["SeqScan_loop_baseline_", "SeqScan_loop_optimized_"] {
        assert!(String::from_utf8_lossy(&contents).contains(name), "{name}");
    }
    cluster.stop()
}

#[test]
fn pg_stat_statements_and_auto_explain_see_the_same_rows_and_our_functions() -> Result<()> {
    let builder = Mode::SwitchAfter(100)
        .cluster()
        .set("shared_preload_libraries", "pg_stat_statements, jit_provider, auto_explain");
    let (mut cluster, mut client) = start(
        builder.set("auto_explain.log_min_duration", "0").set("auto_explain.log_analyze", "on"),
    )?;
    client.batch_execute("CREATE EXTENSION pg_stat_statements")?;
    same_as_interpreter(&mut client, QUERY)?.unwrap();
    let counted = "SELECT calls = 2 AND jit_functions > 0 AND jit_emission_time > 0 FROM pg_stat_statements WHERE query LIKE 'SELECT sum(a%'";
    assert_eq!(sql::value(&mut client, counted)?, "t");
    let log = cluster.log()?;
    assert!(
        log.contains("JIT:") && log.matches("Rows Removed by Filter: 8572").count() == 2,
        "{log}"
    );
    client.batch_execute(PARALLEL)?;
    same_as_interpreter(&mut client, QUERY)?.unwrap();
    cluster.stop()
}

#[test]
fn an_old_snapshot_sees_nulls_in_a_column_that_is_now_not_null() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::EagerOptimized.cluster())?;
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

/// Only conda-forge offers two releases of one major version, so this has none on 15.
#[test]
fn on_another_minor_release_nothing_is_compiled_and_the_log_says_so_once() -> Result<()> {
    let Some(older) = env::var_os(OLDER_PG_CONFIG) else { return Ok(()) };
    let (mut cluster, mut client) = start(Mode::Eager.cluster_of(&Installation::new(older)?))?;
    assert_eq!(sql::value(&mut cluster.connect()?, "SELECT count(*) FROM t WHERE a > 5")?, "19995");
    assert_eq!(stat(&mut client, "tier_changes")?, 0);
    assert_eq!(sql::fallbacks(&mut client)?, ["server_version"]);
    assert!(
        sql::value(&mut client, "SELECT remedy FROM jit_provider.status() WHERE NOT active")?
            .contains("Rebuild")
    );
    assert_eq!(cluster.log()?.matches("LOG:  jit_provider was built for").count(), 1);
    cluster.stop()
}

#[test]
fn under_another_provider_status_names_the_setting() -> Result<()> {
    let mut cluster = Cluster::builder(installation()).start()?;
    let remedy = sql::value(
        &mut connect(&cluster)?,
        "SELECT remedy FROM jit_provider.status() WHERE NOT active",
    )?;
    assert!(remedy.contains("jit_provider = 'jit_provider'"), "{remedy}");
    cluster.stop()
}

#[test]
fn each_mistake_in_the_configuration_gets_its_remedy() -> Result<()> {
    let mut cluster = not_preloaded(installation()).start()?;
    for (setting, remedy) in [
        ("jit = off", "Set jit = on."),
        ("jit_above_cost = 100000", "Set jit_above_cost = 0."),
        ("jit = on", "Add jit_provider to shared_preload_libraries"),
    ] {
        let script =
            format!("SET {setting}; CREATE EXTENSION jit_provider; DROP EXTENSION jit_provider;");
        let output = cluster.psql("postgres", &script)?;
        assert!(
            output.contains("WARNING") && output.contains(remedy) && !output.contains("ERROR"),
            "{output}"
        );
    }
    cluster.stop()
}
