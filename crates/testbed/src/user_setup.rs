//! The `setup.sql` in a folder of the user's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::process::{self, CommandExt};
use crate::{Cluster, workload};

/// A script for psql. Its hash changes with its text, and with the files that it names.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct UserSetup {
    folder: PathBuf,
    script: String,
    /// Size and time of change stand in for the contents, which may be gigabytes.
    inputs: BTreeMap<PathBuf, (u64, SystemTime)>,
}

impl UserSetup {
    /// Reads `FOLDER/setup.sql`.
    pub fn read(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let folder = folder.canonicalize()?;
        let script = workload::read(&folder.join("setup.sql"))?;
        let mut setup = Self { folder: folder.clone(), script: script.clone(), inputs: [].into() };
        setup.add_inputs(&script, &folder)?;
        Ok(setup)
    }

    /// Takes every word or quoted string that names a file for an input, which spares us
    /// parsing psql's commands. `\ir` looks in `script_dir`, and the others in the folder.
    fn add_inputs(&mut self, script: &str, script_dir: &Path) -> Result<()> {
        let quoted = script.lines().flat_map(|line| line.split('\''));
        let words = script.split(|c: char| c.is_whitespace() || "'\";".contains(c));
        for name in quoted.chain(words).unique() {
            for path in [self.folder.join(name), script_dir.join(name)] {
                if !path.is_file() {
                    continue;
                }
                let (path, metadata) = (path.canonicalize()?, path.metadata()?);
                // The queries may well be named in a comment, and do not change the data.
                if path == self.folder.join("queries.sql") || self.inputs.contains_key(&path) {
                    continue;
                }
                self.inputs.insert(path.clone(), (metadata.len(), metadata.modified()?));
                if path.extension().is_some_and(|extension| extension == "sql") {
                    let included = fs::read(&path)?;
                    let directory = path.parent().unwrap_or(script_dir);
                    self.add_inputs(&String::from_utf8_lossy(&included), directory)?;
                }
            }
        }
        Ok(())
    }

    /// Runs the script in its folder, with the psql variable `scale`.
    pub(crate) fn run(&self, cluster: &Cluster, scale: f64) -> Result<()> {
        // The folder may be closed to the server user.
        let mut psql = process::as_own_user(&cluster.installation().program("psql"));
        cluster.point_at(&mut psql);
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=on", "--file=-"]);
        psql.arg(format!("--set=scale={scale}")).current_dir(&self.folder);
        let (status, output) = psql.transcript(&self.script).context("could not run psql")?;
        let output = output.replace("psql:<stdin>:", "line ");
        ensure!(status.success(), "{} failed:\n{output}", self.folder.join("setup.sql").display());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setup_changes_with_the_files_that_it_reads_and_no_others() -> Result<()> {
        let folder = tempfile::tempdir()?;
        fs::create_dir(folder.path().join("parts"))?;
        let after_writing = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text)?;
            UserSetup::read(folder.path())
        };
        after_writing("setup.sql", "-- For queries.sql\n\\i parts/all.sql\n")?;
        after_writing("parts/all.sql", "\\ir load.sql\n\\ir all.sql\n")?;
        after_writing("parts/load.sql", "\\copy t from 'my rows.csv' csv\n")?;
        let before = after_writing("my rows.csv", "1\n")?;

        assert_eq!(after_writing("queries.sql", "-- query a")?, before);
        assert_eq!(after_writing("report.md", "Fast.")?, before);
        assert_ne!(after_writing("my rows.csv", "1\n2\n")?, before);
        Ok(())
    }
}
