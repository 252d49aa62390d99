//! The directory for everything that servers must reach: the source tree may be closed to them.
//!
//! `cache/` lasts from run to run, `scratch/PID/` as long as its process, and `failures/` holds
//! the evidence of failed tests. All of it may be deleted between runs.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::{env, io, process};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, Uid};
use tempfile::TempDir;

/// The variable that moves the work directory.
const OVERRIDE: &str = "JIT_PROVIDER_WORK_DIR";

fn root() -> Result<PathBuf> {
    let root = match env::var_os(OVERRIDE) {
        Some(path) => path::absolute(path)?,
        None => format!("/var/tmp/jit_provider-{}", Uid::effective()).into(),
    };
    claim(&root).with_context(|| format!("cannot work in {}; set {OVERRIDE}", root.display()))?;
    // PostgreSQL reports paths with their links resolved, and we compare them with ours.
    Ok(root.canonicalize()?)
}

/// We run programs from this directory, and its name is predictable: it must be ours alone.
fn claim(directory: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    let found = fs::symlink_metadata(directory)?;
    ensure!(found.is_dir(), "it is a symbolic link");
    ensure!(found.uid() == Uid::effective().as_raw(), "it belongs to another user");
    ensure!(found.mode() & 0o022 == 0, "other users may write to it");
    Ok(())
}

fn subdirectory(name: impl AsRef<Path>) -> Result<PathBuf> {
    let directory = root()?.join(name);
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

fn remove_if_present(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// A new directory that the server user can read, removed on drop.
pub fn scratch(purpose: &str) -> Result<TempDir> {
    let parent = subdirectory(format!("scratch/{}", process::id()))?;
    let readable = fs::Permissions::from_mode(0o755);
    let prefix = format!("{purpose}-");
    Ok(tempfile::Builder::new().prefix(&prefix).permissions(readable).tempdir_in(parent)?)
}

/// Removes the scratch directories of this process, and those left by processes that are gone.
pub fn sweep() -> Result<()> {
    for entry in fs::read_dir(subdirectory("scratch")?)? {
        let entry = entry?;
        let owner = entry.file_name().to_str().and_then(|pid| pid.parse().ok()).map(Pid::from_raw);
        if owner.is_some_and(|pid| pid == Pid::this() || kill(pid, None) == Err(Errno::ESRCH)) {
            remove_if_present(&entry.path())?;
        }
    }
    Ok(())
}

/// The directory that `create` makes from `inputs`, which it is asked to do only once.
///
/// It is made in its final place, because a conda environment cannot be moved.
pub fn cached(
    name: &str,
    inputs: impl Hash,
    create: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let entry = subdirectory(format!("cache/{name}-{:016x}", hasher.finish()))?;
    let (content, complete) = (entry.join("content"), entry.join("complete"));

    let lock = File::create(entry.join("lock"))?;
    lock.lock()?;
    if !complete.exists() {
        remove_if_present(&content)?;
        create(&content)?;
        File::create(complete)?;
    }
    Ok(content)
}

/// An empty directory for the evidence of the failure called `name`, which outlasts the run.
pub fn failure(name: &str) -> Result<PathBuf> {
    let directory = subdirectory("failures")?.join(name);
    remove_if_present(&directory)?;
    fs::create_dir(&directory)?;
    Ok(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_that_others_could_have_planted_is_refused() -> Result<()> {
        let parent = tempfile::tempdir()?;
        let (directory, link) = (parent.path().join("work"), parent.path().join("link"));
        claim(&directory)?;

        std::os::unix::fs::symlink(&directory, &link)?;
        assert!(claim(&link).is_err());

        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777))?;
        assert!(claim(&directory).is_err());
        Ok(())
    }
}
