//! `make fuzz`: generated queries against `jit = off`, for as long as it is told.

use std::env;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, bail};
use testbed::{Installation, progress, toolchain};
use xshell::{Cmd, Shell};

use super::servers;

/// The generator is part of the tests, and each hunt is an ignored one.
const WRONG_RESULTS: &str = "any_seeds";
const SLOWDOWNS: &str = "fuzz::slowdowns";

#[derive(clap::Args)]
#[command(after_help = "HUNT=slow looks for queries that take more CPU time than with jit = off.")]
pub struct Options {
    /// Stop after so long
    #[arg(long, env = "MINUTES", default_value = "10")]
    pub minutes: u32,
    /// Or after so many comparisons
    #[arg(long, env = "COMPARISONS")]
    pub comparisons: Option<u64>,
    /// The first seed [default: from the clock]
    #[arg(long, env = "SEED")]
    pub seed: Option<u64>,
}

pub fn run(pg_config: Option<&Path>, options: &Options) -> Result<()> {
    let test = match env::var("HUNT").unwrap_or_default().as_str() {
        "" | "wrong" => WRONG_RESULTS,
        "slow" => SLOWDOWNS,
        other => bail!("HUNT is {other}, but must be wrong or slow"),
    };
    let stage = servers::build_and_stage(pg_config)?;
    Ok(hunt(&toolchain::shell_for(&stage)?, &stage, test, options)?.run()?)
}

/// Hunts for wrong results.
pub fn command<'a>(shell: &'a Shell, server: &Installation, options: &Options) -> Result<Cmd<'a>> {
    hunt(shell, server, WRONG_RESULTS, options)
}

fn hunt<'a>(
    shell: &'a Shell,
    server: &Installation,
    test: &str,
    options: &Options,
) -> Result<Cmd<'a>> {
    let seed = options.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs() * 1000);
    progress(format_args!("Fuzzing {server} from seed {seed}"));
    Ok(super::test::command(shell, server, [test])?
        .args(["--ignored", "--nocapture"])
        .env("SEED", seed.to_string())
        .env("MINUTES", options.minutes.to_string())
        .env("COMPARISONS", options.comparisons.unwrap_or(u64::MAX).to_string()))
}
