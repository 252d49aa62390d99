//! Running a suite through PostgreSQL's test driver.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::process::{self, CommandExt};
use crate::{Cluster, files, work_dir};

/// A finished run of `pg_regress`.
#[derive(Debug)]
pub struct Run {
    /// What the driver printed.
    pub summary: String,
    /// How the output differs from the expected files.
    pub diffs: String,
    output_dir: TempDir,
}

impl Run {
    /// Runs the tests that `arguments` name. The server user must be able to read `input_dir`,
    /// which holds `sql/` and `expected/`.
    pub fn new(
        cluster: &Cluster,
        input_dir: &Path,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Self> {
        let server = cluster.installation();
        let output_dir = work_dir::scratch("regress")?;
        process::give_to_server_user(output_dir.path())?;

        let (status, summary) = cluster
            .client(&server.pkglibdir.join("pgxs/src/test/regress/pg_regress"))
            .current_dir(output_dir.path())
            .args([Path::new("--bindir"), &server.bindir])
            .args([Path::new("--inputdir"), input_dir, Path::new("--dlpath"), input_dir])
            .args(arguments)
            .transcript("")?;
        cluster.check_no_crash()?;

        let diffs = files::read(output_dir.path().join("regression.diffs")).unwrap_or_default();
        let run = Self { summary, diffs, output_dir };
        let some_failed = status.code() == Some(1) && !run.failed().is_empty();
        ensure!(status.success() || some_failed, "pg_regress failed ({status}):\n{}", run.summary);
        Ok(run)
    }

    /// The tests whose output is not that of any of their expected files.
    pub fn failed(&self) -> Vec<String> {
        let header = format!("+++ {}/", self.results_dir().display());
        let files = self.diffs.lines().filter_map(|line| line.strip_prefix(&header));
        files.filter_map(|file| Some(file.split_once(".out")?.0.into())).collect()
    }

    /// How many tests ran.
    pub fn total(&self) -> Result<usize> {
        Ok(files::matching(&self.results_dir(), "", ".out")?.len())
    }

    /// The output of `test`, without the path that differs from run to run.
    pub fn output(&self, test: &str) -> Result<String> {
        let output = files::read(self.results_dir().join(format!("{test}.out")))?;
        Ok(output.replace(&*self.output_dir.path().to_string_lossy(), "OUTPUT_DIR"))
    }

    /// Saves the diffs and the results as the failure called `name`, and says where.
    pub fn keep(&self, name: &str) -> Result<PathBuf> {
        let directory = work_dir::failure(name)?;
        files::copy_tree(&self.results_dir(), &directory.join("results"))?;
        fs::write(directory.join("regression.diffs"), &self.diffs)?;
        Ok(directory)
    }

    fn results_dir(&self) -> PathBuf {
        self.output_dir.path().join("results")
    }
}
