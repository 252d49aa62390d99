//! `make install` and `make uninstall`: the only tasks that change a real installation.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xtask::settings::RECOMMENDED;
use xtask::{Extension, Installation, progress};

/// As with any extension, the default is the `pg_config` on PATH.
fn named_or_on_path(pg_config: Option<&Path>) -> Option<PathBuf> {
    pg_config.map(Into::into).or_else(|| which::which("pg_config").ok())
}

pub fn install(pg_config: Option<&Path>) -> Result<()> {
    let server = super::one_server(named_or_on_path(pg_config).as_deref())?;
    let extension = Extension::build(&server)?;

    progress(format_args!("Installing into {server}"));
    for path in extension.install(&server)? {
        println!("installed {}", path.display());
    }
    println!("\nAdd this to postgresql.conf, keeping any libraries already there, and restart:\n");
    for (name, value) in RECOMMENDED {
        println!("    {name} = '{value}'");
    }
    Ok(())
}

pub fn uninstall(pg_config: Option<&Path>) -> Result<()> {
    let pg_config = named_or_on_path(pg_config).context("no pg_config on PATH; set PG_CONFIG")?;
    let server = Installation::new(pg_config)?;

    progress(format_args!("Uninstalling from {server}"));
    let removed = Extension::uninstall(&server)?;
    for path in &removed {
        println!("removed {}", path.display());
    }
    if removed.is_empty() {
        println!("jit_provider is not installed there.");
    } else {
        println!("\nA server will not start while shared_preload_libraries names jit_provider.");
    }
    Ok(())
}
