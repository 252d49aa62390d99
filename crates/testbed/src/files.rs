//! Finding and copying files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::CommandExt;

/// The top of the source tree.
pub fn repository() -> &'static Path {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    this_crate.ancestors().nth(2).expect("this crate is in crates/")
}

/// The text of a file, with its path in any error.
pub fn read(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let bytes = fs::read(path).with_context(|| format!("could not read {}", path.display()))?;
    // Logs and test output mix the encodings of several databases.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The files `directory/prefix*suffix`, in order.
pub fn matching(directory: &Path, prefix: &str, suffix: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory)
        .with_context(|| format!("could not list {}", directory.display()))?;
    let mut paths = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(prefix) && name.ends_with(suffix)) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// A file's name without its directory and extension.
pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Copies what is in the directory `from` into the directory `to`, which need not exist.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let options = ["--recursive", "--reflink=auto", "--no-target-directory", "--"];
    Command::new("cp").args(options).arg(from.join(".")).arg(to).run()
}
