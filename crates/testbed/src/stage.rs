//! A private copy of an installation, to add the extension to or to tamper with.

use std::fs;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::iproduct;
use memchr::memmem;
use tempfile::TempDir;

use crate::{Extension, Installation, files, work_dir};

/// Named one by one, because the directory that they are in may be `/usr/bin`.
const PROGRAMS: [&str; 9] = [
    "initdb",
    "pg_basebackup",
    "pg_config",
    "pg_ctl",
    "pg_dump",
    "pg_restore",
    "pgbench",
    "postgres",
    "psql",
];

/// An [`Installation`] that is ours to change, removed on drop.
///
/// PostgreSQL finds its directories relative to the running program, so a copy that keeps their
/// relative positions is complete in itself; PGXS, given its `pg_config`, installs into it. Only
/// the headers are linked, since a write through a link would reach the original.
#[derive(Debug)]
pub struct Stage {
    installation: Installation,
    _directory: TempDir,
}

impl Stage {
    /// Copies `original`, with whatever is installed in it.
    pub fn new(original: &Installation) -> Result<Self> {
        let directory = work_dir::scratch("stage")?;
        let Installation { bindir, pkglibdir, sharedir, includedir_server, .. } = original;
        let parts = [pkglibdir, sharedir, includedir_server];
        let prefix = bindir
            .ancestors()
            .find(|ancestor| parts.iter().all(|part| part.starts_with(ancestor)))
            .context("pg_config gave relative paths")?;
        let staged = |path: &Path| path.strip_prefix(prefix).map(|p| directory.path().join(p));

        fs::create_dir_all(staged(bindir)?)?;
        for program in PROGRAMS.map(|name| original.program(name)) {
            fs::copy(&program, staged(&program)?)
                .with_context(|| format!("could not copy {}", program.display()))?;
        }
        files::copy_tree(pkglibdir, &staged(pkglibdir)?)?;
        files::copy_tree(sharedir, &staged(sharedir)?)?;
        let headers = staged(includedir_server)?;
        fs::create_dir_all(headers.parent().context("the headers are in /")?)?;
        symlink(includedir_server, headers)?;

        let pg_config = staged(&original.program("pg_config"))?;
        if Installation::new(&pg_config)?.pkglibdir == *pkglibdir {
            for (program, path) in iproduct!(PROGRAMS, [bindir, pkglibdir, sharedir]) {
                replace_padded_path(&staged(&original.program(program))?, path, &staged(path)?)?;
            }
        }

        let installation = Installation::new(pg_config)?;
        ensure!(
            installation.pkglibdir == staged(pkglibdir)?
                && installation.sharedir == staged(sharedir)?,
            "{original} in {} cannot be relocated",
            prefix.display()
        );
        Ok(Self { installation, _directory: directory })
    }

    /// Copies `original`, and puts `extension` in the place of any version installed there.
    pub fn with_extension(original: &Installation, extension: &Extension) -> Result<Self> {
        let stage = Self::new(original)?;
        Extension::uninstall(&stage)?;
        extension.install(&stage)?;
        Ok(stage)
    }
}

impl Deref for Stage {
    type Target = Installation;

    fn deref(&self) -> &Installation {
        &self.installation
    }
}

/// Relocates a program of conda's in the way that conda does.
///
/// Those are compiled for a very long prefix, which is overwritten on installation and padded
/// with zeros. PostgreSQL's own relocation then fails, as the old length is compiled into it.
fn replace_padded_path(program: &Path, old: &Path, new: &Path) -> Result<()> {
    let paths = [old, new].map(|path| path.as_os_str().as_bytes());
    let size = paths[0].len().max(paths[1].len()) + 1;
    let [old, new] = paths.map(|path| [path, &vec![0; size - path.len()]].concat());

    let mut code = fs::read(program)?;
    for start in Vec::from_iter(memmem::find_iter(&code, &old)) {
        code[start..][..size].copy_from_slice(&new);
    }
    Ok(fs::write(program, code)?)
}
