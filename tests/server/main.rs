//! The tests that need a server. `make test` stages one with the extension in it, and runs them.

mod adaptive;
mod baseline;
mod builtins;
mod cache_key;
mod cases;
mod faults;
mod fuzz;
mod inlining;
mod interruptions;
mod limits;
mod memory;
mod operators;
mod provider;
mod regression_suite;
mod scans;
mod support;
mod tpch;
