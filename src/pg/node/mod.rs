//! The nodes of a running plan. Here is what they all have, and each kind has a file of its own.

pub mod agg;
pub mod distinct;
pub mod grouper;
pub mod hash_join;
pub mod heap_scan;
pub mod join;
pub mod merge_join;
mod plan_state;
pub mod scan;
pub mod sort;
pub mod stand_in;

pub use self::plan_state::{Node, Projection};
