//! What `make package` writes is all that a server needs.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use testbed::dataset::{Dataset, Variant};
use testbed::process::CommandExt;
use testbed::{Extension, Stage, debian, files, package, sql, tpch, work_dir};
use xshell::{Shell, cmd};

use crate::support::{Mode, connect, installation, pid, same_as_interpreter, stat};

fn without_us() -> Result<Stage> {
    let stage = Stage::new(installation())?;
    Extension::uninstall(&stage)?;
    Ok(stage)
}

fn check_q1_is_compiled_with_no_toolchain(stage: &Stage) -> Result<()> {
    let variant = Variant { scale: 0.01, ..Variant::default() };
    let data = Dataset::Tpch.data_dir(installation(), variant)?;
    let mut cluster = Mode::SwitchAfter(1000).cluster_of(stage).copy_of(&data).start()?;
    let mut client = connect(&cluster)?;
    sql::set(&mut client, "max_parallel_workers_per_gather", "0")?;
    same_as_interpreter(&mut client, &tpch::queries(variant.scale)[0].sql)?.unwrap();
    for counter in ["compiled_scans", "compilations", "baseline_compilations"] {
        assert!(stat(&mut client, counter)? > 0, "{counter}");
    }
    let maps = files::read(format!("/proc/{}/maps", pid(&mut client)?))?;
    for absent in ["LLVM", "clang", &format!(" {}/", files::repository().display())] {
        assert!(!maps.contains(absent), "{absent}: {maps}");
    }
    cluster.stop()
}

#[test]
fn the_tarball_installs_itself() -> Result<()> {
    let (stage, shell, directory) = (without_us()?, Shell::new()?, work_dir::scratch("tarball")?);
    let extension = Extension::installed_in(installation());
    let tarball = package::tarball(&extension, stage.release, directory.path())?;
    shell.change_dir(directory.path());
    cmd!(shell, "tar --extract --strip-components=1 --file {tarball}").quiet().run()?;

    let install =
        |pg_config: &Path| Command::new(directory.path().join("install.sh")).arg(pg_config).run();
    let mistake = install(Path::new("nowhere")).unwrap_err().to_string();
    assert!(mistake.contains("name the server's pg_config"), "{mistake}");
    install(&stage.program("pg_config"))?;
    drop(directory);
    check_q1_is_compiled_with_no_toolchain(&stage)
}

#[test]
fn the_debian_package_depends_on_the_server_and_on_no_toolchain() -> Result<()> {
    if !debian::is_present() {
        return Ok(());
    }
    let (stage, shell, directory) = (without_us()?, Shell::new()?, work_dir::scratch("deb")?);
    let deb =
        package::deb(&Extension::installed_in(installation()), stage.release, directory.path())?;
    let (major, oldest) = (stage.release.major, stage.release.alike()?[0]);
    assert!(files::stem(&deb).starts_with(&format!("postgresql-{major}-jit-provider_")));
    let depends = cmd!(shell, "dpkg-deb --field {deb} Depends").read()?;
    assert!(depends.starts_with(&format!("postgresql-{major} (>= {oldest}), libc6 ")), "{depends}");
    assert!(
        depends.contains("libstdc++6") && !depends.contains("llvm") && !depends.contains("clang"),
        "{depends}"
    );

    shell.change_dir(directory.path());
    cmd!(shell, "dpkg-deb --extract {deb} .").quiet().run()?;
    let part = |path: String| directory.path().join(path);
    files::copy_tree(&part(format!("usr/lib/postgresql/{major}/lib")), &stage.pkglibdir)?;
    files::copy_tree(&part(format!("usr/share/postgresql/{major}")), &stage.sharedir)?;
    drop(directory);
    check_q1_is_compiled_with_no_toolchain(&stage)
}
