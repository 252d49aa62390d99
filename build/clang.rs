//! The C compiler, set up for the server's headers.

use std::env;
use std::path::{Path, PathBuf};

use xshell::{Cmd, Shell, cmd};

use crate::Result;

pub struct Clang {
    /// In the directory for what the build makes.
    pub shell: Shell,
    llvm: PathBuf,
    pub flags: Vec<String>,
}

impl Clang {
    pub fn new() -> Result<Self> {
        let shell = Shell::new()?;
        let pg_config = setting("PGRX_PG_CONFIG_PATH").unwrap_or_else(|| "pg_config".into());
        let llvm = setting("LLVM_SYS_191_PREFIX").unwrap_or_else(|| "/usr/lib/llvm-19".into());
        let headers = cmd!(shell, "{pg_config} --includedir-server").read()?;
        println!("cargo::rerun-if-changed={headers}/pg_config.h");
        shell.change_dir(env::var("OUT_DIR")?);
        let target = format!("--target={}", env::var("TARGET")?);
        // The first three are the dialect in which PostgreSQL is written.
        let flags = [
            "-fwrapv",
            "-fno-strict-aliasing",
            "-ffp-contract=off",
            "-O2",
            "-fPIC",
            &target,
            "-isystem",
            &headers,
        ];
        Ok(Self { shell, llvm, flags: flags.map(String::from).into() })
    }

    /// One of LLVM's programs.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.llvm.join("bin").join(name)
    }

    pub fn compile(&self, source: &Path, output: &str) -> Cmd<'_> {
        let (clang, flags) = (self.tool("clang"), &self.flags);
        cmd!(self.shell, "{clang} {flags...} -c {source} -o {output}")
    }
}

/// A file or directory of the source tree, on which the build depends.
pub fn source(path: &str) -> PathBuf {
    println!("cargo::rerun-if-changed={path}");
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn setting(name: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).map(PathBuf::from)
}
