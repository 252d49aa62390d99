//! `make demo`: one analytic query with JIT off and on, in a throw-away cluster.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use bench::measure::{milliseconds, timed};
use testbed::cluster::POSTGRES;
use testbed::settings::RECOMMENDED;
use testbed::{Cluster, progress, sql, workload};

use super::servers;

const RUNS: usize = 3;

pub fn run(pg_config: Option<&Path>) -> Result<()> {
    let stage = servers::build_and_stage(pg_config)?;

    progress(format_args!("Starting a throw-away cluster of {} with", *stage));
    for (name, value) in RECOMMENDED {
        eprintln!("    {name} = '{value}'");
    }
    let mut cluster = Cluster::builder(&stage)
        .settings(RECOMMENDED)
        .set("shared_buffers", "512MB")
        .set("max_parallel_workers_per_gather", "0")
        .start()?;
    let mut client = cluster.connect()?;

    progress("Loading two million sales");
    let setup = workload::script("demo/setup.sql")?;
    cluster.psql(POSTGRES, &format!("\\set ON_ERROR_STOP on\nSET jit = off;\n{setup}"))?;
    client.batch_execute("CREATE EXTENSION jit_provider")?;

    let query = workload::script("demo/query.sql")?;
    println!("\n{query}\n{}", cluster.psql(POSTGRES, &format!("SET jit = off;\n{query}"))?);

    let (mut best_off, mut best_on) = (Duration::MAX, Duration::MAX);
    for run in 1..=RUNS {
        let mut time =
            |jit| sql::with_jit(&mut client, jit, |c| timed(|| Ok(sql::rows(c, &query)?)));
        let ((off, expected), (on, rows)) = (time(false)?, time(true)?);
        ensure!(rows == expected, "the results differ: {rows:?} with JIT, {expected:?} without");
        let (off_ms, on_ms) = (milliseconds(off), milliseconds(on));
        println!("Run {run}:  jit = off {off_ms:6.0} ms    jit = on {on_ms:6.0} ms");
        (best_off, best_on) = (best_off.min(off), best_on.min(on));
    }
    ensure!(sql::stat(&mut client, "tier_changes")? > 0, "no compiled code ran");
    println!("The same rows, {:.2} times as fast.\n", best_off.div_duration_f64(best_on));

    print!("{}", cluster.psql(POSTGRES, &format!("EXPLAIN ANALYZE {query}"))?);
    cluster.stop()?;
    progress("Removing the cluster. `make install` installs the provider for real.");
    Ok(())
}
