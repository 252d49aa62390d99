//! What the tasks do before they build anything. A mistake ends them at once, with the remedy.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use testbed::Installation;
use testbed::process::CommandExt;
use xshell::{Shell, cmd};

fn run(name: &str, variables: &[(&str, &Path)]) -> Result<()> {
    let mut task = Command::new(env!("CARGO_BIN_EXE_xtask"));
    task.arg(name).env_remove("PG_CONFIG").env_remove("DESTDIR");
    task.envs(variables.iter().copied()).run()
}

fn mistake(name: &str, variables: &[(&str, &Path)]) -> String {
    run(name, variables).unwrap_err().to_string()
}

/// A `pg_config` of 17.9 that names its own directory for every part.
struct Mock {
    shell: Shell,
    directory: TempDir,
}

impl Mock {
    fn new() -> Result<Self> {
        let mock = Self { shell: Shell::new()?, directory: tempfile::tempdir()? };
        mock.shell.change_dir(mock.directory.path());
        let paths = ["BINDIR", "PKGLIBDIR", "SHAREDIR", "INCLUDEDIR-SERVER", "CONFIGURE"]
            .map(|name| format!("{name} = {}\n", mock.directory.path().display()));
        mock.program("pg_config", &(paths.concat() + "VERSION = PostgreSQL 17.9"))?;
        Ok(mock)
    }

    fn program(&self, name: &str, output: &str) -> Result<()> {
        self.shell.write_file(name, format!("#!/bin/sh\ncat <<END\n{output}\nEND\n"))?;
        Ok(cmd!(self.shell, "chmod +x {name}").quiet().run()?)
    }

    fn pg_config(&self) -> PathBuf {
        self.directory.path().join("pg_config")
    }
}

#[test]
fn a_missing_pg_config_is_to_be_named() {
    let nowhere = Path::new("/nowhere");
    assert!(mistake("install", &[("PATH", nowhere)]).contains("no pg_config on PATH; install"));
    assert!(mistake("install", &[("PG_CONFIG", nowhere)]).contains("does not work; name the"));
}

#[test]
fn headers_and_a_server_must_be_there_and_fit_each_other() -> Result<()> {
    let mock = Mock::new()?;
    let message = || mistake("install", &[("PG_CONFIG", &mock.pg_config())]);

    assert!(message().contains("such as postgresql-server-dev-17"));
    mock.shell.write_file("postgres.h", "")?;
    mock.shell.write_file("pg_config.h", "#define PG_VERSION \"17.10\"\n")?;
    assert_eq!(Installation::new(mock.pg_config())?.release_of_headers()?.minor, 10);
    assert!(message().contains("there is no server in"));
    mock.program("postgres", "postgres (PostgreSQL) 17.2")?;
    assert!(message().contains("the server is 17.2 but its headers are those of 17.10; upgrade"));
    Ok(())
}

#[test]
fn destdir_keeps_a_task_away_from_the_server() -> Result<()> {
    let (mock, root) = (Mock::new()?, tempfile::tempdir()?);
    let live = mock.directory.path().join("jit_provider.so");
    let staged = root.path().join(live.strip_prefix("/")?);
    for library in [&live, &staged] {
        mock.shell.write_file(library, "")?;
        mock.shell.create_dir(library.with_file_name("extension"))?;
    }
    for (destdir, live_stays) in [(root.path(), true), (Path::new(""), false)] {
        run("uninstall", &[("PG_CONFIG", &mock.pg_config()), ("DESTDIR", destdir)])?;
        assert_eq!((live.exists(), staged.exists()), (live_stays, false));
    }
    Ok(())
}

#[test]
fn a_choice_of_nothing_does_not_pass() {
    for task in ["mutants", "test-assert"] {
        assert!(mistake(task, &[("ONLY", Path::new("typo"))]).contains("in its name"));
    }
}
