//! The indexes of a generated table.

use fastrand::Rng;
use itertools::Itertools;

use super::catalog::pick;
use super::schema::{Fate, Table};

/// A B-tree entry must fit in a third of a page.
const LONGEST_KEY: usize = 500;
/// Every table has an index on this, in whose entries several rows share a key.
pub const SHARED_KEY: &str = "id / 3";
/// And one on this, which gives whole pages. No table is so large that a bitmap would turn lossy by itself.
pub const LOSSY_KEY: &str = "id % 100";

#[derive(Clone)]
pub struct Index {
    /// All that it holds, but for `id`.
    pub columns: Vec<String>,
    /// What follows the table's name in `CREATE INDEX`.
    clauses: String,
}

impl Index {
    pub fn several(table: &Table, rng: &mut Rng) -> Vec<Self> {
        let is_short = |position: usize| {
            let mut values = table.rows.iter().filter_map(|(_, values)| values[position].as_ref());
            values.all(|value| value.len() <= LONGEST_KEY)
        };
        let candidates = (table.columns.iter().enumerate())
            .filter(|(position, column)| column.fate != Fate::Dropped && is_short(*position))
            .map(|(_, column)| column.name.as_str())
            .collect_vec();

        let on_id = |clauses| Self { columns: Vec::new(), clauses };
        let mut indexes =
            vec![on_id(format!("(({SHARED_KEY}))")), on_id(format!("USING brin (({LOSSY_KEY}))"))];
        if !table.has_primary_key && rng.u8(..4) > 0 {
            indexes.push(on_id("(id)".into()));
        }
        if !candidates.is_empty() {
            indexes.extend((0..rng.usize(1..4)).map(|_| Self::on(&candidates, rng)));
        }
        indexes
    }

    fn on(candidates: &[&str], rng: &mut Rng) -> Self {
        let (first, second) = (pick(rng, candidates), pick(rng, candidates));
        let (clauses, columns) = match rng.u8(..8) {
            0 => (format!("({first})"), vec![first]),
            1 => (format!("({first} DESC NULLS LAST, id)"), vec![first]),
            2 => (format!("(id, {first})"), vec![first]),
            3 => (format!("({first}) WHERE {first} IS NOT NULL"), vec![first]),
            4 => (format!("USING hash ({first})"), vec![first]),
            5 => (format!("({first}) INCLUDE (id, {second})"), vec![first, second]),
            _ => (format!("({first}, {second}, id)"), vec![first, second]),
        };
        Self { columns: columns.into_iter().map(String::from).collect(), clauses }
    }

    pub fn definition(&self, table: &str) -> String {
        format!("CREATE INDEX ON {table} {};", self.clauses)
    }
}
