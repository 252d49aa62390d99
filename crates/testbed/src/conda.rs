//! The servers and tools that Debian's release lacks, from conda-forge.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::releases::Release;
use crate::{Installation, progress, work_dir};

/// What to tell a user who has no client.
pub const NO_CLIENT: &str = "The other versions of PostgreSQL come from conda-forge, but none of \
    micromamba, mamba and conda is on PATH. Install one of them, or name a server with PG_CONFIG=";

const CHANNEL: [&str; 3] = ["--override-channels", "--channel", "conda-forge"];

fn client() -> Result<PathBuf> {
    let mut clients = ["micromamba", "mamba", "conda"].into_iter();
    clients.find_map(|name| which::which(name).ok()).context(NO_CLIENT)
}

/// Whether anything can be installed from conda-forge.
pub fn is_available() -> bool {
    client().is_ok()
}

/// One release, or the newest of a major version at the time of the first call.
pub fn postgresql(version: impl std::fmt::Display) -> Result<Installation> {
    postgresql_with(version, &[])
}

/// Likewise, with these extensions' packages.
pub fn postgresql_with(version: impl std::fmt::Display, packages: &[&str]) -> Result<Installation> {
    let server = format!("postgresql={version}");
    Installation::new(
        install(&[&[&*server], packages].concat().join(" "), &[])?.join("bin/pg_config"),
    )
}

/// A program that is a package of its own.
pub fn program(name: &str) -> Result<PathBuf> {
    Ok(install(name, &[])?.join("bin").join(name))
}

/// The server's headers of a release, which are in the package of the client library.
pub fn headers(release: Release) -> Result<PathBuf> {
    Ok(install(&format!("libpq={release}"), &["--no-deps"])?.join("include/server"))
}

/// The releases of a major version that have [`headers`].
pub fn releases(major: u32) -> Result<BTreeSet<Release>> {
    let (shell, client, spec) = (Shell::new()?, client()?, format!("libpq={major}"));
    let found = cmd!(shell, "{client} search --json {CHANNEL...} {spec}").read()?;
    let found: Value = serde_json::from_str(&found)?;
    // The first is the form of mamba's answer, and the second that of conda's.
    let packages = found["result"]["pkgs"].as_array().or(found["libpq"].as_array());
    let packages = packages.with_context(|| format!("conda-forge has no {spec}"))?;
    Ok(packages.iter().filter_map(|package| package["version"].as_str()?.parse().ok()).collect())
}

/// The prefix with the packages that `spec` names, with spaces in between.
pub fn install(spec: &str, options: &[&str]) -> Result<PathBuf> {
    work_dir::cached("conda", spec, |prefix| {
        progress(format_args!("Installing {spec} from conda-forge"));
        let (shell, client, packages) = (Shell::new()?, client()?, spec.split(' '));
        cmd!(
            shell,
            "{client} create --yes --quiet --prefix {prefix} {CHANNEL...} {options...} {packages...}"
        )
        .quiet()
        .run()?;
        Ok(())
    })
}
