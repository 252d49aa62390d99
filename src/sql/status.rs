//! `jit_provider.status()`.

use pgrx::prelude::*;

use crate::pg::server;
use crate::{cache, release, worker};

/// What keeps this session's queries from us, and what to do about it.
pub fn obstacle() -> Option<String> {
    let provider = server::setting(c"jit_provider");
    if provider != "jit_provider" {
        return Some(format!(
            "The JIT provider is \"{provider}\". Set jit_provider = 'jit_provider' in postgresql.conf and restart the server."
        ));
    }
    release::mismatch().map(|mismatch| format!("{mismatch}. {}", release::REMEDY))
}

fn switched_off() -> Option<String> {
    let remedies = [
        (server::setting(c"jit") == "off", "jit is off. Set jit = on."),
        (
            server::setting(c"jit_expressions") == "off",
            "jit_expressions is off. Set jit_expressions = on.",
        ),
        (
            server::setting(c"jit_above_cost").starts_with('-'),
            "jit_above_cost is negative. Set jit_above_cost = 0.",
        ),
    ];
    remedies.into_iter().find(|(applies, _)| *applies).map(|(_, remedy)| remedy.into())
}

/// What keeps a provider that is active from doing all that it could.
fn advice() -> Option<String> {
    let threshold = server::setting(c"jit_above_cost");
    if threshold != "0" {
        return Some(format!(
            "Queries that are estimated to cost less than {threshold} are not compiled, however hot. Set jit_above_cost = 0."
        ));
    }
    (!cache::is_shared()).then(|| {
        "Each backend has to compile its own code. Add jit_provider to shared_preload_libraries and restart the server.".into()
    })
}

#[pg_extern]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn status() -> TableIterator<
    'static,
    (
        name!(active, bool),
        name!(remedy, Option<String>),
        name!(preloaded, bool),
        name!(version, &'static str),
        name!(built_for, String),
        name!(server_version, String),
        name!(llvm_version, String),
        name!(bitcode_usable, bool),
        name!(bitcode_problem, Option<String>),
    ),
> {
    let remedy = obstacle().or_else(switched_off);
    let bitcode_problem = worker::COMPILER.check_bitcode().err().map(|problem| problem.to_string());
    TableIterator::once((
        remedy.is_none(),
        remedy.or_else(advice),
        cache::is_shared(),
        env!("CARGO_PKG_VERSION"),
        release::name(server::BUILT_FOR),
        release::name(server::release()),
        jit_llvm::version(),
        bitcode_problem.is_none(),
        bitcode_problem,
    ))
}
