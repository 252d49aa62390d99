//! PostgreSQL's own regression suite, which no binary package includes.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use xshell::cmd;

use crate::pg_regress::Run;
use crate::releases::Release;
use crate::{Cluster, Installation, SERVER_CC, files, source_package, toolchain, work_dir};

/// Lists source trees of PostgreSQL, as PATH would. A server's own version is taken from there.
const SOURCE_OVERRIDE: &str = "REGRESS_SOURCE";

const PATH_IN_TREE: &str = "src/test/regress";
const SCHEDULE: &str = "parallel_schedule";

/// Debian has only a later release's suite, whose tests of fixes crash this one without any JIT.
const CRASHING_RELEASE: Release = Release { major: 17, minor: 10 };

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
        let cc = env::var(SERVER_CC).unwrap_or("cc".into());
        cmd!(shell, "{cc} -shared -fPIC -O1 -w -D_GNU_SOURCE -I {headers} -o regress.so regress.c")
            .quiet()
            .run()?;
        // Before 18, the trigger tests expect these two from contrib beside it.
        if server.release.major < 18 {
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

/// The suite's source: in a tree that the user names, or else a download, made only once.
pub fn source(server: &Installation) -> Result<PathBuf> {
    let version = format!("PACKAGE_VERSION='{}.", server.release.major);
    for tree in env::var_os(SOURCE_OVERRIDE).iter().flat_map(env::split_paths) {
        let tree = files::repository().join(tree);
        let configure = files::read(tree.join("configure"))
            .with_context(|| format!("{SOURCE_OVERRIDE} must name source trees of PostgreSQL"))?;
        if configure.contains(&version) {
            return Ok(tree.join(PATH_IN_TREE));
        }
    }
    let advice = || format!("name a source tree of {server} with {SOURCE_OVERRIDE}=");
    ensure!(server.release != CRASHING_RELEASE, "{}: Debian's suite crashes it", advice());
    let tree = work_dir::cached("regress", (server.release.major, server.release.minor), |tree| {
        source_package::unpack(server.release.major, Some(server.release.minor), PATH_IN_TREE, tree)
    });
    Ok(tree.with_context(advice)?.join(PATH_IN_TREE))
}
