//! Keeps us from reading the structs of a release whose layouts are not known to be those that we
//! were built for. Minor releases change them too, and the server checks only the major version.

use std::sync::OnceLock;

use crate::pg::log;
use crate::pg::server::{self, BUILT_FOR};

static MISMATCH: OnceLock<Option<String>> = OnceLock::new();

pub const REMEDY: &str = "Run make install in the source of jit_provider, or install its package for this release. Then restart the server.";

/// Runs at load, which a preloaded library's backends inherit, so the log has one line.
pub fn check() {
    let mismatch = MISMATCH.get_or_init(|| {
        let (built, running) = (name(BUILT_FOR), name(server::release()));
        (!are_alike(&built, &running)).then(|| {
            format!(
                "jit_provider was built for PostgreSQL {built} and compiles nothing on {running}"
            )
        })
    });
    if let Some(message) = mismatch {
        log::warn(message, REMEDY);
    }
}

fn are_alike(a: &str, b: &str) -> bool {
    let has = |line: &str, release: &str| line.split(' ').any(|listed| listed == release);
    a == b || server::ALIKE_RELEASES.lines().any(|line| has(line, a) && has(line, b))
}

/// What is wrong, if anything is.
pub fn mismatch() -> Option<&'static str> {
    MISMATCH.get()?.as_deref()
}

/// 150020 is 15.20.
pub fn name(number: u32) -> String {
    format!("{}.{}", number / 10000, number % 10000)
}
