//! Mistakes in the configuration, each with what to do about it. These need pgrx's guard.

use jit_llvm::Unusable;

use crate::pg::{log, server, session};
use crate::{release, store};

/// What keeps every query of the server from us.
pub fn obstacle() -> Option<String> {
    let mismatch =
        || release::mismatch().map(|mismatch| format!("{mismatch}. {}", release::remedy()));
    other_provider(session::reads_all_settings).or_else(mismatch)
}

/// The setting is a path, which not every role may read.
fn other_provider(may_name_it: impl FnOnce() -> bool) -> Option<String> {
    let provider = server::setting(c"jit_provider");
    (provider != "jit_provider").then(|| {
        let which = if may_name_it() { format!("\"{provider}\"") } else { "another".into() };
        format!(
            "The JIT provider is {which}. Set jit_provider = 'jit_provider' in postgresql.conf and restart the server."
        )
    })
}

/// Runs in the postmaster. The threshold that suits us would have another provider compile everything.
pub fn warn_if_unused() {
    if let Some(remedy) = other_provider(|| true) {
        let way_back = "To keep the other provider, remove jit_provider from shared_preload_libraries and reset jit_above_cost.";
        log::warn("jit_provider is preloaded but not used", &format!("{remedy} {way_back}"));
    }
}

/// What keeps this session's queries from any provider.
pub fn switched_off() -> Option<String> {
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

/// What leaves queries with stencils alone.
pub fn without_compiler(lacks_service: bool, process_problem: Option<&str>) -> Option<String> {
    if let Some(problem) = process_problem {
        return Some(format!(
            "Only stencils are used, because {problem}. Raise the system's limits on processes and memory."
        ));
    }
    lacks_service.then(|| "Only stencils are used, because the background worker \"jit_provider compiler\" is not running. Unless the server's log gives another reason, raise max_worker_processes by one and restart the server.".into())
}

/// What keeps a provider that is active from doing all that it could.
pub fn advice(bitcode: Option<&Unusable>) -> Option<String> {
    let threshold = server::setting(c"jit_above_cost");
    if threshold != "0" {
        return Some(format!(
            "Queries that are estimated to cost less than {threshold} are not compiled, however hot. Set jit_above_cost = 0."
        ));
    }
    if !store::is_shared() {
        return Some("Each backend has to compile its own code. Add jit_provider to shared_preload_libraries and restart the server.".into());
    }
    let remedy = match bitcode? {
        // Many servers come without.
        Unusable::Missing(_) => return None,
        Unusable::Damaged(_) | Unusable::Outdated => "Reinstall the server's bitcode.".into(),
        Unusable::TooNew(version) => format!(
            "Run make install LLVM={version} in a source of jit_provider that supports it, and restart the server."
        ),
        Unusable::Replaced => "Restart the server.".into(),
    };
    Some(format!("The server's bitcode cannot be inlined: {}. {remedy}", bitcode?))
}
