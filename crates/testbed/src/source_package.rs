//! PostgreSQL's source, from Debian's source packages.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

use crate::{files, progress, work_dir};

/// Unpacks `part` of the source into the new directory `tree`: that of the `minor` release if it
/// can be had, and else that of another.
pub fn unpack(major: u32, minor: Option<u32>, part: &str, tree: &Path) -> Result<()> {
    let archive = work_dir::cached("source", (major, minor), |directory| {
        progress(format_args!("Downloading the source of PostgreSQL {major}"));
        download(major, minor, directory)
    })?;
    fs::create_dir(tree)?;
    let (shell, tarball) = (Shell::new()?, archive.join(TARBALL));
    cmd!(shell, "tar --extract --no-same-owner --file {tarball} --directory {tree}")
        .args(["--strip-components=1", "--wildcards", &format!("*/{part}")])
        .quiet()
        .run()?;
    Ok(())
}

const TARBALL: &str = "source.tar.bz2";

fn download(major: u32, minor: Option<u32>, directory: &Path) -> Result<()> {
    let apt = PrivateApt::new()?;
    let package = format!("postgresql-{major}");
    let mut versions = apt.versions(&package)?;
    versions.sort_by_key(|version| {
        minor.is_some_and(|minor| !version.starts_with(&format!("{major}.{minor}-")))
    });

    // A mirror may list a version that it does not have.
    for version in &versions {
        let wanted = format!("{package}={version}");
        let fetch = apt.run("apt-get").args(["source", "--download-only", &wanted]);
        if fetch.quiet().ignore_stderr().run().is_err() {
            progress(format_args!("Could not download {wanted}"));
            continue;
        }
        let tarballs = files::matching(apt.directory.path(), &package, ".orig.tar.bz2")?;
        fs::create_dir(directory)?;
        return Ok(fs::rename(
            tarballs.last().with_context(|| format!("{wanted} has no tarball"))?,
            directory.join(TARBALL),
        )?);
    }
    bail!("could not download any version of {package}; the mirror lists {versions:?}")
}

/// apt with a list of source packages of its own, which takes no privileges and leaves the
/// machine's lists alone. Signatures are checked against the machine's keys.
struct PrivateApt {
    shell: Shell,
    directory: TempDir,
}

impl PrivateApt {
    fn new() -> Result<Self> {
        let apt = Self { shell: Shell::new()?, directory: work_dir::scratch("apt")? };
        apt.shell.change_dir(apt.directory.path());
        apt.shell.create_dir("lists/partial")?;
        apt.shell.create_dir("sources.list.d")?;

        let os_release = files::read("/etc/os-release")?;
        let release = os_release.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
        let format = "$(REPO_URI) $(RELEASE) $(COMPONENT)";
        let configured =
            cmd!(apt.shell, "apt-get indextargets --no-release-info --format {format}").read()?;
        let sources = sources_list(&configured, release.unwrap_or("sid"));
        apt.shell.write_file("sources.list", sources)?;

        apt.run("apt-get").arg("update").run()?;
        Ok(apt)
    }

    fn run(&self, program: &str) -> Cmd<'_> {
        let directory = self.directory.path().display();
        let options = [
            format!("Dir::Etc::SourceList={directory}/sources.list"),
            format!("Dir::Etc::SourceParts={directory}/sources.list.d"),
            format!("Dir::State::Lists={directory}/lists"),
            format!("Dir::Cache={directory}"),
            "quiet=2".into(),
        ];
        self.shell.cmd(program).args(options.iter().flat_map(|option| ["--option", option]))
    }

    fn versions(&self, package: &str) -> Result<Vec<String>> {
        let table = self.run("apt-cache").args(["madison", package]).read()?;
        let versions = table.lines().filter_map(|line| line.split('|').nth(1));
        Ok(versions.map(|version| version.trim().into()).unique().collect())
    }
}

/// The sources of this machine's release and of Debian's newer ones, from the same mirrors.
fn sources_list(configured: &str, release: &str) -> String {
    let security = format!("{release}-security");
    let mut sources = Vec::new();
    for line in configured.lines() {
        match line.split(' ').collect_tuple() {
            Some((uri, suite, "main")) if suite == release => {
                sources.extend([suite, "stable", "sid"].map(|suite| (uri, suite)));
            }
            Some((uri, suite, "main")) if suite == security => sources.push((uri, suite)),
            _ => {}
        }
    }
    sources.iter().unique().map(|(uri, suite)| format!("deb-src {uri} {suite} main\n")).join("")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_come_only_from_the_mirrors_of_debian_itself() {
        let configured = "file:/debian/ bookworm main\nfile:/debian/ bookworm main\n\
            file:/security/ bookworm-security main\nfile:/vendor/ bookworm stable\n\
            file:/other/ bookworm-other main";
        let expected = "deb-src file:/debian/ bookworm main\ndeb-src file:/debian/ stable main\n\
            deb-src file:/debian/ sid main\ndeb-src file:/security/ bookworm-security main\n";
        assert_eq!(sources_list(configured, "bookworm"), expected);
    }
}
