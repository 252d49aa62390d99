//! The cancel suite: how soon a query stops while a huge expression of it is being compiled.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use itertools::{Itertools, iproduct};
use postgres::error::SqlState;
use postgres::{Client, NoTls};
use testbed::{progress, sql};

use crate::Bench;
use crate::contender::Provider;
use crate::measure::{max, median, milliseconds};
use crate::report::{Report, figure};

const LEGEND: &str = "Milliseconds from the interruption to the client's error, in a query with \
    900 aggregates. A fallback means that some of it was declined rather than compiled.";

const AGGREGATES: u32 = 900;
const EXECUTE: &str = "EXECUTE endless";

/// When to interrupt. There are several, to meet the compiler at different stages.
const DELAYS_MS: [u64; 4] = [25, 50, 100, 200];

/// Interrupts the query after a delay, and tells how much later it ended.
type Interruption = fn(&mut Client, Duration) -> Result<Duration>;

pub fn run(bench: &Bench) -> Result<()> {
    let ours = bench.start(Provider::Ours, None)?;
    let query = endless_query();
    let interruptions: [(_, Interruption); 2] =
        [("cancel", cancel), ("statement_timeout", time_out)];
    let mut report =
        Report::new("cancel", LEGEND, ["interruption", "median", "worst", "fallbacks"]);

    for (mode, (kind, interrupt)) in iproduct!(["adaptive", "eager"], interruptions) {
        let name = format!("{kind}, {mode}");
        progress(&name);
        let (mut latencies, mut fallbacks) = (Vec::new(), Vec::new());
        for (_, delay) in iproduct!(0..bench.runs(), DELAYS_MS.map(Duration::from_millis)) {
            // A new backend each time, whose compiler is not still busy with the last attempt.
            let mut client = ours.cluster.connect()?;
            ours.forget_compiled_code(&mut client)?;
            sql::set(&mut client, "jit_provider.mode", mode)?;
            // Planning this query is slow and deaf to interrupts too, so get it done beforehand.
            client.batch_execute(&format!("PREPARE endless AS {query}; EXPLAIN {EXECUTE}"))?;
            latencies.push(milliseconds(interrupt(&mut client, delay)?));
            fallbacks.extend(sql::fallbacks(&mut client)?);
        }
        let fallbacks = fallbacks.iter().unique().join(", ");
        report.row(&name, [figure(median(&latencies)), figure(max(&latencies)), fallbacks]);
    }
    report.print();
    ours.cluster.check_no_crash()
}

/// Has rows enough to become hot and never to finish.
fn endless_query() -> String {
    let aggregate =
        |i| format!("sum(CASE WHEN n % 20 = {} AND n > {i} THEN n * {i} + 1 END)", i % 20);
    let aggregates = (1..=AGGREGATES).map(aggregate).join(", ");
    format!("SELECT {aggregates} FROM (SELECT generate_series(1, 1e12::int8) AS n) AS series")
}

fn cancel(client: &mut Client, delay: Duration) -> Result<Duration> {
    let token = client.cancel_token();
    let canceller = thread::spawn(move || {
        thread::sleep(delay);
        let sent = Instant::now();
        token.cancel_query(NoTls).map(|()| sent)
    });
    let ended = run_until_cancelled(client)?;
    Ok(ended - canceller.join().expect("sending a cancel request does not panic")?)
}

fn time_out(client: &mut Client, delay: Duration) -> Result<Duration> {
    sql::set(client, "statement_timeout", &delay.as_millis().to_string())?;
    let due = Instant::now() + delay;
    let ended = run_until_cancelled(client)?;
    sql::set(client, "statement_timeout", "0")?;
    Ok(ended - due)
}

fn run_until_cancelled(client: &mut Client) -> Result<Instant> {
    let outcome = sql::outcome(client, EXECUTE)?;
    let ended = Instant::now();
    let was_cancelled = matches!(&outcome, Err(error) if error.code == SqlState::QUERY_CANCELED);
    ensure!(was_cancelled, "the query was not cancelled: {outcome:?}");
    Ok(ended)
}
