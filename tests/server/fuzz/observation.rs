//! All that a run of a query shows, and when two runs count as the same.

use std::fmt::{self, Display, Formatter};
use std::sync::mpsc::{self, Receiver};

use anyhow::Result;
use postgres::{Client, NoTls};
use testbed::Cluster;
use testbed::sql::{self, Row, ServerError};

use super::plan::Plan;
use super::query::{Order, Query};

pub struct Session {
    pub client: Client,
    notices: Receiver<ServerError>,
}

#[derive(Default)]
pub struct Observation {
    /// The rows of each message before the error, if there was one.
    pub results: Vec<Vec<Row>>,
    pub error: Option<Box<ServerError>>,
    pub notices: Vec<ServerError>,
    /// How far the sequence `steps` has moved.
    pub steps: i64,
    /// Empty unless the query was explained.
    pub plan: Plan,
}

impl Session {
    pub fn connect(cluster: &Cluster, settings: &str) -> Result<Self> {
        let (sender, notices) = mpsc::channel();
        let mut config = cluster.config();
        config.notice_callback(move |notice| drop(sender.send(ServerError::from(&notice))));
        let mut client = config.connect(NoTls)?;
        client.batch_execute(settings)?;
        Ok(Self { client, notices })
    }

    /// Fails only if the connection is lost.
    pub fn observe(&mut self, query: &Query) -> Result<Observation> {
        self.notices.try_iter().for_each(drop);
        let mut seen = Observation::default();
        for message in query.messages() {
            match sql::outcome(&mut self.client, &message)? {
                Ok(rows) => seen.results.push(rows),
                Err(error) => {
                    seen.error = Some(error);
                    break;
                }
            }
        }
        if query.needs_rollback() {
            self.client.batch_execute("ROLLBACK")?;
        }
        seen.notices = self.notices.try_iter().collect();
        if query.is_explained && !seen.results.is_empty() {
            let json = seen.results.remove(0).into_iter().flatten().flatten().collect::<String>();
            seen.plan = Plan::parse(&json)?;
        }
        if query.order == Order::Free {
            seen.results.iter_mut().for_each(|rows| rows.sort());
            // The counts of the lower nodes depend on how workers shared the rows.
            seen.plan.counts.truncate(1);
        }
        Ok(seen)
    }
}

impl Observation {
    pub fn is_same_as(&self, other: &Self, order: Order) -> bool {
        // Of several rows that fail, any may come first.
        if order == Order::Free && self.error.is_some() && other.error.is_some() {
            return true;
        }
        self.results == other.results
            && self.error == other.error
            && self.notices == other.notices
            && self.steps == other.steps
            && self.plan.counts == other.plan.counts
    }
}

impl Display for Observation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for line in &self.plan.counts {
            writeln!(f, "{line}")?;
        }
        for rows in &self.results {
            rows.iter().try_for_each(|row| writeln!(f, "{row:.60?}"))?;
            writeln!(f, "({} rows)", rows.len())?;
        }
        if let Some(error) = &self.error {
            writeln!(f, "{error:#?}")?;
        }
        for ServerError { severity, message, context, .. } in &self.notices {
            writeln!(f, "{severity}: {message} {context:?}")?;
        }
        writeln!(f, "the sequence took {} steps", self.steps)
    }
}
