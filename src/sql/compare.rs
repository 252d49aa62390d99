//! `jit_provider.compare(query, runs)`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::time::Duration;

use pgrx::prelude::*;

use crate::pg::digest::{Digest, Receiver};
use crate::pg::planning::Statement;
use crate::pg::session;

/// The query is taken as bytes, because it is in the database's encoding.
#[pg_extern(sql = false)]
fn compare(
    query: &[u8],
    runs: i32,
) -> TableIterator<
    'static,
    (
        name!(time_off, f64),
        name!(time_on, f64),
        name!(speedup, f64),
        name!(same_rows, bool),
        name!(row_count, i64),
    ),
> {
    super::require_provider();
    if runs < 1 {
        ereport!(ERROR, PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE, "runs must be at least 1");
    }
    let query = CString::new(query).expect("text has no zero byte");
    let (mut best, mut expected, mut same_rows) = ([Duration::MAX; 2], None, true);
    for _ in 0..runs {
        for (best, jit) in best.iter_mut().zip([c"off", c"on"]) {
            let (time, digest) = session::read_only_and_undone(|| run(&query, jit));
            *best = time.min(*best);
            same_rows &= *expected.get_or_insert(digest) == digest;
        }
    }
    let [off, on] = best.map(|time| time.as_secs_f64() * 1e3);
    TableIterator::once((off, on, off / on, same_rows, expected.unwrap_or_default().rows as i64))
}

fn run(query: &CStr, jit: &CStr) -> (Duration, Digest) {
    session::set_locally(c"jit", jit);
    session::set_locally(c"jit_expressions", c"on");
    session::set_locally(c"jit_above_cost", c"0");
    // A scan of a large table would otherwise start where the last one has stopped.
    session::set_locally(c"synchronize_seqscans", c"off");
    let mut receiver = Receiver::new();
    // SAFETY: the receiver takes any rows, and stays where it is.
    let (time, has_workers) =
        unsafe { Statement::parse(query, true).run(receiver.as_server_type()) };
    let in_order = if has_workers { 0 } else { receiver.digest.in_order };
    (time, Digest { in_order, ..receiver.digest })
}
