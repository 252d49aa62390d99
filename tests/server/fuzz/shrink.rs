//! Makes a failing case as small as it can be while it still fails, and writes it down.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use testbed::work_dir;

use super::harness::{COMMON, Harness, MODES, Verdict, in_mode};
use super::query::Query;
use super::schema::{self, Table};

/// Each try of a case that crashes the server waits for its recovery.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Failure {
    pub tables: Vec<Table>,
    pub query: Query,
    pub mode: usize,
    pub difference: String,
}

impl Failure {
    pub fn shrink(&mut self, harness: &mut Harness) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while self.shrink_query(harness, deadline)? | self.shrink_tables(harness, deadline)? {
            harness.load(&self.tables)?;
        }
        Ok(())
    }

    fn still_fails(&mut self, harness: &mut Harness, query: &Query) -> Result<bool> {
        let Some(expected) = harness.expected(query)? else { return Ok(false) };
        let Verdict::Differs(difference) = harness.compare(query, &expected, self.mode)? else {
            return Ok(false);
        };
        self.difference = difference;
        Ok(true)
    }

    fn shrink_query(&mut self, harness: &mut Harness, deadline: Instant) -> Result<bool> {
        let (mut candidates, mut next, mut has_shrunk) = (self.query.simpler(), 0, false);
        while next < candidates.len() && Instant::now() < deadline {
            if self.still_fails(harness, &candidates[next])? {
                self.query = candidates.swap_remove(next);
                (candidates, has_shrunk) = (self.query.simpler(), true);
            } else {
                next += 1;
            }
        }
        Ok(has_shrunk)
    }

    fn shrink_tables(&mut self, harness: &mut Harness, deadline: Instant) -> Result<bool> {
        let (mut candidates, mut next, mut has_shrunk) = (smaller(&self.tables), 0, false);
        while next < candidates.len() && Instant::now() < deadline {
            harness.load(&candidates[next])?;
            if self.still_fails(harness, &self.query.clone())? {
                self.tables = candidates.swap_remove(next);
                (candidates, has_shrunk) = (smaller(&self.tables), true);
            } else {
                next += 1;
            }
        }
        Ok(has_shrunk)
    }

    pub fn script(&self) -> String {
        let comment = self.difference.lines().take(40).map(|line| format!("-- {line}\n")).join("");
        // psql commits each statement by itself, and SET LOCAL needs a transaction.
        let begin = if self.query.needs_rollback() { "" } else { "BEGIN;\n" };
        format!(
            "{comment}{COMMON};\n{}\n{};\n{begin}{}\nROLLBACK;\nSELECT last_value - 1 AS steps FROM steps;\n",
            schema::script(&self.tables).join("\n"),
            MODES[self.mode].statements(),
            in_mode(&self.query, self.mode).messages().join("\n")
        )
    }

    /// Gives a report that says where.
    pub fn save(&self, seed: u64) -> Result<String> {
        let script = self.script();
        let path = work_dir::failure(&format!("fuzz-{seed}"))?.join("case.sql");
        fs::write(&path, &script)?;
        Ok(format!("seed {seed} differs from jit = off; see {}\n{script:.4000}", path.display()))
    }
}

/// Without a table, half its copies, a stretch of rows (the longest first), an index or a column.
fn smaller(tables: &[Table]) -> Vec<Vec<Table>> {
    let mut smaller = Vec::new();
    for (index, table) in tables.iter().enumerate() {
        let replaced = |with: &[Table]| [&tables[..index], with, &tables[index + 1..]].concat();
        smaller.push(replaced(&[]));
        if table.is_large() {
            let mut halved = table.clone();
            halved.copies /= 2;
            smaller.push(replaced(&[halved]));
        }
        for length in [32, 8, 1].into_iter().filter(|length| length * 16 >= table.rows.len()) {
            for start in (0..table.rows.len()).step_by(length) {
                let mut shorter = table.clone();
                shorter.rows.drain(start..table.rows.len().min(start + length));
                smaller.push(replaced(&[shorter]));
            }
        }
        for position in 0..table.indexes.len() {
            let mut plainer = table.clone();
            plainer.indexes.remove(position);
            smaller.push(replaced(&[plainer]));
        }
        smaller.extend(
            (0..table.columns.len()).map(|column| replaced(&[table.without_column(column)])),
        );
    }
    smaller
}
