//! A PostgreSQL installation, as its `pg_config` describes it.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::files;
use crate::process::CommandExt;
use crate::releases::Release;

/// The major versions that the library can be built for.
pub const SUPPORTED_MAJORS: [u32; 4] = [15, 16, 17, 18];

/// Where one build of PostgreSQL keeps its parts.
#[derive(Clone, Debug)]
pub struct Installation {
    /// Which it is.
    pub release: Release,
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
        let pg_config = pg_config.as_ref();
        let output = Command::new(pg_config).env("LC_ALL", "C").read("").with_context(|| {
            format!(
                "{} does not work; name the server's pg_config with PG_CONFIG=",
                pg_config.display()
            )
        })?;
        let values: HashMap<_, _> = output.lines().filter_map(|l| l.split_once(" = ")).collect();
        let value = |name| values.get(name).with_context(|| format!("pg_config gave no {name}"));

        let version = value("VERSION")?.to_string();
        let release =
            parse_version(&version).with_context(|| format!("{version} is not a release"))?;
        ensure!(
            SUPPORTED_MAJORS.contains(&release.major),
            "{version} is not supported; set PG_CONFIG to that of one of {SUPPORTED_MAJORS:?}"
        );
        Ok(Self {
            release,
            version,
            configure: value("CONFIGURE")?.to_string(),
            bindir: value("BINDIR")?.into(),
            pkglibdir: value("PKGLIBDIR")?.into(),
            sharedir: value("SHAREDIR")?.into(),
            includedir_server: value("INCLUDEDIR-SERVER")?.into(),
        })
    }

    /// Fails, with the remedy, unless extensions can be built against it.
    pub fn check_headers(&self) -> Result<()> {
        let major = self.release.major;
        ensure!(
            self.includedir_server.join("postgres.h").exists(),
            "the headers of {self} are not in {}; install its development package, such as \
             postgresql-server-dev-{major} or postgresql{major}-devel",
            self.includedir_server.display()
        );
        Ok(())
    }

    /// What a build against it is for. Debian has `pg_config`, the headers and the server in three
    /// packages, which need not be of one release.
    pub fn release_of_headers(&self) -> Result<Release> {
        let config = files::read(self.includedir_server.join("pg_config.h"))?;
        let version = config.split_once("#define PG_VERSION \"");
        version.and_then(|(_, rest)| release_at(rest)).context("pg_config.h names no release")
    }

    /// Fails, with the remedy, unless a build against its headers would compile queries on it.
    pub fn check_server(&self) -> Result<()> {
        let postgres = self.program("postgres");
        let version = Command::new(&postgres).arg("--version").read("").with_context(|| {
            format!(
                "there is no server in {}; name its pg_config with PG_CONFIG=",
                self.bindir.display()
            )
        })?;
        let running = version.split_once("(PostgreSQL) ").and_then(|(_, rest)| release_at(rest));
        let running = running.with_context(|| format!("{version} is not a release"))?;
        let built = self.release_of_headers()?;
        ensure!(
            built.alike()?.contains(&running),
            "the server is {running} but its headers are those of {built}; upgrade both to one release"
        );
        Ok(())
    }

    /// The same with the directories that are installed into moved below `root`, as DESTDIR asks.
    pub fn below(self, root: &Path) -> Self {
        let moved = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        Self { pkglibdir: moved(&self.pkglibdir), sharedir: moved(&self.sharedir), ..self }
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
        write!(f, "PostgreSQL {}", self.release)
    }
}

fn parse_version(version: &str) -> Option<Release> {
    release_at(version.strip_prefix("PostgreSQL ")?)
}

fn release_at(text: &str) -> Option<Release> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_have_a_version() {
        assert_eq!(
            parse_version("PostgreSQL 15.20 (Debian 15.20-0+deb12u1)"),
            Some(Release { major: 15, minor: 20 })
        );
        assert_eq!(parse_version("PostgreSQL 18.6"), Some(Release { major: 18, minor: 6 }));
        assert_eq!(parse_version("PostgreSQL 19devel (Debian 19~1.pgdg)"), None);
    }
}
