//! `make package`: a Debian package and a tarball, in `dist/`.

use std::fs;
use std::path::Path;

use anyhow::Result;
use testbed::{Extension, debian, files, package, progress};

use super::servers;

pub fn run(pg_config: Option<&Path>) -> Result<()> {
    let server = servers::one(servers::named_or_on_path(pg_config).ok().as_deref())?;
    let (extension, directory) = (Extension::build(&server)?, files::repository().join("dist"));
    fs::create_dir_all(&directory)?;

    let release = server.release_of_headers()?;
    progress(format_args!("Packaging for PostgreSQL {release}"));
    println!("{}", package::tarball(&extension, release, &directory)?.display());
    if debian::is_present() {
        println!("{}", package::deb(&extension, release, &directory)?.display());
    }
    Ok(())
}
