//! What perf, gdb, pg_stat_statements and auto_explain see of compiled code.

use std::fs;
use std::path::Path;

use anyhow::Result;
use testbed::process::CommandExt;
use testbed::sql;

use crate::support::{Mode, PARALLEL, QUERY, installation, same_as_interpreter, start_with_table};

#[test]
fn perf_is_told_the_node_and_the_tier() -> Result<()> {
    let builder = Mode::SwitchAfter(10).cluster().set("jit_profiling_support", "on");
    let (mut cluster, mut client) = start_with_table(builder)?;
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
    let (mut cluster, mut client) = start_with_table(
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

/// A backend in single-user mode is gdb's own child, which any user may trace.
#[test]
fn a_backtrace_in_gdb_names_the_node_and_the_tier() -> Result<()> {
    let builder = Mode::SwitchAfter(10).cluster().set("jit_debugging_support", "on");
    let (mut cluster, _) = start_with_table(builder.set("jit_inline_above_cost", "-1"))?;
    cluster.stop()?;
    let stop_at_row = |row: u32| {
        let commands = ["break int4shl", &format!("ignore 1 {row}"), "run", "backtrace 5"];
        (cluster.client(Path::new("gdb")))
            .args(["--batch", "--nx", "--readnever"])
            .args(commands.iter().flat_map(|command| ["--eval-command", command]))
            .args([Path::new("--args"), &installation().program("postgres")])
            .args([
                Path::new("--single"),
                Path::new("-D"),
                &cluster.data_dir(),
                Path::new("postgres"),
            ])
            .read("SELECT count(*) FROM t WHERE a << 1 < 0\n")
    };
    for (row, name) in [(15, " in SeqScan_loop_baseline_"), (2000, " in SeqScan_loop_optimized_")] {
        let backtrace = stop_at_row(row)?;
        assert!(backtrace.contains(name), "{backtrace}");
    }
    Ok(())
}
