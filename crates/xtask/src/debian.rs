//! Installing what is missing from Debian's packages.

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use xshell::{Cmd, Shell, cmd};

use crate::{Installation, progress};

/// The version of PostgreSQL that we take from Debian.
pub const MAJOR: u32 = 15;

/// While this file says so, installing a server does not create and start a cluster.
const NO_CLUSTER_FILE: &str = "/etc/postgresql-common/createcluster.d/jit_provider.conf";

/// Debian's PostgreSQL with its headers, installed first if need be.
pub fn postgresql() -> Result<Installation> {
    require(&[&format!("postgresql-{MAJOR}"), &format!("postgresql-server-dev-{MAJOR}")])?;
    Installation::new(format!("/usr/lib/postgresql/{MAJOR}/bin/pg_config"))
        .context("Debian's PostgreSQL is not here; name another with PG_CONFIG=")
}

/// Installs the headers of `server`, if it is one of Debian's, which come without.
pub fn require_headers(server: &Installation) -> Result<()> {
    if server.bindir.starts_with("/usr/lib/postgresql") {
        require(&[&format!("postgresql-server-dev-{}", server.major)])?;
    }
    Ok(())
}

/// Installs those of `packages` that are missing. On other systems that is left to the user.
pub fn require(packages: &[&str]) -> Result<()> {
    if which::which("dpkg-query").is_err() {
        progress(format_args!("Not on Debian; assuming the likes of {}", packages.join(" ")));
        return Ok(());
    }
    let shell = Shell::new()?;
    let missing: Vec<_> = packages.iter().copied().filter(|p| !is_installed(&shell, p)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    progress(format_args!("Installing Debian packages: {}", missing.join(" ")));
    as_root(&shell).args(["apt-get", "update"]).run()?;

    let install = [&["apt-get", "install", "--yes", "--no-install-recommends"], &*missing].concat();
    let plan = cmd!(shell, "env LC_ALL=C").args(&install).arg("--simulate").read()?;
    ensure!(
        !plan.lines().any(upgrades_a_server) || !has_running_cluster(&shell)?,
        "that would upgrade PostgreSQL and restart its clusters; when it suits you, run: {}",
        install.join(" ")
    );

    as_root(&shell)
        .args(["install", "-D", "--mode=644", "/dev/stdin", NO_CLUSTER_FILE])
        .stdin("create_main_cluster = off\n")
        .run()?;
    let installed = as_root(&shell).arg("DEBIAN_FRONTEND=noninteractive").args(&install).run();
    as_root(&shell).args(["rm", NO_CLUSTER_FILE]).run()?;
    Ok(installed?)
}

fn is_installed(shell: &Shell, package: &str) -> bool {
    let format = "--showformat=${db:Status-Status}\n";
    let status = cmd!(shell, "dpkg-query --show {format} {package}").ignore_stderr().read();
    status.is_ok_and(|status| status.lines().any(|line| line == "installed"))
}

/// Reads a line of apt's simulation, where an upgrade has the old version in brackets.
fn upgrades_a_server(action: &str) -> bool {
    action
        .strip_prefix("Inst postgresql-")
        .and_then(|rest| rest.split_once(' '))
        .is_some_and(|(major, versions)| major.parse::<u32>().is_ok() && versions.starts_with('['))
}

/// Only to be asked where one of Debian's servers is installed.
fn has_running_cluster(shell: &Shell) -> Result<bool> {
    Ok(cmd!(shell, "pg_lsclusters --no-header").read()?.contains(" online"))
}

fn as_root(shell: &Shell) -> Cmd<'_> {
    if Uid::effective().is_root() { cmd!(shell, "env") } else { cmd!(shell, "sudo env") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_upgrade_of_a_server_package_is_refused() {
        assert!(upgrades_a_server("Inst postgresql-15 [15.18-0] (15.20-0 Debian [amd64])"));
        assert!(!upgrades_a_server("Inst postgresql-15 (15.20-0 Debian [amd64])"));
        assert!(!upgrades_a_server("Inst postgresql-client-15 [15.18-0] (15.20-0 Debian [amd64])"));
    }
}
