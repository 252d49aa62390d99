//! `make test-aarch64`: the library is cross-built, and Debian's arm64 server runs it under qemu-user.
//!
//! Only `postgres` is emulated. The clients, the build and the tests are this machine's own.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use testbed::{Extension, Installation, SERVER_CC};
use testbed::{conda, debian, files, llvm, progress, toolchain, work_dir};
use xshell::{Shell, cmd};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const CC: &str = "aarch64-linux-gnu-gcc";
/// The newest for which conda-forge has the standard library of that target.
const RUST: &str = "1.94";
const TOOLS: [&str; 3] = ["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"];
/// What LLVM's static libraries need.
const LIBRARIES: [&str; 7] = [
    "libffi-dev",
    "libstdc++-12-dev",
    "libtinfo-dev",
    "libxml2-dev",
    "libz3-dev",
    "libzstd-dev",
    "zlib1g-dev",
];

#[derive(clap::Args)]
pub struct Options {
    /// Run the tests of tests/server whose names contain one of these words
    #[arg(
        long,
        env = "ONLY",
        default_value = "wrong_cases every_row_is_lowered regression_suite::matches_the_interpreter::baseline"
    )]
    only: String,
}

pub fn run(options: &Options) -> Result<()> {
    let host = debian::postgresql()?;
    debian::require(&TOOLS)?;
    let shell = toolchain::shell_for(&host)?;
    let host_config = toolchain::llvm_program(&shell, "llvm-config")?;
    let root = work_dir::cached("arm64", (&host.version, &host_config), |root| {
        unpack(root, &host, &cmd!(shell, "{host_config} --version").read()?)
    })?;
    let server = emulated(&root, &host)?;
    build(&root, &host_config, &server)?.install(&server)?;

    progress(format_args!("Running tests/server on {server} for AArch64"));
    Ok(super::test::command(&shell, &server, options.only.split_whitespace())?
        .env(SERVER_CC, CC)
        .run()?)
}

/// With an apt state of its own, so that the system gets no second architecture.
fn unpack(root: &Path, host: &Installation, llvm_version: &str) -> Result<()> {
    progress("Unpacking Debian's arm64 packages, to be kept");
    let (shell, apt) = (Shell::new()?, work_dir::scratch("apt")?);
    let (state, major) = (apt.path().display(), host.release.major);
    shell.change_dir(apt.path());
    shell.create_dir("lists/partial")?;
    shell.create_dir("archives/partial")?;
    shell.write_file("status", "")?;
    let settings = format!(
        "APT::Architecture=arm64 APT::Architectures=arm64 APT::Sandbox::User=root Debug::NoLocking=1 \
         Dir::State={state} Dir::State::status={state}/status Dir::Cache={state}"
    );
    let apt_get = || {
        cmd!(shell, "apt-get -qq --yes").args(settings.split(' ').flat_map(|it| ["-o", it])).quiet()
    };
    apt_get().arg("update").run()?;
    let install = ["install", "--download-only", "--no-install-recommends"];
    apt_get().args(install).arg(format!("postgresql-{major}")).args(LIBRARIES).run()?;
    // These would bring compilers along.
    let llvm = llvm_version.split('.').next().context("LLVM has no version")?;
    shell.change_dir("archives");
    let bare = [
        format!("postgresql-server-dev-{major}"),
        format!("llvm-{llvm}"),
        format!("llvm-{llvm}-dev"),
        format!("libpolly-{llvm}-dev"),
    ];
    apt_get().arg("download").args(bare).arg("libpq-dev").run()?;
    for package in files::matching(&shell.current_dir(), "", ".deb")? {
        cmd!(shell, "dpkg-deb --extract {package} {root}").quiet().run()?;
    }
    for link in shell.read_dir(root.join("usr/lib/aarch64-linux-gnu"))? {
        if let Some(target) =
            fs::read_link(&link).ok().as_ref().and_then(|it| it.strip_prefix("/").ok())
        {
            fs::remove_file(&link)?;
            symlink(Path::new("../../..").join(target), link)?;
        }
    }
    let bindir = inside(root, &host.bindir);
    Ok(fs::rename(bindir.join("postgres"), bindir.join("postgres.arm64"))?)
}

fn inside(root: &Path, path: &Path) -> std::path::PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn write_script(path: &Path, lines: &str) -> Result<()> {
    Shell::new()?.write_file(path, format!("#!/bin/sh\n{lines}\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

fn emulated(root: &Path, host: &Installation) -> Result<Installation> {
    let regress = host.pkglibdir.join("pgxs/src/test/regress/pg_regress");
    for program in Shell::new()?.read_dir(&host.bindir)?.into_iter().chain([regress]) {
        if !program.is_symlink() {
            fs::copy(&program, inside(root, &program))?;
        }
    }
    let script = r#"exec qemu-aarch64 -cpu neoverse-n1 -L "${0%/usr/lib/*}" "$0.arm64" "$@""#;
    write_script(&inside(root, &host.program("postgres")), script)?;
    Installation::new(inside(root, &host.program("pg_config")))
}

fn build(root: &Path, host_config: &Path, server: &Installation) -> Result<Extension> {
    // The build itself uses LLVM too. Cargo tells each build script whom it is building for.
    let llvm = root.join("either-llvm");
    let script = r#"[ "$TARGET" = aarch64-unknown-linux-gnu ] && [ "$1" != --bindir ] || exec "$HOST_LLVM_CONFIG" "$@"
qemu-aarch64 -L "$ARM64_ROOT" "$ARM64_ROOT$HOST_LLVM_CONFIG" "$@" | sed 's|/usr/lib/[^ ]*/libz3.so|-lz3|'"#;
    write_script(&llvm.join("bin/llvm-config"), script)?;

    // rustup need not have the target, nor be able to fetch it.
    let rust = conda::install(&format!("rust={RUST} rust-std-{TARGET}={RUST}"), &[])?.join("bin");
    let shell = toolchain::shell()?;
    let path = env::var_os("PATH").unwrap_or_default();
    shell.set_var("PATH", env::join_paths([rust].into_iter().chain(env::split_paths(&path)))?);
    let (sysroot, target_dir) = (format!("--sysroot={}", root.display()), root.join("target"));
    let libraries = ["usr/lib/aarch64-linux-gnu", "usr/lib/gcc/aarch64-linux-gnu/12"];
    let search = libraries.map(|directory| format!("-L{}", root.join(directory).display()));
    progress(format_args!("Building for {server} on AArch64"));
    toolchain::cargo_for(&shell, "build", server)
        .args(["--ignore-rust-version", "--target", TARGET, "--target-dir"])
        .arg(&target_dir)
        .env(llvm::PREFIX, llvm)
        .env("HOST_LLVM_CONFIG", host_config)
        .env("ARM64_ROOT", root)
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", CC)
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS",
            format!("-Clink-arg={sysroot} {}", search.join(" ")),
        )
        .env("BINDGEN_EXTRA_CLANG_ARGS", format!("--target={TARGET} {sysroot}"))
        .run()?;
    Ok(Extension::at(target_dir.join(TARGET).join("release/libjit_provider.so")))
}
