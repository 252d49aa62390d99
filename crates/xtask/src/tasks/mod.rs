//! One module for each task, and the choice of servers that they share.

pub mod demo;
pub mod fuzz;
pub mod install;
pub mod lint;
pub mod mutants;
pub mod package;
pub mod servers;
pub mod test;
pub mod test_aarch64;
pub mod test_assert;
pub mod test_releases;
