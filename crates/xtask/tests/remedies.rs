//! A mistake in what `make install` is given ends it at once, with the remedy.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xshell::{Shell, cmd};
use xtask::process::CommandExt;

fn install(variables: &[(&str, &Path)]) -> String {
    let mut task = Command::new(env!("CARGO_BIN_EXE_xtask"));
    task.arg("install").env_remove("PG_CONFIG").envs(variables.iter().copied());
    task.run().unwrap_err().to_string()
}

#[test]
fn a_missing_pg_config_is_to_be_named() {
    assert!(install(&[("PATH", Path::new("/nowhere"))]).contains("no pg_config on PATH; install"));
    assert!(install(&[("PG_CONFIG", Path::new("/nowhere"))]).contains("does not work; name the"));
}

#[test]
fn headers_and_a_server_must_be_there_and_fit_each_other() -> Result<()> {
    let (shell, directory) = (Shell::new()?, tempfile::tempdir()?);
    shell.change_dir(directory.path());
    let program = |name: &str, output: &str| {
        shell.write_file(name, format!("#!/bin/sh\ncat <<END\n{output}\nEND\n"))?;
        cmd!(shell, "chmod +x {name}").quiet().run()
    };
    let paths = ["BINDIR", "PKGLIBDIR", "SHAREDIR", "INCLUDEDIR-SERVER", "CONFIGURE"]
        .map(|name| format!("{name} = {}\n", directory.path().display()));
    program("pg_config", &(paths.concat() + "VERSION = PostgreSQL 17.9"))?;
    let message = || install(&[("PG_CONFIG", &directory.path().join("pg_config"))]);

    assert!(message().contains("such as postgresql-server-dev-17"));
    shell.write_file("postgres.h", "")?;
    shell.write_file("pg_config.h", "#define PG_VERSION \"17.9\"\n")?;
    assert!(message().contains("there is no server in"));
    program("postgres", "postgres (PostgreSQL) 17.2")?;
    assert!(message().contains("the server is 17.2 but its headers are those of 17.9; upgrade"));
    Ok(())
}
