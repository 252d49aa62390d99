//! The functions that `CREATE EXTENSION` declares.

pub mod explain;
mod status;
mod views;
