//! Keeps us from reading the structs of a release whose layouts are not known to be those that we
//! were built for. Minor releases change them too, and the server checks only the major version.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::pg::layouts::{self, Layouts};
use crate::pg::server::{self, BUILT_FOR};
use crate::pg::{log, shmem};
use crate::settings;

static MISMATCH: OnceLock<Option<String>> = OnceLock::new();
/// Whether the probe has passed, in any backend of a postmaster that has preloaded us.
static HAS_PASSED: OnceLock<Option<&AtomicBool>> = OnceLock::new();
/// What it has found in this backend. It is not made again.
static VERDICT: OnceLock<Layouts> = OnceLock::new();

/// Runs at load, which a preloaded library's backends inherit, so the log has one line.
pub fn check() {
    let mismatch = MISMATCH.get_or_init(|| {
        let (built, running) = (name(BUILT_FOR), name(server::release()));
        (!are_alike(&built, &running) || settings::wants_unknown_release()).then(|| {
            format!(
                "jit_provider was built for PostgreSQL {built} and compiles nothing on {running}"
            )
        })
    });
    let Some(message) = mismatch else { return };
    HAS_PASSED.get_or_init(shmem::inherited_flag);
    if !is_named() {
        log::warn(message, &remedy());
    }
}

fn are_alike(a: &str, b: &str) -> bool {
    let has = |line: &str, release: &str| line.split(' ').any(|listed| listed == release);
    a == b || server::ALIKE_RELEASES.lines().any(|line| has(line, a) && has(line, b))
}

fn is_named() -> bool {
    settings::accepted_release().is_some_and(|accepted| accepted == name(server::release()))
}

/// What is wrong, if anything is. It may run the probe, and so can raise an ERROR on a cancel.
#[inline]
pub fn mismatch() -> Option<&'static str> {
    MISMATCH.get()?.as_deref().filter(|_| !passes_probe())
}

#[cold]
fn passes_probe() -> bool {
    let Some(Some(has_passed)) = HAS_PASSED.get().filter(|_| is_named()) else { return false };
    if !has_passed.load(Relaxed) && VERDICT.get().is_none() && layouts::can_probe_layouts() {
        let verdict = layouts::probe_layouts();
        has_passed.fetch_or(*VERDICT.get_or_init(|| verdict) == Layouts::Alike, Relaxed);
    }
    has_passed.load(Relaxed)
}

pub fn remedy() -> String {
    let rebuild = "Run make install in the source of jit_provider, or install its package for this release. Then restart the server.";
    match VERDICT.get() {
        Some(Layouts::Unlike(name)) => format!("The server's {name} has another layout. {rebuild}"),
        _ if is_named() => format!("The server's layouts could not be probed. {rebuild}"),
        _ => format!(
            "{rebuild} Until then, set jit_provider.accept_release = '{}' to go on if a probe finds the layouts unchanged.",
            name(server::release())
        ),
    }
}

/// 150020 is 15.20.
pub fn name(number: u32) -> String {
    format!("{}.{}", number / 10000, number % 10000)
}
