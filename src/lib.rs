//! A JIT provider for PostgreSQL. `docs/architecture.md` is the way through.

mod budget;
mod code;
mod decode;
mod exec;
mod heap;
mod kernels;
mod pg;
mod plan;
mod provider;
mod release;
mod remedy;
mod reserve;
mod settings;
mod sql;
mod stable;
mod stats;
mod store;
mod tier;

pgrx::pg_module_magic!(name, version);

/// Runs when the library is loaded, by the postmaster or by a backend.
#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    // pgrx's hook adds a backtrace, with the paths of the build, to errors that a client sees.
    std::panic::set_hook(Box::new(log_panic));
    let preloading = pg::shmem::is_preloading();
    settings::define(preloading);
    release::check();
    #[cfg(since_pg18)]
    sql::explain_option::register();
    heap::note_end();
    pg::shmem::map_buffer_hints();
    if preloading {
        store::share();
        code::compiler::service::register();
        remedy::warn_if_unused();
    }
}

/// pgrx also carries errors as panics. Only ours have a message.
fn log_panic(panic: &std::panic::PanicHookInfo<'_>) {
    if panic.payload_as_str().is_some() {
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), "jit_provider {panic}");
    }
}
