//! `make fuzz`: generated queries against `jit = off`, for as long as it is told.

use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use testbed::{Installation, progress, toolchain};
use xshell::{Cmd, Shell};

use super::servers;

#[derive(clap::Args)]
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
    let stage = servers::build_and_stage(pg_config)?;
    Ok(command(&toolchain::shell_for(&stage)?, &stage, options)?.run()?)
}

/// The generator is part of the tests.
pub fn command<'a>(shell: &'a Shell, server: &Installation, options: &Options) -> Result<Cmd<'a>> {
    let seed = options.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs() * 1000);
    progress(format_args!("Fuzzing {server} from seed {seed}"));
    Ok(super::test::command(shell, server, ["any_seeds"])?
        .args(["--ignored", "--nocapture"])
        .env("SEED", seed.to_string())
        .env("MINUTES", options.minutes.to_string())
        .env("COMPARISONS", options.comparisons.unwrap_or(u64::MAX).to_string()))
}
