//! `make install` and `make uninstall`: the only tasks that change a real installation.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::Result;
use testbed::settings::RECOMMENDED;
use testbed::{Extension, Installation, progress};

use super::servers;

#[derive(clap::Args)]
pub struct Options {
    /// A directory that stands for /, as packagers need
    #[arg(long, env = "DESTDIR")]
    destdir: Option<OsString>,
}

impl Options {
    /// As in any Makefile, an empty DESTDIR is none.
    fn root(&self) -> Option<&Path> {
        self.destdir.as_deref().filter(|root| !root.is_empty()).map(Path::new)
    }
}

pub fn install(pg_config: Option<&Path>, options: &Options) -> Result<()> {
    let server = servers::one(Some(&servers::named_or_on_path(pg_config)?))?;
    let target = match options.root() {
        // A packager needs only the headers.
        Some(root) => {
            let target = server.clone().below(root);
            [&target.pkglibdir, &target.extension_dir()]
                .into_iter()
                .try_for_each(fs::create_dir_all)?;
            target
        }
        None => server.check_server().map(|()| server.clone())?,
    };
    let extension = Extension::build(&server)?;

    progress(format_args!("Installing into {server}"));
    for path in extension.install(&target)? {
        println!("installed {}", path.display());
    }
    println!("\nAdd this to postgresql.conf, keeping any libraries already there, and restart:\n");
    for (name, value) in RECOMMENDED {
        println!("    {name} = '{value}'");
    }
    Ok(())
}

pub fn uninstall(pg_config: Option<&Path>, options: &Options) -> Result<()> {
    let server = Installation::new(servers::named_or_on_path(pg_config)?)?;
    let server = server.below(options.root().unwrap_or(Path::new("/")));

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
