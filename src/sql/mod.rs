//! The functions that `CREATE EXTENSION` declares.

pub mod explain;
mod status;
mod views;

// `cargo pgrx install` generates its script, and is to come to the one that `make install` copies.
pgrx::extension_sql_file!("../../sql/jit_provider--0.1.0.sql", name = "script");

use crate::code::compiler::{self, Job, Outcome};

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
