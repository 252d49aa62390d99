//! `make test`: the crates' own tests once, and then the tests that need a server on each.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::builder::FalseyValueParser;
use testbed::installation::SUPPORTED_MAJORS;
use testbed::settings::{EAGER, RECOMMENDED};
use testbed::{Cluster, Extension, Installation, Stage, TESTED_PG_CONFIG};
use testbed::{conda, debian, files, pg_regress, progress, toolchain, upstream_suite, work_dir};
use xshell::{Cmd, Shell};

use super::servers;

#[derive(clap::Args)]
pub struct Options {
    /// Run only some of `unit` (the crates' tests), `sql` (tests/sql), and the tests in tests/server whose
    /// names contain one of these words
    #[arg(long, env = "ONLY")]
    only: Option<String>,

    /// 1 accepts the output of tests/sql, and rewrites the table in docs/operators.md
    #[arg(long, env = "BLESS", value_parser = FalseyValueParser::new())]
    bless: bool,
}

#[derive(clap::Args)]
pub struct AllOptions {
    /// The major versions to test on
    #[arg(long, env = "MAJORS", value_delimiter = ' ', default_values_t = SUPPORTED_MAJORS)]
    majors: Vec<u32>,
    #[command(flatten)]
    options: Options,
}

/// The module of `tests/server` that runs PostgreSQL's own suite.
const SUITE_TESTS: &str = "regression_suite";

/// Long tests, by parts of their names, that add little on a second server. `make test` runs them
/// on its first alone.
const ONCE: &[&str] = &[
    "answers::",
    "builtins::every_row_matches_the_interpreter::called",
    "builtins::every_row_matches_the_interpreter::stitched",
    "cases::slow_cases",
    "faults::many_backends",
    "fuzz::",
    "interruptions::",
    "indexes::a_standby",
    "limits::large_queries",
    "memory::",
    "packages::",
    "regression_suite::matches_the_interpreter::switch_after_1",
];

#[derive(PartialEq)]
enum Part {
    Unit,
    Sql,
    Server,
}

impl Part {
    fn named_by(word: &str) -> Self {
        match word {
            "unit" => Self::Unit,
            "sql" => Self::Sql,
            _ => Self::Server,
        }
    }
}

impl Options {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.only.iter().flat_map(|only| only.split_whitespace())
    }

    /// The words that choose among the tests of `tests/server`.
    fn filters(&self) -> impl Iterator<Item = &str> {
        self.words().filter(|word| Part::named_by(word) == Part::Server)
    }

    fn wants_all(&self) -> bool {
        self.words().next().is_none()
    }

    fn wants(&self, part: Part) -> bool {
        self.wants_all() || self.words().any(|word| Part::named_by(word) == part)
    }

    fn wants_suite(&self) -> bool {
        let names_it = |word: &str| SUITE_TESTS.contains(word) || word.starts_with(SUITE_TESTS);
        self.wants_all() || self.words().any(names_it)
    }
}

/// `make test`. The oldest and the newest version take both sides of every difference.
pub fn on_oldest_and_newest(pg_config: Option<&Path>, options: &Options) -> Result<()> {
    let [oldest, .., newest] = SUPPORTED_MAJORS;
    let needs_suite = servers::is_ci() && pg_config.is_none();
    let once = if options.wants_all() { ONCE } else { &[] };
    run(&servers::several(pg_config, &[oldest, newest])?, options, needs_suite, once)
}

/// `make test-all`.
pub fn on_all(pg_config: Option<&Path>, options: &AllOptions) -> Result<()> {
    ensure!(pg_config.is_some() || conda::is_available(), conda::NO_CLIENT);
    run(&servers::several(pg_config, &options.majors)?, &options.options, false, &[])
}

fn run(
    servers: &[Installation],
    options: &Options,
    needs_suite: bool,
    once: &[&str],
) -> Result<()> {
    debian::require(&["bzip2", "gdb", "locales-all"])?;
    if options.wants(Part::Unit) {
        progress("Testing the crates");
        let shell = toolchain::shell_for(&servers[0])?;
        toolchain::cargo_on_crates(&shell, "test").run()?;
        toolchain::cargo(&shell, "test", &toolchain::TOOLS).run()?;
    }
    if !options.wants(Part::Sql) && !options.wants(Part::Server) {
        return Ok(());
    }
    let mut verdicts = Vec::new();
    for (index, server) in servers.iter().enumerate() {
        let shell = toolchain::shell_for(server)?;
        let stage = Stage::with_extension(server, &Extension::build_in(&shell, server)?)?;
        let mut verdict = format!("Passed on {server}");
        if options.wants(Part::Sql) {
            sql_tests(&shell, &stage, options.bless)?;
        }
        if options.wants(Part::Server) {
            progress(format_args!("Running tests/server on {server}"));
            let bless = u8::from(options.bless).to_string();
            let mut tests = command(&shell, &stage, options.filters())?.env("BLESS", bless);
            if index > 0 {
                tests = tests.args(once.iter().flat_map(|name| ["--skip", name]));
            }
            if options.wants_suite()
                && let Err(error) = upstream_suite::source(server)
            {
                ensure!(!needs_suite, error);
                verdict += &format!(", without PostgreSQL's own suite: {error:#}");
                tests = tests.args(["--skip", SUITE_TESTS]);
            }
            tests.run()?;
        }
        verdicts.push(verdict);
    }
    verdicts.into_iter().for_each(progress);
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
        let kept = run.keep(&format!("pg{}-sql", server.release.major))?;
        bail!("{failed:?} failed; see {}, or accept the output with BLESS=1", kept.display());
    }
    for name in failed {
        progress(format_args!("Rewriting tests/expected/{name}.out"));
        shell.write_file(expected_file(&name), run.output(&name)?)?;
    }
    Ok(())
}

/// The tests of `tests/server` on a stage, to be followed by their harness's options. Each of the
/// `filters` must be part of a test's name, since the harness is content to run nothing.
pub fn command<'a, 'f>(
    shell: &'a Shell,
    server: &Installation,
    filters: impl IntoIterator<Item = &'f str>,
) -> Result<Cmd<'a>> {
    let harness = || {
        toolchain::cargo(shell, "test", &["jit_tests"])
            .arg("--")
            .env(TESTED_PG_CONFIG, server.program("pg_config"))
    };
    let listing = harness().arg("--list").read()?;
    let names = || listing.lines().filter_map(|line| line.strip_suffix(": test"));
    filters.into_iter().try_fold(harness(), |tests, filter| {
        ensure!(names().any(|name| name.contains(filter)), "no test has {filter} in its name");
        Ok(tests.arg(filter))
    })
}
