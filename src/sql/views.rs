//! The functions behind the views `stats` and `cache`, and `reset()`.

use std::time::Duration;

use jit_cache::Store;
use pgrx::JsonB;
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use strum::IntoEnumIterator;

use crate::code::{self, compiler, linked};
use crate::pg::{server, session};
use crate::plan::Refusal;
use crate::stats::{self, Counter, Fallback, Path};
use crate::store;

fn with_store<T>(work: impl FnOnce(&mut Store<'_>) -> T) -> T {
    compiler::collect();
    store::with(Duration::from_secs(1), work).unwrap_or_else(|| {
        ereport!(
            ERROR,
            PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE,
            "the code cache is not available"
        );
    })
}

#[pg_extern(sql = false)]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn stats_row() -> TableIterator<
    'static,
    (
        name!(compilations, i64),
        name!(compile_time, f64),
        name!(native_calls, i64),
        name!(inlined_calls, i64),
        name!(plain_calls, i64),
        name!(hits, i64),
        name!(misses, i64),
        name!(evictions, i64),
        name!(tier_changes, i64),
        name!(compiled_scans, i64),
        name!(sieves, i64),
        name!(baseline_changes, i64),
        name!(baseline_compilations, i64),
        name!(baseline_time, f64),
        name!(fallbacks, JsonB),
    ),
> {
    let evictions = with_store(|store| store.evictions());
    let count = |counter: Counter| counter.get() as i64;
    let fallbacks = Fallback::iter().map(|reason| (<&str>::from(reason).to_owned(), reason.get()));
    let fallbacks = fallbacks.chain(Refusal::iter().map(|refusal| (refusal.key(), refusal.get())));
    TableIterator::once((
        count(Counter::Compilations),
        Counter::CompileMicroseconds.get() as f64 / 1000.0,
        count(Counter::NativeCalls),
        count(Counter::InlinedCalls),
        count(Counter::PlainCalls),
        count(Counter::Hits),
        count(Counter::Misses),
        evictions as i64,
        count(Counter::TierChanges),
        count(Counter::CompiledScans),
        count(Counter::Sieves),
        count(Counter::BaselineChanges),
        count(Counter::BaselineCompilations),
        Counter::BaselineNanoseconds.get() as f64 / 1e6,
        JsonB(fallbacks.filter(|&(_, count)| count > 0).collect()),
    ))
}

#[pg_extern(sql = false)]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn cache_rows() -> TableIterator<
    'static,
    (
        name!(userid, Oid),
        name!(dbid, Oid),
        name!(key, Option<String>),
        name!(tier, &'static str),
        name!(inlining, bool),
        name!(size, i64),
        name!(uses, Option<i64>),
        name!(compile_time, f64),
    ),
> {
    let (sees_all, (own_role, _)) = (session::reads_all_stats(), server::identity());
    let entries: Vec<_> =
        with_store(|store| store.entries().map(|(entry, code)| (*entry, code)).collect());
    // Programs that were compiled together share their object's size and time evenly.
    TableIterator::new(entries.into_iter().map(move |(entry, code)| {
        let is_visible = sees_all || code.origin.role == own_role;
        (
            code.origin.role.into(),
            code.origin.database.into(),
            is_visible.then(|| entry.key.to_string()),
            code::tier(code.origin.optimized),
            code.origin.inlined,
            code.size as i64 / i64::from(code.functions),
            is_visible.then_some(if sees_all { entry.uses } else { entry.own_uses } as i64),
            (code.compile_time / code.functions).as_secs_f64() * 1000.0,
        )
    }))
}

/// The tests declare this one, to see that the path under test took rows.
#[pg_extern(sql = false)]
fn rows_by_path() -> TableIterator<'static, (name!(path, &'static str), name!(rows, i64))> {
    TableIterator::new(Path::iter().map(|path| (path.into(), path.rows() as i64)))
}

#[pg_extern(sql = false)]
fn reset() {
    with_store(|store| store.clear());
    linked::forget_stencils();
    stats::reset();
}
