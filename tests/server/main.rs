//! The tests that need a server. `make test` stages one with the extension in it, and runs them.

mod adaptive;
mod administration;
mod answers;
mod baseline;
mod builtins;
mod cache_key;
mod calendar;
mod cases;
mod faults;
mod fuzz;
mod inlining;
mod interruptions;
mod limits;
mod memory;
mod operators;
mod packages;
mod provider;
mod regression_suite;
mod releases;
mod rounding;
mod scans;
mod sieves;
mod strings;
mod support;
mod tools;
