//! The C compiler, set up for the server's headers.

use std::env;
use std::path::{Path, PathBuf};

use xshell::{Cmd, Shell, cmd};

use crate::Result;

pub struct Clang {
    /// In the directory for what the build makes.
    pub shell: Shell,
    /// The programs of the LLVM that is linked in.
    programs: PathBuf,
    flags: Vec<String>,
}

impl Clang {
    pub fn new(headers: &Path) -> Result<Self> {
        let (shell, llvm_config) = (Shell::new()?, env::var("DEP_JIT_LLVM_CONFIG")?);
        let programs = PathBuf::from(cmd!(shell, "{llvm_config} --bindir").read()?);
        if !programs.join("clang").exists() {
            let (version, programs) = (jit_llvm::version(), programs.display());
            return Err(format!("there is no clang in {programs}: install clang {version}").into());
        }
        shell.change_dir(env::var("OUT_DIR")?);
        let target = format!("--target={}", env::var("TARGET")?);
        // The first four are the dialect in which PostgreSQL is written.
        let flags = [
            "-D_GNU_SOURCE",
            "-fwrapv",
            "-fno-strict-aliasing",
            "-ffp-contract=off",
            "-O2",
            "-fPIC",
            &target,
            "-isystem",
            &headers.to_string_lossy(),
        ];
        Ok(Self { shell, programs, flags: flags.map(String::from).into() })
    }

    /// One of LLVM's programs.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    /// For code that is linked into the library.
    pub fn library(&self) -> cc::Build {
        let mut build = cc::Build::new();
        build
            .compiler(self.tool("clang"))
            .flags(&self.flags)
            .flag("-fvisibility=hidden")
            // They are for `make lint`: a newer clang's must not fail a user's build.
            .warnings(false);
        build
    }

    pub fn compile(&self, source: &Path, output: &str) -> Cmd<'_> {
        let (clang, flags) = (self.tool("clang"), &self.flags);
        cmd!(self.shell, "{clang} {flags...} -c {source} -o {output}")
    }
}

/// A file or directory of the source tree, on which the build depends. That tree is where cargo
/// runs this script, which may be a copy of the one in which it was compiled.
pub fn source(path: &str) -> Result<PathBuf> {
    println!("cargo::rerun-if-changed={path}");
    Ok(env::current_dir()?.join(path))
}
