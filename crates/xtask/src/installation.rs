//! A PostgreSQL installation, as its `pg_config` describes it.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::CommandExt;

/// The major versions that the library can be built for.
pub const SUPPORTED_MAJORS: [u32; 2] = [15, 18];

/// Where one build of PostgreSQL keeps its parts.
#[derive(Clone, Debug)]
pub struct Installation {
    /// The 15 of 15.4.
    pub major: u32,
    /// The 4 of 15.4.
    pub minor: u32,
    /// The whole version string, with any packager's suffix.
    pub version: String,
    /// The options that it was built with.
    pub configure: String,
    /// Programs.
    pub bindir: PathBuf,
    /// Loadable modules and their bitcode.
    pub pkglibdir: PathBuf,
    /// Catalog data and extension scripts.
    pub sharedir: PathBuf,
    /// The headers that extensions are built against.
    pub includedir_server: PathBuf,
}

impl Installation {
    /// Asks `pg_config`, and refuses a version that we do not support.
    pub fn new(pg_config: impl AsRef<Path>) -> Result<Self> {
        let output = Command::new(pg_config.as_ref()).env("LC_ALL", "C").read("")?;
        let values: HashMap<_, _> = output.lines().filter_map(|l| l.split_once(" = ")).collect();
        let value = |name| values.get(name).with_context(|| format!("pg_config gave no {name}"));

        let version = value("VERSION")?.to_string();
        let (major, minor) =
            parse_version(&version).with_context(|| format!("{version} is not a release"))?;
        ensure!(
            SUPPORTED_MAJORS.contains(&major),
            "{version} is not supported; set PG_CONFIG to that of one of {SUPPORTED_MAJORS:?}"
        );
        Ok(Self {
            major,
            minor,
            version,
            configure: value("CONFIGURE")?.to_string(),
            bindir: value("BINDIR")?.into(),
            pkglibdir: value("PKGLIBDIR")?.into(),
            sharedir: value("SHAREDIR")?.into(),
            includedir_server: value("INCLUDEDIR-SERVER")?.into(),
        })
    }

    /// The path of a program such as `psql` or `pg_config`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.bindir.join(name)
    }

    /// Where control files and install scripts go.
    pub fn extension_dir(&self) -> PathBuf {
        self.sharedir.join("extension")
    }

    /// Where the bitcode of the server and its extensions goes.
    pub fn bitcode_dir(&self) -> PathBuf {
        self.pkglibdir.join("bitcode")
    }

    /// Whether the server's own functions can be inlined.
    pub fn has_bitcode(&self) -> bool {
        self.bitcode_dir().join("postgres.index.bc").exists()
    }

    /// Whether the loadable module `name`, such as `llvmjit`, is installed.
    pub fn has_module(&self, name: &str) -> bool {
        self.pkglibdir.join(format!("{name}.so")).exists()
    }
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgreSQL {}.{}", self.major, self.minor)
    }
}

fn parse_version(version: &str) -> Option<(u32, u32)> {
    let (major, rest) = version.strip_prefix("PostgreSQL ")?.split_once('.')?;
    let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_have_a_version() {
        assert_eq!(parse_version("PostgreSQL 15.20 (Debian 15.20-0+deb12u1)"), Some((15, 20)));
        assert_eq!(parse_version("PostgreSQL 18.6"), Some((18, 6)));
        assert_eq!(parse_version("PostgreSQL 19devel (Debian 19~1.pgdg)"), None);
    }
}
