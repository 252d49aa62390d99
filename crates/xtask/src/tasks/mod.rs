//! The tasks other than benchmarks.

pub mod demo;
pub mod fuzz;
pub mod install;
pub mod lint;
pub mod mutants;
pub mod package;
pub mod servers;
pub mod test;
pub mod test_assert;
pub mod test_releases;
