//! Whatever happens to a backend while LLVM works for it, the cluster stays up.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use postgres::error::SqlState;
use testbed::sql;

use crate::support::{Mode, check_no_fallbacks, connect, pid, same_as_interpreter};
use crate::support::{test_in_modes, threads};

/// A query of a shape of its own that keeps the compiler busy for a while.
pub fn laborious(variant: usize, rows: usize) -> String {
    let sums = (0..150 + variant)
        .map(|n| format!("sum(CASE WHEN g % 20 = {n} THEN g * {n} END)"))
        .join(", ");
    format!("SELECT {sums} FROM generate_series(1, {rows}) g")
}

pub fn is_compiling(pid: &str) -> bool {
    threads(pid) > 1
}

/// Enough for an expression to get hot, in the modes that ask for that.
fn rows(mode: Mode) -> usize {
    if matches!(mode, Mode::Adaptive) { 105_000 } else { 10 }
}

test_in_modes!(exit_cancel_terminate_and_fork_are_survived {
    eager: Mode::EagerOptimized,
    adaptive: Mode::Adaptive,
});

fn exit_cancel_terminate_and_fork_are_survived(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut observer = connect(&cluster)?;
    let mut caught_compiling = 0;
    for round in 0..24 {
        let mut client = cluster.connect()?;
        let pid = pid(&mut client)?;
        let query = laborious(round, rows(mode));
        let running = thread::spawn(move || (client.batch_execute(&query), client));
        while !is_compiling(&pid) && !running.is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        thread::sleep(Duration::from_millis(3 * round as u64));
        caught_compiling += usize::from(is_compiling(&pid));
        if round % 3 == 0 {
            observer.batch_execute(&format!("SELECT pg_terminate_backend({pid})"))?;
            running.join().unwrap().1.close().ok();
            continue;
        }
        observer.batch_execute(&format!("SELECT pg_cancel_backend({pid})"))?;
        let (outcome, mut client) = running.join().unwrap();
        assert!(outcome.err().is_none_or(|error| error.code() == Some(&SqlState::QUERY_CANCELED)));
        if round % 3 == 1 {
            // A cancel that came too late for its query would hit the next statement.
            client
                .batch_execute("SET jit = off")
                .or_else(|_| client.batch_execute("SET jit = off"))?;
            client.batch_execute("COPY (SELECT 1) TO PROGRAM 'cat > /dev/null'")?;
        }
    }
    assert!(caught_compiling >= 12, "only {caught_compiling} rounds met a busy compiler");
    check_no_fallbacks(&mut observer)?;
    cluster.stop()
}

#[test]
fn a_timeout_ends_the_wait_and_not_the_compiler() -> Result<()> {
    let mut cluster = Mode::EagerOptimized.cluster().start()?;
    let mut client = connect(&cluster)?;
    let query = laborious(0, 10);
    let outcome = sql::outcome(&mut client, &format!("SET LOCAL statement_timeout = 30; {query}"))?;
    assert_eq!(outcome.unwrap_err().code, SqlState::QUERY_CANCELED);
    assert!(threads(&pid(&mut client)?) <= 2);
    same_as_interpreter(&mut client, &query)?.unwrap();
    cluster.stop()
}
