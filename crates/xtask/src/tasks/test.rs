//! `make test`: the crates' own tests once, and then the tests that need a server on each.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::builder::FalseyValueParser;
use xshell::{Cmd, Shell};
use xtask::settings::{EAGER, RECOMMENDED};
use xtask::{Cluster, Extension, Installation, OLDER_PG_CONFIG, Stage, TESTED_PG_CONFIG};
use xtask::{conda, debian, files, pg_regress, progress, toolchain, upstream_suite, work_dir};

#[derive(clap::Args)]
pub struct Options {
    /// Run only `unit` (the crates' tests), `sql` (tests/sql), or the tests in tests/server whose
    /// names contain one of these words
    #[arg(long, env = "ONLY")]
    only: Option<String>,

    /// Accept the output of tests/sql as the expected output
    #[arg(long, env = "BLESS", value_parser = FalseyValueParser::new())]
    bless: bool,
}

#[derive(PartialEq)]
enum Part {
    Unit,
    Sql,
    Server,
}

impl Options {
    fn wants(&self, part: Part) -> bool {
        match self.only.as_deref() {
            None | Some("") => true,
            Some("unit") => part == Part::Unit,
            Some("sql") => part == Part::Sql,
            Some(_) => part == Part::Server,
        }
    }
}

pub fn run(pg_config: Option<&Path>, options: &Options) -> Result<()> {
    let shell = toolchain::shell()?;
    ensure!(
        pg_config.is_some() || shell.var_os(upstream_suite::SOURCE_OVERRIDE).is_none(),
        "a source tree suits one version: give PG_CONFIG too"
    );
    debian::require(&["bzip2"])?;
    let servers = super::all_servers(pg_config)?;

    if options.wants(Part::Unit) {
        progress("Testing the crates");
        toolchain::cargo_on_crates(&shell, "test").run()?;
        toolchain::cargo(&shell, "test", &["xtask"]).run()?;
    }
    if !options.wants(Part::Sql) && !options.wants(Part::Server) {
        return Ok(());
    }
    for server in &servers {
        let extension = Extension::build(server)?;
        let stage = Stage::with_extension(server, &extension)?;
        if options.wants(Part::Sql) {
            sql_tests(&shell, &stage, options.bless)?;
        }
        if options.wants(Part::Server) {
            server_tests(&shell, &stage, &extension, options.only.as_deref())?;
        }
        progress(format_args!("Passed on {server}"));
    }
    Ok(())
}

/// Runs each of `tests/sql/*.sql`, in order, in one database that has the extension.
fn sql_tests(shell: &Shell, server: &Installation, bless: bool) -> Result<()> {
    progress(format_args!("Running tests/sql on {server}"));
    let tests = files::repository().join("tests");
    let expected_file = |name: &str| tests.join(format!("expected/{name}.out"));
    let scripts = files::matching(&tests.join("sql"), "", ".sql")?;
    let names: Vec<_> = scripts.iter().map(|script| files::stem(script)).collect();
    ensure!(!names.is_empty(), "there is nothing in tests/sql");
    if bless {
        // pg_regress gives up on a test that has no expected file.
        for file in names.iter().map(|name| expected_file(name)).filter(|file| !file.exists()) {
            shell.write_file(file, "")?;
        }
    }

    let input = work_dir::scratch("tests")?;
    files::copy_tree(&tests, input.path())?;
    let mut cluster = Cluster::builder(server).settings(RECOMMENDED).settings(EAGER).start()?;
    let arguments = names.iter().map(String::as_str).chain(["--load-extension=jit_provider"]);
    let run = pg_regress::Run::new(&cluster, input.path(), arguments)?;
    cluster.stop()?;
    print!("{}{}", run.summary, run.diffs);

    let failed = run.failed();
    if !bless && !failed.is_empty() {
        let kept = run.keep(&format!("pg{}-sql", server.major))?;
        bail!("{failed:?} failed; see {}, or accept the output with BLESS=1", kept.display());
    }
    for name in failed {
        progress(format_args!("Rewriting tests/expected/{name}.out"));
        shell.write_file(expected_file(&name), run.output(&name)?)?;
    }
    Ok(())
}

/// Runs `tests/server`, which learns from the environment what to test.
fn server_tests(
    shell: &Shell,
    server: &Installation,
    extension: &Extension,
    filter: Option<&str>,
) -> Result<()> {
    let older = if server.major == conda::MAJOR && server.minor > 0 && super::can_use_conda()? {
        Some(Stage::with_extension(&conda::release_before(server)?, extension)?)
    } else {
        None
    };
    progress(format_args!("Running tests/server on {server}"));
    command(shell, server)
        .args(filter.unwrap_or_default().split_whitespace())
        .envs(older.as_ref().map(|older| (OLDER_PG_CONFIG, older.program("pg_config"))))
        .run()?;
    Ok(())
}

/// The tests of `tests/server` on a stage, to be followed by their harness's arguments.
pub fn command<'a>(shell: &'a Shell, server: &Installation) -> Cmd<'a> {
    toolchain::cargo(shell, "test", &["jit_tests"])
        // They only wait for servers, and optimising them would slow down every edit.
        .args(["--config", "profile.release.package.jit_tests.opt-level=0", "--"])
        .env(TESTED_PG_CONFIG, server.program("pg_config"))
}
