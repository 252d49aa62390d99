//! Keeps us from reading the structs of a release that we were not built for. Minor releases
//! change them too, and the server checks only the major version.

use std::sync::OnceLock;

use crate::pg::server::{self, BUILT_FOR};

static MISMATCH: OnceLock<Option<String>> = OnceLock::new();

pub const REMEDY: &str = "Rebuild and reinstall jit_provider for this server, then restart it.";

/// Runs at load, which a preloaded library's backends inherit, so the log has one line.
pub fn check() {
    let running = server::release();
    let mismatch = MISMATCH.get_or_init(|| {
        (running != BUILT_FOR).then(|| {
            let (built, running) = (name(BUILT_FOR), name(running));
            format!(
                "jit_provider was built for PostgreSQL {built} and compiles nothing on {running}"
            )
        })
    });
    if let Some(message) = mismatch {
        server::log(message, Some(REMEDY));
    }
}

/// What is wrong, if anything is.
pub fn mismatch() -> Option<&'static str> {
    MISMATCH.get()?.as_deref()
}

/// 150020 is 15.20.
pub fn name(number: u32) -> String {
    format!("{}.{}", number / 10000, number % 10000)
}
