//! Installing what is missing from Debian's packages.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail, ensure};
use nix::unistd::Uid;
use xshell::{Cmd, Shell, cmd};

use crate::installation::SUPPORTED_MAJORS;
use crate::{Installation, progress};

/// Runs its arguments so that installing a server creates no cluster, and leaves no trace of that.
const WITHOUT_A_CLUSTER: &str = r#"
    file=/etc/postgresql-common/createcluster.d/jit_provider.conf
    trap 'rm -f "$file"' EXIT
    trap 'exit 130' HUP INT TERM
    echo 'create_main_cluster = off' | install -D --mode=644 /dev/stdin "$file"
    "$@"
"#;

/// The distribution's own PostgreSQL with its headers, installed first if need be.
pub fn postgresql() -> Result<Installation> {
    let major = own_major()?;
    require(&[&format!("postgresql-{major}"), &format!("postgresql-server-dev-{major}")])?;
    Installation::new(bindir(major).join("pg_config"))
}

/// The newest supported version that is installed, or else the newest that apt offers.
fn own_major() -> Result<u32> {
    let newest_first = || SUPPORTED_MAJORS.into_iter().rev();
    if let Some(major) = newest_first().find(|&major| bindir(major).join("postgres").exists()) {
        return Ok(major);
    }
    for major in newest_first() {
        if offers(&format!("postgresql-{major}"))? {
            return Ok(major);
        }
    }
    bail!("this system has no supported PostgreSQL as a package; name one with PG_CONFIG=")
}

fn bindir(major: u32) -> PathBuf {
    format!("/usr/lib/postgresql/{major}/bin").into()
}

/// Whether this is Debian, or a system that has its tools.
pub fn is_present() -> bool {
    which::which("dpkg-query").is_ok()
}

/// Whether apt could install `package`.
pub fn offers(package: &str) -> Result<bool> {
    if !is_present() {
        return Ok(false);
    }
    let shell = Shell::new()?;
    update(&shell)?;
    Ok(cmd!(shell, "apt-cache madison {package}").read()?.contains(" Packages"))
}

/// Once is enough for a run.
fn update(shell: &Shell) -> Result<()> {
    static IS_UPDATED: AtomicBool = AtomicBool::new(false);
    if !IS_UPDATED.load(Relaxed) {
        as_root(shell).args(["apt-get", "update"]).run()?;
        IS_UPDATED.store(true, Relaxed);
    }
    Ok(())
}

/// Installs the headers of `server`, if it is one of Debian's, which come without.
pub fn require_headers(server: &Installation) -> Result<()> {
    if server.bindir.starts_with("/usr/lib/postgresql") {
        require(&[&format!("postgresql-server-dev-{}", server.release.major)])?;
    }
    Ok(())
}

/// Installs those of `packages` that are missing. On other systems that is left to the user.
pub fn require(packages: &[&str]) -> Result<()> {
    if !is_present() {
        progress(format_args!("Not on Debian; assuming the likes of {}", packages.join(" ")));
        return Ok(());
    }
    let shell = Shell::new()?;
    let missing: Vec<_> = packages.iter().copied().filter(|p| !is_installed(&shell, p)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    progress(format_args!("Installing Debian packages: {}", missing.join(" ")));
    update(&shell)?;

    let install = [&["apt-get", "install", "--yes", "--no-install-recommends"], &*missing].concat();
    let plan = cmd!(shell, "env LC_ALL=C").args(&install).arg("--simulate").read()?;
    ensure!(
        !plan.lines().any(upgrades_a_server) || !has_running_cluster(&shell)?,
        "that would upgrade PostgreSQL and restart its clusters; when it suits you, run: {}",
        install.join(" ")
    );

    let script = ["DEBIAN_FRONTEND=noninteractive", "sh", "-ec", WITHOUT_A_CLUSTER, "sh"];
    Ok(as_root(&shell).args(script).args(&install).quiet().run()?)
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
