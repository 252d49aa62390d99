//! Whatever happens to a backend while LLVM works for it, the cluster stays up.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use postgres::error::SqlState;
use testbed::sql;

use crate::compiler::{busy_compiler, laborious};
use crate::support::{Mode, check_no_fallbacks, connect, pid, same_as_interpreter, test_in_modes};

test_in_modes!(exit_cancel_terminate_and_fork_are_survived {
    eager: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(1),
});

fn exit_cancel_terminate_and_fork_are_survived(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut observer = connect(&cluster)?;
    let mut caught_compiling = 0;
    for round in 0..12 {
        let mut client = cluster.connect()?;
        let pid = pid(&mut client)?;
        let query = laborious(round, 10);
        let running = thread::spawn(move || (client.batch_execute(&query), client));
        while busy_compiler(&cluster).is_none() && !running.is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        thread::sleep(Duration::from_millis(6 * round as u64));
        caught_compiling += usize::from(busy_compiler(&cluster).is_some());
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
    assert!(caught_compiling >= 6, "only {caught_compiling} rounds met a busy compiler");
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
    same_as_interpreter(&mut client, &query)?.unwrap();
    cluster.stop()
}
