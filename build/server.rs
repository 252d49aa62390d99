//! The server that the library is built for: the one that pgrx has made its bindings from.

use std::env;
use std::path::PathBuf;

use jit_llvm::{Compiler, Unusable};
use jit_program::Abi;
use pgrx_pg_config::{PgConfig, Pgrx};

use crate::Result;

pub struct Server {
    config: PgConfig,
}

impl Server {
    /// Also sets `since_pgNN` for each version up to its own.
    pub fn find() -> Result<Self> {
        println!("cargo::rerun-if-env-changed=PGRX_PG_CONFIG_PATH");
        let features = env::var("CARGO_CFG_FEATURE")?;
        let label = features.split(',').find(|name| name.starts_with("pg"));
        let config = Pgrx::from_config()?.get(label.ok_or("choose a feature such as pg18")?)?;
        for major in 16..=config.major_version()? {
            println!("cargo::rustc-cfg=since_pg{major}");
        }
        Ok(Self { config })
    }

    pub fn headers(&self) -> Result<PathBuf> {
        let headers = self.config.includedir_server()?;
        println!("cargo::rerun-if-changed={}/pg_config.h", headers.display());
        Ok(headers)
    }

    /// `make` picks an LLVM that reads the server's bitcode, but cargo takes the first that it finds.
    pub fn warn_of_newer_bitcode(&self) -> Result<()> {
        let compiler =
            Compiler::new(Abi::default(), None, self.config.pkglibdir()?.join("bitcode"));
        if let Err(Unusable::TooNew(version)) = compiler.check_bitcode() {
            println!(
                "cargo::warning=The server's bitcode is too new to be inlined. Build with \
                 make install LLVM={version}, or set LLVM_SYS_191_PREFIX to where LLVM {version} is."
            );
        }
        Ok(())
    }
}
