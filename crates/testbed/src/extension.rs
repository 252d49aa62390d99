//! Building the extension, and putting its files into an installation.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::{Installation, files, progress, toolchain};

const LIBRARY: &str = "jit_provider.so";
const CONTROL_FILE: &str = "jit_provider.control";

/// A build of the extension. The next build, for whichever server, overwrites it.
#[derive(Debug)]
pub struct Extension {
    library: PathBuf,
}

impl Extension {
    /// Builds the library against the headers of `server`.
    pub fn build(server: &Installation) -> Result<Self> {
        Self::build_in(&toolchain::shell_for(server)?, server)
    }

    /// Likewise, from the source tree that a [`toolchain::shell_for`] has been moved to.
    pub fn build_in(shell: &Shell, server: &Installation) -> Result<Self> {
        progress(format_args!("Building for {server}"));
        toolchain::cargo_for(shell, "build", server).run()?;

        let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let target = metadata["target_directory"].as_str().context("no target directory")?;
        Ok(Self { library: Path::new(target).join("release/libjit_provider.so") })
    }

    /// A build that has been made in another way.
    pub fn at(library: PathBuf) -> Self {
        Self { library }
    }

    /// The build that is installed in `server`.
    pub fn installed_in(server: &Installation) -> Self {
        Self { library: server.pkglibdir.join(LIBRARY) }
    }

    /// Copies the library, the control file and the scripts into `server`, and says where.
    pub fn install(&self, server: &Installation) -> Result<Vec<PathBuf>> {
        self.copy_to(&server.pkglibdir, &server.extension_dir())
    }

    /// Likewise into any two directories. The library comes first.
    pub fn copy_to(&self, libraries: &Path, extensions: &Path) -> Result<Vec<PathBuf>> {
        let shell = Shell::new()?;
        let mut installed = vec![libraries.join(LIBRARY)];
        replace(&shell, &self.library, &installed[0], "755")?;

        let mut sources = scripts_in(&files::repository().join("sql"))?;
        sources.push(files::repository().join(CONTROL_FILE));
        for source in sources {
            let target = extensions.join(source.file_name().context("no file name")?);
            replace(&shell, &source, &target, "644")?;
            installed.push(target);
        }
        Ok(installed)
    }

    /// Removes the files of any version of the extension from `server`, and says which.
    pub fn uninstall(server: &Installation) -> Result<Vec<PathBuf>> {
        let shell = Shell::new()?;
        let mut installed = scripts_in(&server.extension_dir())?;
        installed
            .extend([server.extension_dir().join(CONTROL_FILE), server.pkglibdir.join(LIBRARY)]);
        installed.retain(|path| path.exists());
        for path in &installed {
            changing(&shell, path, "rm").arg(path).run()?;
        }
        Ok(installed)
    }
}

fn scripts_in(directory: &Path) -> Result<Vec<PathBuf>> {
    files::matching(directory, "jit_provider--", ".sql")
}

/// Writes and then renames: a running server has the old library mapped, and may load the new
/// one at any moment.
fn replace(shell: &Shell, source: &Path, target: &Path, mode: &str) -> Result<()> {
    let partial = target.with_added_extension("partial");
    changing(shell, target, "install").args(["--mode", mode]).args([source, &partial]).run()?;
    changing(shell, target, "mv").arg("--force").args([&partial, target]).run()?;
    Ok(())
}

/// Runs `program` with the right to create or remove `path`: through sudo only if we lack it.
fn changing<'a>(shell: &'a Shell, path: &Path, program: &str) -> Cmd<'a> {
    if path.parent().is_some_and(|directory| access(directory, AccessFlags::W_OK).is_ok()) {
        cmd!(shell, "{program}").quiet()
    } else {
        cmd!(shell, "sudo {program}")
    }
}
