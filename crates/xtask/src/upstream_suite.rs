//! PostgreSQL's own regression suite, which no binary package includes.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

use crate::pg_regress::Run;
use crate::{Cluster, Installation, files, progress, toolchain, work_dir};

/// Names a PostgreSQL source tree, or its `src/test/regress`, to be used instead of a download.
pub const SOURCE_OVERRIDE: &str = "REGRESS_SOURCE";

const PATH_IN_TREE: &str = "src/test/regress";
const SCHEDULE: &str = "parallel_schedule";

/// The tests, their data and the C modules that they load, where the server user can read them.
#[derive(Debug)]
pub struct Suite {
    directory: TempDir,
}

impl Suite {
    /// Fetches and builds the suite for `server`.
    pub fn new(server: &Installation) -> Result<Self> {
        let directory = work_dir::scratch("suite")?;
        files::copy_tree(&source(server)?, directory.path())?;

        let shell = toolchain::shell()?;
        shell.change_dir(directory.path());
        let headers = &server.includedir_server;
        cmd!(shell, "cc -shared -fPIC -O1 -w -D_GNU_SOURCE -I {headers} -o regress.so regress.c")
            .quiet()
            .run()?;
        // Before 18, the trigger tests expect these two from contrib beside it.
        if server.major < 18 {
            for module in ["autoinc.so", "refint.so"] {
                shell.copy_file(server.pkglibdir.join(module), module)?;
            }
        }
        Ok(Self { directory })
    }

    /// Runs all of it, as `make installcheck-parallel` would.
    pub fn run(&self, cluster: &Cluster) -> Result<Run> {
        let directory = self.directory.path();
        Run::new(cluster, directory, [Path::new("--schedule"), &directory.join(SCHEDULE)])
    }
}

/// The suite's source: the folder that the user names, or else a download, made only once.
fn source(server: &Installation) -> Result<PathBuf> {
    if let Some(folder) = env::var_os(SOURCE_OVERRIDE) {
        let folder = files::repository().join(folder);
        return [folder.join(PATH_IN_TREE), folder.clone()]
            .into_iter()
            .find(|candidate| candidate.join(SCHEDULE).exists())
            .with_context(|| format!("there is no regression suite in {}", folder.display()));
    }
    let tree = work_dir::cached("regress", (server.major, server.minor), |tree| {
        progress(format_args!("Downloading the regression suite for {server}"));
        download(server, tree)
    });
    let advice = || format!("no regression suite; name a source tree with {SOURCE_OVERRIDE}=");
    Ok(tree.with_context(advice)?.join(PATH_IN_TREE))
}

/// Unpacks the suite from one of Debian's source packages.
fn download(server: &Installation, tree: &Path) -> Result<()> {
    let apt = PrivateApt::new()?;
    let package = format!("postgresql-{}", server.major);
    let same_release = format!("{}.{}-", server.major, server.minor);
    let mut versions = apt.versions(&package)?;
    versions.sort_by_key(|version| !version.starts_with(&same_release));

    // A mirror may list a version that it does not have.
    for version in &versions {
        let wanted = format!("{package}={version}");
        let fetch = apt.run("apt-get").args(["source", "--download-only", &wanted]);
        if fetch.quiet().ignore_stderr().run().is_err() {
            progress(format_args!("Could not download {wanted}"));
            continue;
        }
        let tarballs = files::matching(apt.directory.path(), &package, ".orig.tar.bz2")?;
        let tarball = tarballs.last().with_context(|| format!("{wanted} has no tarball"))?;
        fs::create_dir(tree)?;
        cmd!(apt.shell, "tar --extract --no-same-owner --file {tarball} --directory {tree}")
            .args(["--strip-components=1", "--wildcards", &format!("*/{PATH_IN_TREE}")])
            .quiet()
            .run()?;
        return Ok(());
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

/// The sources of this machine's release, and of sid for newer servers, from the same mirrors.
fn sources_list(configured: &str, release: &str) -> String {
    let security = format!("{release}-security");
    let mut sources = Vec::new();
    for line in configured.lines() {
        match line.split(' ').collect_tuple() {
            Some((uri, suite, "main")) if suite == release => {
                sources.extend([(uri, suite), (uri, "sid")]);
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
        let expected = "deb-src file:/debian/ bookworm main\ndeb-src file:/debian/ sid main\n\
            deb-src file:/security/ bookworm-security main\n";
        assert_eq!(sources_list(configured, "bookworm"), expected);
    }
}
