//! `make test-releases`: whether the releases that one build is let loose on agree in their headers.

mod interface;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use testbed::releases::{self, LIST, Release};
use testbed::{conda, progress, toolchain};

use super::servers;

use self::interface::Reader;

/// Compares each release whose headers can be had with the newest such of its line.
pub fn run(pg_config: Option<&Path>) -> Result<()> {
    let own = servers::one(pg_config)?;
    let reader = Reader::new(toolchain::shell_for(&own)?)?;
    let mut wrong = Vec::new();
    for line in releases::listed()? {
        let major = line[0].major;
        progress(format_args!("Reading the headers of PostgreSQL {major}"));
        let candidates = conda::releases(major)?.into_iter().filter(|release| *release >= line[0]);
        let mut headers: BTreeMap<Release, PathBuf> = candidates
            .map(|release| anyhow::Ok((release, conda::headers(release)?)))
            .try_collect()?;
        headers.extend(
            (own.release.major == major).then(|| (own.release, own.includedir_server.clone())),
        );

        for release in line.iter().filter(|release| !headers.contains_key(release)) {
            println!("{release}: listed, but not at hand; name it with PG_CONFIG=");
        }
        let Some(newest) = line.iter().rfind(|release| headers.contains_key(release)) else {
            continue;
        };
        let reference = reader.read(&headers[newest])?;
        for (release, headers) in headers.iter().filter(|(release, _)| *release != newest) {
            let (interface, is_listed) = (reader.read(headers)?, line.contains(release));
            let differences = interface.differences(&reference);
            let verdict = match (differences.is_empty(), is_listed) {
                (true, true) => format!("the same as {newest}"),
                (true, false) => format!("the same as {newest}, and not yet in {LIST}"),
                (false, _) => format!("differs from {newest} in {}", differences.join(", ")),
            };
            println!("{release}: {verdict}");
            let changed = interface.changed_steps(&reference);
            if !changed.is_empty() {
                println!(
                    "    but for these members of steps, which are for a reader to judge: {}",
                    changed.join(", ")
                );
            }
            wrong.extend((is_listed && !differences.is_empty()).then_some(*release));
        }
    }
    ensure!(wrong.is_empty(), "{} must not be in {LIST}", wrong.iter().join(", "));
    Ok(())
}
