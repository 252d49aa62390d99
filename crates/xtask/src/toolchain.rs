//! The compilers, and the environment that they need.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::{Installation, files};

/// What building the library takes on Debian, besides PostgreSQL.
pub const PACKAGES: &[&str] = &[
    "build-essential",
    "clang-19",
    "libclang-19-dev",
    "libpolly-19-dev",
    "libzstd-dev",
    "llvm-19-dev",
    "zlib1g-dev",
];

const LLVM_PREFIX: &str = "LLVM_SYS_191_PREFIX";

/// A shell at the top of the source tree, in which LLVM and every server's headers are found.
pub fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(files::repository());
    if env::var_os(LLVM_PREFIX).is_none() {
        shell.set_var(LLVM_PREFIX, "/usr/lib/llvm-19");
    }
    let mut includes: Vec<PathBuf> =
        env::var_os("C_INCLUDE_PATH").iter().flat_map(env::split_paths).collect();
    includes.push(files::repository().join("crates/xtask/include"));
    shell.set_var("C_INCLUDE_PATH", env::join_paths(includes)?);
    // The variables given to our Makefile must not override those of one that a test runs.
    shell.set_var("MAKEFLAGS", "");
    Ok(shell)
}

/// Where the LLVM of such a shell is installed.
pub fn llvm(shell: &Shell) -> Result<PathBuf> {
    Ok(shell.var(LLVM_PREFIX)?.into())
}

/// `cargo SUBCOMMAND` on some packages. All use one profile, so that nothing is built twice.
pub fn cargo<'a>(shell: &'a Shell, subcommand: &str, packages: &[&str]) -> Cmd<'a> {
    let packages = packages.iter().flat_map(|package| ["--package", package]);
    cmd!(shell, "cargo {subcommand} --release {packages...}")
}

/// `cargo SUBCOMMAND` on the crates that the library is made of, which need no server.
pub fn cargo_on_crates<'a>(shell: &'a Shell, subcommand: &str) -> Cmd<'a> {
    let others = ["jit_provider", "jit_tests", "xtask"].map(|package| ["--exclude", package]);
    cargo(shell, subcommand, &[]).arg("--workspace").args(others.as_flattened())
}

/// `cargo SUBCOMMAND` on the library, configured for `server`.
pub fn cargo_for<'a>(shell: &'a Shell, subcommand: &str, server: &Installation) -> Cmd<'a> {
    cargo(shell, subcommand, &["jit_provider"])
        .args(["--no-default-features", "--features", &format!("pg{}", server.major)])
        .env("PGRX_PG_CONFIG_PATH", server.program("pg_config"))
}
