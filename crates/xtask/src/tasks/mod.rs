//! The tasks other than benchmarks, and how all of them choose a server.

pub mod demo;
pub mod fuzz;
pub mod install;
pub mod lint;
pub mod mutants;
pub mod package;
pub mod test;
pub mod test_assert;
pub mod test_releases;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xtask::{Extension, Installation, Stage, conda, debian, progress};

/// As with any extension, the default is the `pg_config` on PATH.
fn named_or_on_path(pg_config: Option<&Path>) -> Result<PathBuf> {
    pg_config.map(Into::into).or_else(|| which::which("pg_config").ok()).context(
        "there is no pg_config on PATH; install PostgreSQL, or name its pg_config with PG_CONFIG=",
    )
}

/// The server that the user names, or else Debian's, with its headers.
fn one_server(pg_config: Option<&Path>) -> Result<Installation> {
    let Some(pg_config) = pg_config else { return debian::postgresql() };
    let server = Installation::new(pg_config)?;
    debian::require_headers(&server)?;
    server.check_headers().map(|()| server)
}

/// The server that the user names, or else one of each of these versions: Debian's where it has it.
fn servers(pg_config: Option<&Path>, majors: &[u32]) -> Result<Vec<Installation>> {
    let own = one_server(pg_config)?;
    if pg_config.is_some() || !can_use_conda()? {
        return Ok(vec![own]);
    }
    let server = |&major: &u32| {
        if major == own.release.major { Ok(own.clone()) } else { conda::postgresql(major) }
    };
    majors.iter().map(server).collect()
}

fn is_ci() -> bool {
    env::var("CI").is_ok_and(|ci| ci == "true")
}

/// Doing without conda-forge is worth a warning on a user's machine, and a failure in CI.
fn can_use_conda() -> Result<bool> {
    if !conda::is_available() {
        ensure!(!is_ci(), conda::NO_CLIENT);
        progress(format_args!("Going on without conda-forge. {}", conda::NO_CLIENT));
    }
    Ok(conda::is_available())
}

/// A private copy of [`one_server`], with a fresh build of the extension in it.
pub fn build_and_stage(pg_config: Option<&Path>) -> Result<Stage> {
    let server = one_server(pg_config)?;
    Stage::with_extension(&server, &Extension::build(&server)?)
}
