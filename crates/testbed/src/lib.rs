//! Private PostgreSQL servers for the tests, the demo and the benchmarks.
//!
//! An [`Installation`] is copied to a [`Stage`], the [`Extension`] is added to the copy, and any
//! number of throw-away [`Cluster`]s run from it. Neither the installation nor any cluster that
//! the machine already has is touched.

pub mod cases;
pub mod cluster;
pub mod collation;
pub mod conda;
pub mod dataset;
pub mod debian;
pub mod extension;
pub mod extremes;
pub mod files;
pub mod installation;
pub mod llvm;
pub mod package;
pub mod pg_regress;
mod postmaster;
pub mod process;
pub mod releases;
pub mod script;
pub mod settings;
pub mod source_package;
pub mod sql;
pub mod stage;
pub mod toolchain;
pub mod tpch;
pub mod upstream_suite;
pub mod user_setup;
pub mod work_dir;
pub mod workload;

pub use cluster::Cluster;
pub use extension::Extension;
pub use installation::Installation;
pub use stage::Stage;

/// Tells the tests the `pg_config` of the stage that they are to test.
pub const TESTED_PG_CONFIG: &str = "JIT_PROVIDER_TESTED_PG_CONFIG";

/// Has servers run under valgrind, with the suppressions in the file that it names.
pub const VALGRIND: &str = "JIT_PROVIDER_VALGRIND";

/// Announces a step on standard error, which leaves standard output to the results.
pub fn progress(step: impl std::fmt::Display) {
    eprintln!("==> {step}");
}

/// The variable that names the C compiler for a server of another architecture.
pub const SERVER_CC: &str = "JIT_PROVIDER_SERVER_CC";
