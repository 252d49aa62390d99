//! `make install` and `make uninstall`: the only tasks that change a real installation.

use std::path::Path;

use anyhow::Result;
use xtask::settings::RECOMMENDED;
use xtask::{Extension, Installation, progress};

use super::servers;

pub fn install(pg_config: Option<&Path>) -> Result<()> {
    let server = servers::one(Some(&servers::named_or_on_path(pg_config)?))?;
    server.check_server()?;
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
    let server = Installation::new(servers::named_or_on_path(pg_config)?)?;

    progress(format_args!("Uninstalling from {server}"));
    let removed = Extension::uninstall(&server)?;
    for path in &removed {
        println!("removed {}", path.display());
    }
    if removed.is_empty() {
        println!("jit_provider is not installed there.");
    } else {
        println!("\nA server will not start while shared_preload_libraries names jit_provider.");
        println!("Reset jit_provider and jit_above_cost too.");
    }
    Ok(())
}
