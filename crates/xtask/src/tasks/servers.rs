//! Which servers a task works with.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use testbed::{Extension, Installation, Stage, conda, debian, progress};

/// As with any extension, the default for installing is the `pg_config` on PATH.
pub fn named_or_on_path(pg_config: Option<&Path>) -> Result<PathBuf> {
    pg_config.map(Into::into).or_else(|| which::which("pg_config").ok()).context(
        "there is no pg_config on PATH; install PostgreSQL, or name its pg_config with PG_CONFIG=",
    )
}

/// The server that the user names, or else Debian's, or on other systems that on PATH.
pub fn one(pg_config: Option<&Path>) -> Result<Installation> {
    if pg_config.is_none() && debian::is_present() {
        return debian::postgresql();
    }
    let server = Installation::new(named_or_on_path(pg_config)?)?;
    debian::require_headers(&server)?;
    server.check_headers().map(|()| server)
}

/// The server that the user names, or else one of each of these versions: the system's own where
/// it has it.
pub fn several(pg_config: Option<&Path>, majors: &[u32]) -> Result<Vec<Installation>> {
    if pg_config.is_some() || !can_use_conda()? {
        return Ok(vec![one(pg_config)?]);
    }
    let own = debian::is_present().then(debian::postgresql).transpose()?;
    let server = |&major: &u32| {
        own.clone()
            .filter(|own| own.release.major == major)
            .map_or_else(|| conda::postgresql(major), Ok)
    };
    majors.iter().map(server).collect()
}

pub fn is_ci() -> bool {
    env::var("CI").is_ok_and(|ci| ci == "true")
}

/// Doing without conda-forge is worth a warning on a user's machine, and a failure in CI.
pub fn can_use_conda() -> Result<bool> {
    if !conda::is_available() {
        ensure!(!is_ci(), conda::NO_CLIENT);
        progress(format_args!("Going on without conda-forge. {}", conda::NO_CLIENT));
    }
    Ok(conda::is_available())
}

/// A private copy of [`one`], with a fresh build of the extension in it.
pub fn build_and_stage(pg_config: Option<&Path>) -> Result<Stage> {
    let server = one(pg_config)?;
    Stage::with_extension(&server, &Extension::build(&server)?)
}
