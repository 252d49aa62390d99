//! The tasks behind the Makefile. Each option can also be given as a make variable.

mod tasks;

use std::path::PathBuf;
use std::process::{self, ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use nix::sys::stat::{Mode, umask};
use testbed::work_dir;

use crate::tasks::servers::build_and_stage;

/// Builds, tests, measures and installs jit_provider.
///
/// LLVM=22, or LLVM=DIRECTORY, chooses the LLVM to build with.
#[derive(Parser)]
struct Cli {
    /// The pg_config of the PostgreSQL to use
    #[arg(long, env = "PG_CONFIG", global = true)]
    pg_config: Option<PathBuf>,

    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Show a query with JIT off and on, in a throw-away cluster
    Demo,
    /// Run the tests, by default on the oldest and the newest supported version
    Test(tasks::test::Options),
    /// Run the tests on every supported version
    TestAll(tasks::test::AllOptions),
    /// Compare the headers of the minor releases that one build is to serve
    TestReleases,
    /// Run PostgreSQL's suites on an assert-enabled build, and our cases under valgrind
    TestAssert(tasks::test_assert::Options),
    /// Cross-build for AArch64, and run the cases and the regression suite under qemu-user
    TestAarch64(tasks::test_aarch64::Options),
    /// Compare generated queries with jit = off
    Fuzz(tasks::fuzz::Options),
    /// Plant bugs, and see that the generated queries catch each
    Mutants(tasks::mutants::Options),
    /// Check formatting and run the linters
    Lint,
    /// Build the extension and copy it into PostgreSQL's directories
    Install(tasks::install::Options),
    /// Remove the extension from PostgreSQL's directories
    Uninstall(tasks::install::Options),
    /// Write a Debian package and a tarball to dist/
    Package(tasks::package::Options),
    /// Measure against jit = off and other providers
    Bench(bench::Options),
    /// Keep a benchmark server running, to profile it
    Serve(bench::serve::Options),
}

fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(Cli { pg_config, task }: Cli) -> Result<()> {
    let pg_config = pg_config.as_deref();

    // Servers may run as another user, who must be able to read what we write.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    // Servers end with this process. Their files would stay until the next sweep.
    ctrlc::set_handler(|| {
        work_dir::sweep().ok();
        process::exit(130);
    })?;

    let result = match task {
        Task::Demo => tasks::demo::run(pg_config),
        Task::Test(options) => tasks::test::on_oldest_and_newest(pg_config, &options),
        Task::TestAll(options) => tasks::test::on_all(pg_config, &options),
        Task::TestReleases => tasks::test_releases::run(pg_config),
        Task::Fuzz(options) => tasks::fuzz::run(pg_config, &options),
        Task::Mutants(options) => tasks::mutants::run(pg_config, &options),
        Task::TestAssert(options) => tasks::test_assert::run(&options),
        Task::TestAarch64(options) => tasks::test_aarch64::run(&options),
        Task::Lint => tasks::lint::run(pg_config),
        Task::Install(options) => tasks::install::install(pg_config, &options),
        Task::Uninstall(options) => tasks::install::uninstall(pg_config, &options),
        Task::Package(options) => tasks::package::run(pg_config, &options),
        Task::Bench(options) => bench::run(|| build_and_stage(pg_config), &options),
        Task::Serve(options) => bench::serve::run(|| build_and_stage(pg_config), &options),
    };
    result.and(work_dir::sweep())
}
