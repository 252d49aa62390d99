//! `make package`: a Debian package and a tarball, in `dist/`.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use testbed::{Extension, Installation, conda, debian, files, package, progress};

use super::servers;

#[derive(clap::Args)]
pub struct Options {
    /// Package for each of these major versions, from conda-forge where the system lacks one
    #[arg(long, env = "MAJORS", value_delimiter = ' ')]
    majors: Vec<u32>,
}

pub fn run(pg_config: Option<&Path>, options: &Options) -> Result<()> {
    if options.majors.is_empty() {
        return build(&servers::one(servers::named_or_on_path(pg_config).ok().as_deref())?);
    }
    ensure!(conda::is_available(), conda::NO_CLIENT);
    servers::several(pg_config, &options.majors)?.iter().try_for_each(build)
}

fn build(server: &Installation) -> Result<()> {
    let (extension, directory) = (Extension::build(server)?, files::repository().join("dist"));
    fs::create_dir_all(&directory)?;

    let release = server.release_of_headers()?;
    progress(format_args!("Packaging for PostgreSQL {release}"));
    println!("{}", package::tarball(&extension, release, &directory)?.display());
    if debian::is_present() {
        println!("{}", package::deb(&extension, release, &directory)?.display());
    }
    Ok(())
}
