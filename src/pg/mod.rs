//! Everything that knows PostgreSQL's raw declarations, and how the executor's differ by version.
//!
//! The build sets `since_pg16` and so on, for each version up to the server's.
//!
//! Code that runs during a query calls the server through [`raw`] and never through `pg_sys`,
//! whose wrappers turn an ERROR into a panic and lose its fields on the way back.
#![allow(unsafe_code)]
#![expect(
    clashing_extern_declarations,
    reason = "`address!` declares functions without their types"
)]

pub mod aggregate;
pub mod cell;
pub mod context;
pub mod digest;
pub mod embedded;
pub mod escape;
pub mod expr;
pub mod function;
pub mod layouts;
pub mod log;
pub mod memory;
pub mod node;
pub mod planning;
pub mod raw;
mod read_step;
pub mod run_hook;
pub mod server;
pub mod session;
pub mod shmem;
pub mod slot;
pub mod step;
pub mod subplan;
pub mod text;
mod tree;
pub mod tupdesc;
pub mod watch;
pub mod worker;
