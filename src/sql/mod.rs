//! The functions that `CREATE EXTENSION` declares.

mod compare;
pub mod explain;
#[cfg(since_pg18)]
pub mod explain_option;
mod normalized;
mod status;
mod views;

// `cargo pgrx install` generates its script, and is to come to those that `make install` copies.
pgrx::extension_sql_file!("../../sql/jit_provider--0.1.0.sql", name = "script");
pgrx::extension_sql_file!(
    "../../sql/jit_provider--0.1.0--0.2.0.sql",
    name = "update",
    requires = ["script"]
);

use pgrx::{PgSqlErrorCode, ereport};

use crate::code::compiler::{self, Job, Outcome};
use crate::remedy;

/// Needs pgrx's guard.
fn require_provider() {
    if let Some(obstacle) = remedy::obstacle() {
        ereport!(ERROR, PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, obstacle);
    }
}

/// Needs pgrx's guard.
fn await_outcome(job: &Job) -> &Outcome {
    loop {
        if let Some(outcome) = job.outcome() {
            return outcome;
        }
        compiler::wait();
        pgrx::check_for_interrupts!();
    }
}
