//! The tasks other than benchmarks, and how all of them choose a server.

pub mod demo;
pub mod fuzz;
pub mod install;
pub mod lint;
pub mod mutants;
pub mod test;
pub mod test_assert;

use std::env;
use std::path::Path;

use anyhow::{Result, ensure};
use xtask::{Extension, Installation, Stage, conda, debian, progress, toolchain};

/// The server that the user names, or else Debian's, with all that it takes to build for it.
fn one_server(pg_config: Option<&Path>) -> Result<Installation> {
    debian::require(toolchain::PACKAGES)?;
    let Some(pg_config) = pg_config else { return debian::postgresql() };
    let server = Installation::new(pg_config)?;
    debian::require_headers(&server)?;
    Ok(server)
}

/// The server that the user names, or else one of each supported version.
fn all_servers(pg_config: Option<&Path>) -> Result<Vec<Installation>> {
    let mut servers = vec![one_server(pg_config)?];
    if pg_config.is_none() && can_use_conda()? {
        servers.push(conda::postgresql()?);
    }
    Ok(servers)
}

/// Doing without conda-forge is worth a warning on a user's machine, and a failure in CI.
fn can_use_conda() -> Result<bool> {
    if !conda::is_available() {
        ensure!(!env::var("CI").is_ok_and(|ci| ci == "true"), conda::NO_CLIENT);
        progress(format_args!("Going on without conda-forge. {}", conda::NO_CLIENT));
    }
    Ok(conda::is_available())
}

/// A private copy of [`one_server`], with a fresh build of the extension in it.
pub fn build_and_stage(pg_config: Option<&Path>) -> Result<Stage> {
    let server = one_server(pg_config)?;
    Stage::with_extension(&server, &Extension::build(&server)?)
}
