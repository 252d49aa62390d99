//! `make lint`: formatters and linters for the Rust, C and shell code, and for the workflow.

use std::path::Path;

use anyhow::Result;
use testbed::installation::SUPPORTED_MAJORS;
use testbed::{conda, debian, files, progress, toolchain};
use xshell::cmd;

use super::servers;

const C_DIRECTORIES: [&str; 3] = ["bitcode", "src/pg", "tests/extension"];
const SCRIPTS: [&str; 4] =
    [".ci/run", "packaging/install.sh", "packaging/debian/postinst", "packaging/debian/prerm"];
const STRICT_CLIPPY: [&str; 4] = ["--all-targets", "--", "--deny", "warnings"];

pub fn run(pg_config: Option<&Path>) -> Result<()> {
    debian::require(&["clang-format-19", "clang-tidy-19", "shellcheck"])?;
    let servers = servers::several(pg_config, &SUPPORTED_MAJORS)?;
    let shell = toolchain::shell_for(&servers[0])?;

    let (mut sources, mut headers) = (Vec::new(), Vec::new());
    for directory in C_DIRECTORIES.map(|name| files::repository().join(name)) {
        sources.extend(files::matching(&directory, "", ".c")?);
        headers.extend(files::matching(&directory, "", ".h")?);
    }
    let sources = &sources;

    progress("Checking formatting and scripts");
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "clang-format-19 --dry-run -Werror {sources...} {headers...}").run()?;
    cmd!(shell, "shellcheck {SCRIPTS...}").run()?;
    if servers::can_use_conda()? {
        let workflows =
            files::matching(&files::repository().join(".github/workflows"), "", ".yml")?;
        shell.cmd(conda::program("actionlint")?).args(workflows).run()?;
    }

    progress("Linting the crates that need no server");
    toolchain::cargo_on_crates(&shell, "clippy").args(STRICT_CLIPPY).run()?;
    let tools_and_tests = [&toolchain::TOOLS[..], &["jit_tests"]].concat();
    toolchain::cargo(&shell, "clippy", &tools_and_tests).args(STRICT_CLIPPY).run()?;

    for server in &servers {
        progress(format_args!("Linting against {server}"));
        toolchain::cargo_for(&shell, "clippy", server).args(STRICT_CLIPPY).run()?;
    }
    // The C code takes no path on the versions between that it does not take on one of these.
    for server in [servers.first(), servers[1..].last()].into_iter().flatten() {
        progress(format_args!("Linting the C code against {server}"));
        cmd!(shell, "clang-tidy-19 --quiet --warnings-as-errors=* {sources...}")
            .args(["--", "-D_GNU_SOURCE", "-isystem"])
            .arg(&server.includedir_server)
            .run()?;
    }
    Ok(())
}
