//! The tests that need a server. `make test` stages one with the extension in it, and runs them.

mod cases;
mod memory;
mod regression_suite;
mod support;
mod tpch;
