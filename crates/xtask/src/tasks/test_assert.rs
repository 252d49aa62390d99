//! `make test-assert`: PostgreSQL 18 built from source, with assertions, LLVM and valgrind's hooks.

use std::path::Path;
use std::thread;

use anyhow::{Result, ensure};
use itertools::iproduct;
use testbed::process::{self, CommandExt};
use testbed::settings::{BASELINE, RECOMMENDED, Settings};
use testbed::{Cluster, Extension, Installation, Stage, VALGRIND};
use testbed::{debian, files, progress, source_package, sql, toolchain, work_dir};
use xshell::{Shell, cmd};

const MAJOR: u32 = 18;
const PACKAGES: [&str; 7] =
    ["bison", "bzip2", "flex", "libicu-dev", "perl", "pkg-config", "valgrind"];
const CONFIGURE: [&str; 5] =
    ["--enable-cassert", "--enable-debug", "--with-llvm", "--without-readline", "CFLAGS=-O1"];

const MODES: [(&str, Settings); 4] = [
    ("adaptive", &[]),
    ("baseline", BASELINE),
    ("eager", &[("jit_provider.mode", "eager"), ("jit_inline_above_cost", "0")]),
    ("switching", &[("jit_provider.switch_after", "2")]),
];

const VALGRIND_MODES: [&str; 2] = ["baseline", "eager_optimized"];

/// A target of one of PostgreSQL's Makefiles.
#[derive(Clone, Copy)]
struct Suite {
    name: &'static str,
    directory: &'static str,
    target: &'static str,
}

const SUITES: [Suite; 3] = [
    Suite { name: "regress", directory: "src/test/regress", target: "installcheck-parallel" },
    Suite { name: "isolation", directory: "src/test/isolation", target: "installcheck" },
    Suite { name: "contrib", directory: "contrib", target: "installcheck" },
];

#[derive(clap::Args)]
pub struct Options {
    /// Run only what has all of these in its name, such as `contrib eager` or `valgrind`
    #[arg(long, env = "ONLY", value_delimiter = ' ')]
    only: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let wants = |name: &str| options.only.iter().all(|word| name.contains(word));
    let suites = iproduct!(MODES, SUITES)
        .map(|((mode, settings), suite)| (format!("{}-{mode}", suite.name), settings, suite));
    let suites = Vec::from_iter(suites.filter(|(name, ..)| wants(name)));
    let valgrind = VALGRIND_MODES.into_iter().filter(|mode| wants(&format!("valgrind-{mode}")));
    let valgrind = Vec::from_iter(valgrind);
    ensure!(
        !suites.is_empty() || !valgrind.is_empty(),
        "no part has all of {:?} in its name",
        options.only
    );

    debian::require(&PACKAGES)?;
    let shell = toolchain::shell_for(&debian::postgresql()?)?;
    let llvm =
        [("CLANG", "clang"), ("LLVM_CONFIG", "llvm-config")].into_iter().map(|(name, program)| {
            Ok(format!("{name}={}", toolchain::llvm_program(&shell, program)?.display()))
        });
    let options = CONFIGURE.into_iter().map(|option| Ok(option.into())).chain(llvm);
    let options = options.collect::<Result<Vec<String>>>()?;
    let built =
        work_dir::cached("assert", (MAJOR, &options), |directory| build(directory, &options))?;
    let server = Installation::new(built.join("install/bin/pg_config"))?;
    let stage = Stage::with_extension(&server, &Extension::build_in(&shell, &server)?)?;

    let mut failed = Vec::new();
    for (name, settings, Suite { directory, target, .. }) in suites {
        if !passes(&stage, settings, &built.join("source").join(directory), target, &name)? {
            failed.push(name);
        }
    }
    for mode in valgrind {
        progress(format_args!("valgrind-{mode}"));
        let test = format!("cases::wrong_cases_match_the_interpreter::{mode}");
        super::test::command(&shell, &stage, [&*test])?
            .env(VALGRIND, built.join("source/src/tools/valgrind.supp"))
            .run()?;
    }
    ensure!(failed.is_empty(), "{failed:?} failed");
    Ok(())
}

fn build(directory: &Path, options: &[String]) -> Result<()> {
    let (shell, source) = (Shell::new()?, directory.join("source"));
    // Or configure would take our xlocale.h for the system's.
    shell.set_var("C_INCLUDE_PATH", "");
    shell.create_dir(directory)?;
    source_package::unpack(MAJOR, None, "*", &source)?;
    progress(format_args!("Building PostgreSQL {MAJOR}, to be kept"));
    shell.change_dir(&source);
    // In a header, so that extensions are built with it too.
    let manual = "src/include/pg_config_manual.h";
    shell.write_file(manual, shell.read_file(manual)? + "#define USE_VALGRIND\n")?;
    let prefix = directory.join("install");
    cmd!(shell, "./configure --quiet --prefix {prefix} {options...}").run()?;
    let jobs = format!("--jobs={}", thread::available_parallelism()?);
    // PostgreSQL generates its headers only in a top-level make.
    for target in ["world-bin", "install-world-bin"] {
        cmd!(shell, "make --silent {jobs} {target}")
            .env_remove("MAKELEVEL")
            .env_remove("MAKEFLAGS")
            .run()?;
    }
    process::give_to_server_user(&source)
}

fn passes(
    server: &Installation,
    settings: Settings,
    directory: &Path,
    target: &str,
    name: &str,
) -> Result<bool> {
    progress(name);
    let mut cluster = Cluster::builder(server).settings(RECOMMENDED).settings(settings).start()?;
    let mut client = cluster.connect()?;
    client.batch_execute("SET jit = off; CREATE EXTENSION jit_provider")?;
    let mut make = cluster.client(Path::new("make"));
    let (status, output) = make
        .args(["--silent", "--keep-going", target])
        .env_remove("MAKELEVEL")
        .env_remove("MAKEFLAGS")
        .current_dir(directory)
        .transcript("")?;
    cluster.check_no_crash()?;
    let (changes, inlined) =
        (sql::stat(&mut client, "tier_changes")?, sql::stat(&mut client, "inlined_calls")?);
    let (passed, fallbacks) = (
        output.lines().filter(|line| line.starts_with("ok ")).count(),
        sql::fallbacks(&mut client)?,
    );
    println!(
        "{name}: {passed} passed, {changes} tier changes, {inlined} inlined calls, fallbacks {fallbacks:?}"
    );
    if !status.success() {
        output
            .lines()
            .filter(|line| line.starts_with("not ok") || line.contains("***"))
            .for_each(|line| println!("{line}"));
        let kept = work_dir::failure(name)?;
        files::copy_tree(directory, &kept)?;
        println!("The differences are in {}", kept.display());
    }
    cluster.stop()?;
    // The isolation tests have too few rows for anything to be hot.
    ensure!(changes > 0 || name == "isolation-adaptive", "no compiled code ran");
    ensure!(inlined > 0 || name != "regress-eager", "nothing was inlined");
    Ok(status.success())
}
