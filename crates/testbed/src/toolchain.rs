//! The compilers, and the environment that they need.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use xshell::{Cmd, Shell, cmd};

use crate::{Installation, debian, files, llvm};

/// What building the library takes on Debian, besides PostgreSQL and LLVM.
const PACKAGES: &[&str] = &["build-essential", "libzstd-dev", "zlib1g-dev"];

/// The packages that build, test and measure the library, and are no part of it.
pub const TOOLS: [&str; 3] = ["bench", "testbed", "xtask"];

/// A shell at the top of the source tree, in which every server's headers are found.
pub fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(files::repository());
    // .cargo/config.toml does the same, unless the user has set the variable.
    let own = env::var_os("C_INCLUDE_PATH").unwrap_or_default();
    let includes = env::split_paths(&own).chain([files::repository().join("crates/xtask/include")]);
    let includes = includes.filter(|path| path.is_dir()).unique();
    shell.set_var("C_INCLUDE_PATH", env::join_paths(includes)?);
    // The variables given to our Makefile must not override those of one that a test runs.
    shell.set_var("MAKEFLAGS", "");
    Ok(shell)
}

/// Likewise, with all that it takes to build for `server`, which is installed first if need be.
pub fn shell_for(server: &Installation) -> Result<Shell> {
    debian::require(PACKAGES)?;
    let (shell, prefix) = (shell()?, llvm::prefix_for(server)?);
    cmd!(shell, "rustfmt --version")
        .read()
        .context("pgrx needs rustfmt: rustup component add rustfmt")?;
    // pgrx finds libclang only where distributions put it.
    if !prefix.starts_with("/usr") && shell.var_os("LIBCLANG_PATH").is_none() {
        shell.set_var("LIBCLANG_PATH", llvm::ask(&prefix, "--libdir")?);
    }
    shell.set_var(llvm::PREFIX, prefix);
    Ok(shell)
}

/// One of the programs of such a shell's LLVM.
pub fn llvm_program(shell: &Shell, name: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(shell.var(llvm::PREFIX)?).join("bin").join(name))
}

/// `cargo SUBCOMMAND` on some packages. All use one profile, so that nothing is built twice.
pub fn cargo<'a>(shell: &'a Shell, subcommand: &str, packages: &[&str]) -> Cmd<'a> {
    let packages = packages.iter().flat_map(|package| ["--package", package]);
    cmd!(shell, "cargo {subcommand} --release {packages...}")
}

/// `cargo SUBCOMMAND` on the crates that the library is made of, which need no server.
pub fn cargo_on_crates<'a>(shell: &'a Shell, subcommand: &str) -> Cmd<'a> {
    let others = ["jit_provider", "jit_tests"].into_iter().chain(TOOLS);
    let exclusions = others.flat_map(|package| ["--exclude", package]);
    cargo(shell, subcommand, &[]).arg("--workspace").args(exclusions)
}

/// `cargo SUBCOMMAND` on the library, configured for `server`.
pub fn cargo_for<'a>(shell: &'a Shell, subcommand: &str, server: &Installation) -> Cmd<'a> {
    cargo(shell, subcommand, &["jit_provider"])
        .args(["--no-default-features", "--features", &format!("pg{}", server.release.major)])
        .env("PGRX_PG_CONFIG_PATH", server.program("pg_config"))
}
