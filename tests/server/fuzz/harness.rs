//! A cluster with a session for each mode, and one for the oracle.

use anyhow::{Context, Result};
use postgres::Client;
use postgres::error::SqlState;
use testbed::cluster::Builder;
use testbed::{Cluster, sql};

use super::observation::{Observation, Session};
use super::query::Query;
use super::schema::{self, Table};
use crate::support::{Mode, connect, diff, eventually};

/// One session each. The one that switches tiers mid-query is told when by the query.
pub const MODES: [Mode; 5] =
    [Mode::Baseline, Mode::Eager, Mode::EagerOptimized, Mode::SwitchAfter(1), Mode::Adaptive];
/// The mode in which heat decides, and so only the largest tables get compiled code.
pub const BY_HEAT: usize = 4;

/// For all sessions, the oracle's too.
pub const COMMON: &str = "SET search_path = fuzz; SET plan_cache_mode = force_generic_plan; \
                          SET max_parallel_workers_per_gather = 0; SET synchronize_seqscans = off; \
                          SET statement_timeout = 30000";

/// The oracle gives up on a query long before the others would.
const ORACLE: &str = "SET jit = off; SET statement_timeout = 3000";

/// The most memory contexts that a backend keeps for reuse.
const RECYCLED_CONTEXTS: usize = 100;

pub struct Harness {
    pub cluster: Cluster,
    /// For loading tables and reading counters.
    pub admin: Client,
    oracle: Session,
    sessions: Vec<Session>,
    counters: Counters,
}

/// What grows across all sessions.
#[derive(Clone, Copy, Default)]
struct Counters {
    tier_changes: i64,
    steps: i64,
}

pub enum Verdict {
    Same { ran_compiled: bool },
    Differs(String),
}

impl Harness {
    pub fn start() -> Result<Self> {
        Self::on(Mode::Adaptive.cluster().poisoning_freed_memory())
    }

    /// Without poisoning, which takes time.
    pub fn for_timing() -> Result<Self> {
        Self::on(Mode::Adaptive.cluster())
    }

    fn on(builder: Builder) -> Result<Self> {
        let cluster = builder.set("autovacuum", "off").set("log_min_messages", "log").start()?;
        let (admin, oracle, sessions) = sessions(&cluster)?;
        Ok(Self { cluster, admin, oracle, sessions, counters: Counters::default() })
    }

    pub fn load(&mut self, tables: &[Table]) -> Result<()> {
        for transaction in schema::script(tables) {
            self.admin.batch_execute(&transaction)?;
        }
        self.growth().map(drop)
    }

    /// What `jit = off` gives, or `None` if that takes too long.
    pub fn expected(&mut self, query: &Query) -> Result<Option<Observation>> {
        let observed = self.oracle.observe(query);
        let mut expected = observed
            .with_context(|| format!("with jit = off:\n{}", query.messages().join("\n")))?;
        expected.steps = self.growth()?.steps;
        if expected.error.as_ref().is_some_and(|error| error.code == SqlState::QUERY_CANCELED) {
            return Ok(None);
        }
        Ok(Some(expected))
    }

    /// Whether `jit = off` disagrees with itself, as it can with a `work_mem` below 1 MB. A recycled
    /// memory context keeps the chunk limit of its first use, so an Agg node's memory, and with it
    /// the order of its spilled groups, depends on which context the node happens to get.
    pub fn is_oracle_unsteady(&mut self, query: &Query, expected: &Observation) -> Result<bool> {
        if !query.settings.iter().any(|each| each.starts_with("work_mem")) {
            return Ok(false);
        }
        for _ in 0..RECYCLED_CONTEXTS {
            if self.expected(query)?.is_some_and(|again| !again.is_same_as(expected, query.order)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn compare(
        &mut self,
        query: &Query,
        expected: &Observation,
        mode: usize,
    ) -> Result<Verdict> {
        let observed = match mode {
            BY_HEAT => self.sessions[mode].observe(&in_mode(query, mode)),
            _ => self.sessions[mode].observe(query),
        };
        let mut actual = match observed {
            Ok(actual) => actual,
            Err(lost) => {
                self.reconnect()?;
                return Ok(Verdict::Differs(format!("the connection was lost: {lost}")));
            }
        };
        let growth = self.growth()?;
        actual.steps = growth.steps;
        Ok(match actual.is_same_as(expected, query.order) {
            true => Verdict::Same { ran_compiled: growth.tier_changes != 0 },
            false => Verdict::Differs(diff(&expected.to_string(), &actual.to_string())),
        })
    }

    /// After a crash. The postmaster may still accept connections before it has noticed.
    fn reconnect(&mut self) -> Result<()> {
        eventually("the server is back", || {
            let Ok(connected) = sessions(&self.cluster) else { return Ok(false) };
            (self.admin, self.oracle, self.sessions) = connected;
            Ok(self.growth().is_ok())
        })
    }

    /// How much the counters have grown since the last call.
    fn growth(&mut self) -> Result<Counters> {
        let query =
            "SELECT tier_changes, pg_sequence_last_value('steps') FROM jit_provider.stats_row()";
        let row = sql::rows(&mut self.admin, query)?.remove(0);
        let number = |column: usize| row[column].as_deref().unwrap_or("0").parse();
        let now = Counters { tier_changes: number(0)?, steps: number(1)? };
        let before = std::mem::replace(&mut self.counters, now);
        Ok(Counters {
            tier_changes: now.tier_changes - before.tier_changes,
            steps: now.steps - before.steps,
        })
    }
}

pub fn in_mode(query: &Query, mode: usize) -> Query {
    let mut query = query.clone();
    if mode == BY_HEAT {
        // Padded, so that an error's position stays that of the oracle's.
        for setting in query.settings.iter_mut().filter(|each| each.contains("switch_after")) {
            *setting = format!("{:1$}", "jit = on", setting.len());
        }
    }
    query
}

fn sessions(cluster: &Cluster) -> Result<(Client, Session, Vec<Session>)> {
    let mut admin = connect(cluster)?;
    admin.batch_execute(&format!("{COMMON}; SET jit = off"))?;
    let session = |settings: &str| Session::connect(cluster, &format!("{COMMON}; {settings}"));
    let modes = MODES.iter().map(|mode| session(&mode.statements())).collect::<Result<_>>()?;
    Ok((admin, session(ORACLE)?, modes))
}
