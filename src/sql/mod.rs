//! The functions that `CREATE EXTENSION` declares.

pub mod explain;
mod status;
mod views;

// `cargo pgrx install` generates its script, and is to come to the one that `make install` copies.
pgrx::extension_sql_file!("../../sql/jit_provider--0.1.0.sql", name = "script");
