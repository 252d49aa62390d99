//! A JIT provider for PostgreSQL. `docs/architecture.md` is the way through.

mod cache;
mod decode;
mod kernels;
mod pg;
mod provider;
mod release;
mod remedy;
mod reserve;
mod run;
mod scan;
mod settings;
mod sql;
mod stats;
mod subject;
mod tier;
mod worker;

pgrx::pg_module_magic!(name, version);

/// Runs when the library is loaded, by the postmaster or by a backend.
#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    let preloading = pg::shmem::is_preloading();
    settings::define(preloading);
    release::check();
    if preloading {
        cache::share();
        remedy::warn_if_unused();
    }
}
