//! Whether a result is the baseline's.

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, izip};
use postgres::types::Type;
use postgres::{Client, Column};
use testbed::sql::{self, Row};

/// How two results of one query may differ.
pub struct Tolerance {
    /// Parallel workers deliver rows in any order, which also moves the last digits of float sums.
    is_parallel: bool,
    is_float: Vec<bool>,
}

/// How a result is like the baseline's.
#[derive(Debug, PartialEq)]
pub enum Likeness {
    InOrder,
    Reordered,
}

impl Tolerance {
    /// Asks the baseline about `query`, without running it.
    pub fn of(baseline: &mut Client, query: &str) -> Result<Self> {
        let statement = baseline.prepare(query)?;
        let types = statement.columns().iter().map(Column::type_);
        let is_float = types.map(|type_| [Type::FLOAT4, Type::FLOAT8].contains(type_)).collect();
        // A statement such as CALL has no plan.
        let plan = sql::outcome(baseline, &format!("EXPLAIN {query}"))?.unwrap_or_default();
        let is_parallel = plan.iter().flatten().flatten().any(|l| l.contains("Workers Planned:"));
        Ok(Self { is_parallel, is_float })
    }

    /// Fails with what differs, if that is more than may.
    pub fn compare(&self, rows: &[Row], expected: &[Row]) -> Result<Likeness> {
        ensure!(rows.len() == expected.len(), "{} rows instead of {}", rows.len(), expected.len());
        let Some(index) = izip!(rows, expected).position(|(l, r)| !self.is_same(l, r)) else {
            return Ok(Likeness::InOrder);
        };
        let mut sorted = izip!(rows.iter().sorted(), expected.iter().sorted());
        if !sorted.all(|(left, right)| self.is_same(left, right)) {
            let [row, expected] = [rows, expected].map(|rows| printed(&rows[index]));
            bail!("({row}) instead of ({expected}) as row {}", index + 1);
        }
        ensure!(self.is_parallel, "the same rows in another order, from row {}", index + 1);
        Ok(Likeness::Reordered)
    }

    fn is_same(&self, left: &Row, right: &Row) -> bool {
        let number = |value: &Option<String>| value.as_ref()?.parse::<f64>().ok();
        let close =
            |l, r| number(l).zip(number(r)).is_some_and(|(l, r)| (l / r - 1.0).abs() < 1e-9);
        izip!(left, right, &self.is_float)
            .all(|(l, r, &is_float)| l == r || self.is_parallel && is_float && close(l, r))
    }
}

fn printed(row: &Row) -> String {
    row.iter().map(|value| value.as_deref().unwrap_or("NULL")).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(values: &[&str], is_parallel: bool, is_float: bool) -> Option<Likeness> {
        let rows = |values: &[&str]| values.iter().map(|&v| vec![Some(v.into())]).collect_vec();
        let tolerance = Tolerance { is_parallel, is_float: vec![is_float] };
        tolerance.compare(&rows(values), &rows(&["1.5", "2.5"])).ok()
    }

    #[test]
    fn without_workers_nothing_may_change() {
        assert_eq!(compare(&["1.5", "2.5"], false, true), Some(Likeness::InOrder));
        assert_eq!(compare(&["2.5", "1.5"], false, true), None);
        assert_eq!(compare(&["1.5", "2.50000000000001"], false, true), None);
    }

    #[test]
    fn workers_may_change_only_the_order_and_the_last_digits_of_floats() {
        assert_eq!(compare(&["2.5", "1.5"], true, false), Some(Likeness::Reordered));
        assert_eq!(compare(&["1.5", "2.50000000000001"], true, true), Some(Likeness::InOrder));
        assert_eq!(compare(&["1.5", "2.50000000000001"], true, false), None);
        assert_eq!(compare(&["1.5", "2.501"], true, true), None);
        assert_eq!(compare(&["1.5"], true, true), None);
    }
}
