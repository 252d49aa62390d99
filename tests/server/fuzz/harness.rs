//! A cluster with a session for each mode, and one for the oracle.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use postgres::Client;
use xtask::Cluster;
use xtask::sql::{self, Outcome};

use super::query::Query;
use super::schema::{self, Table};
use crate::support::{Mode, connect, diff, eventually};

/// One session each. The one that switches tiers mid-query is told when by the query.
pub const MODES: [Mode; 5] =
    [Mode::Baseline, Mode::Eager, Mode::EagerOptimized, Mode::SwitchAfter(1), Mode::Adaptive];
/// The mode in which heat decides, and so these small tables seldom get compiled code.
pub const BY_HEAT: usize = 4;

/// For all sessions, the oracle's too.
pub const COMMON: &str = "SET search_path = fuzz; SET plan_cache_mode = force_generic_plan; \
                          SET max_parallel_workers_per_gather = 0; SET client_min_messages = warning; \
                          SET statement_timeout = 30000";

const WORKER_EXIT: Duration = Duration::from_millis(100);

pub struct Harness {
    pub cluster: Cluster,
    pub oracle: Client,
    seen_changes: i64,
    sessions: Vec<Client>,
}

pub enum Verdict {
    Same { ran_compiled: bool },
    Differs(String),
}

impl Harness {
    pub fn start() -> Result<Self> {
        let cluster = Mode::Adaptive
            .cluster()
            .set("autovacuum", "off")
            .set("log_min_messages", "log")
            .start()?;
        let (oracle, sessions) = sessions(&cluster)?;
        Ok(Self { cluster, oracle, seen_changes: 0, sessions })
    }

    pub fn load(&mut self, tables: &[Table]) -> Result<()> {
        Ok(self.oracle.batch_execute(&schema::script(tables))?)
    }

    pub fn expected(&mut self, query: &Query) -> Result<Outcome> {
        outcome(&mut self.oracle, query)
    }

    /// A leader that gets no worker reads partitions in another order, so there a difference
    /// counts only if it comes again when the last query's worker has had time to go.
    pub fn compare(&mut self, query: &Query, expected: &Outcome, mode: usize) -> Result<Verdict> {
        let mut verdict = self.compare_once(query, expected, mode)?;
        for _ in 0..3 {
            if query.has_worker()
                && matches!(verdict, Verdict::Differs(_))
                && self.cluster.check_no_crash().is_ok()
            {
                thread::sleep(WORKER_EXIT);
                let expected = self.expected(query)?;
                thread::sleep(WORKER_EXIT);
                verdict = self.compare_once(query, &expected, mode)?;
            }
        }
        Ok(verdict)
    }

    fn compare_once(&mut self, query: &Query, expected: &Outcome, mode: usize) -> Result<Verdict> {
        let query = in_mode(query, mode);
        let actual = match outcome(&mut self.sessions[mode], &query) {
            Ok(actual) => actual,
            Err(lost) => {
                eventually("the server is back", || Ok(self.cluster.connect().is_ok()))?;
                (self.oracle, self.sessions) = sessions(&self.cluster)?;
                return Ok(Verdict::Differs(format!("the connection was lost: {lost}")));
            }
        };
        let changes =
            sql::value(&mut self.oracle, "SELECT tier_changes FROM jit_provider.stats_row()")?
                .parse()?;
        let ran_compiled = std::mem::replace(&mut self.seen_changes, changes) != changes;
        Ok(match actual == *expected {
            true => Verdict::Same { ran_compiled },
            false => Verdict::Differs(diff(&shown(expected), &shown(&actual))),
        })
    }
}

pub fn in_mode(query: &Query, mode: usize) -> Query {
    let mut query = query.clone();
    query.settings.retain(|setting| mode != BY_HEAT || !setting.contains("switch_after"));
    query
}

fn shown(outcome: &Outcome) -> String {
    match outcome {
        Ok(rows) => rows.iter().map(|row| format!("{row:.60?}\n")).collect(),
        Err(error) => format!("{error:#?}\n"),
    }
}

/// Rows come in the same order, but for groups that can spill: when depends on their states' size.
fn outcome(client: &mut Client, query: &Query) -> Result<Outcome> {
    let mut outcome = sql::outcome(client, &query.sql())?;
    outcome.iter_mut().filter(|_| query.can_spill_groups()).for_each(|rows| rows.sort());
    Ok(outcome)
}

fn sessions(cluster: &Cluster) -> Result<(Client, Vec<Client>)> {
    let session = |settings: &str| {
        let mut client = connect(cluster)?;
        client.batch_execute(&format!("{COMMON}; {settings}"))?;
        anyhow::Ok(client)
    };
    Ok((
        session("SET jit = off")?,
        MODES.iter().map(|mode| session(&mode.statements())).collect::<Result<_>>()?,
    ))
}
