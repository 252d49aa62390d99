//! The versions of PostgreSQL that Debian's release lacks, from conda-forge.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{Installation, progress, work_dir};

/// The version of PostgreSQL that we take from conda-forge.
pub const MAJOR: u32 = 18;

/// What to tell a user who has no client.
pub const NO_CLIENT: &str = "PostgreSQL 18 comes from conda-forge, but none of micromamba, mamba \
    and conda is on PATH. Install one of them, or name an installation of 18 with PG_CONFIG=";

fn client() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok())
}

/// Whether anything can be installed from conda-forge.
pub fn is_available() -> bool {
    client().is_some()
}

/// The newest release of [`MAJOR`] at the time of the first call.
pub fn postgresql() -> Result<Installation> {
    install(&format!("postgresql={MAJOR}"))
}

/// The newest minor release that is older than `server`.
pub fn release_before(server: &Installation) -> Result<Installation> {
    let Installation { major, minor, .. } = server;
    install(&format!("postgresql>={major}.0,<{major}.{minor}"))
}

fn install(spec: &str) -> Result<Installation> {
    let prefix = work_dir::cached("conda", spec, |prefix| {
        progress(format_args!("Installing {spec} from conda-forge"));
        let (shell, client) = (Shell::new()?, client().context(NO_CLIENT)?);
        cmd!(shell, "{client} create --yes --quiet --prefix {prefix}")
            .args(["--override-channels", "--channel", "conda-forge", spec])
            .run()?;
        Ok(())
    })?;
    Installation::new(prefix.join("bin/pg_config"))
}
