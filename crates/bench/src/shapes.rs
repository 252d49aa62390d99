//! Queries on the pool suite's table that differ in structure, so that no two can share their code.

use itertools::{Itertools, iproduct};

const AGGREGATES: [&str; 15] = [
    "sum(stock)",
    "sum(price)",
    "sum(price * stock)",
    "sum(kind * 2 + rating)",
    "sum(CASE WHEN is_new THEN stock ELSE kind END)",
    "avg(weight)",
    "avg(price - kind)",
    "min(added)",
    "min(weight * kind)",
    "max(added + kind)",
    "max(stock - id)",
    "max(coalesce(rating, 0) * id)",
    "count(rating)",
    "count(*) FILTER (WHERE weight > 40)",
    "bool_or(stock = id)",
];

/// These two lists have no structure in common, since the planner may swap a query's two clauses.
const INTEGER_CLAUSES: [&str; 15] = [
    "kind < 40",
    "kind >= 60",
    "kind BETWEEN 20 AND 59",
    "kind % 3 = 1",
    "kind IN (3, 14, 15, 65, 92)",
    "kind + rating > 60",
    "kind * 10 < stock",
    "(kind < 20 OR kind > 80)",
    "stock > 600",
    "stock - kind <= 350",
    "stock / 100 = 4",
    "id % 5 < 2",
    "id & 3 = 0",
    "rating > 3",
    "coalesce(rating, 0) < 2",
];

const OTHER_CLAUSES: [&str; 15] = [
    "price > 50",
    "price <= 40",
    "(is_new OR price < 20)",
    "weight < 35",
    "weight * 2 > 90",
    "abs(weight - 40) < 15",
    "added >= date '2025-01-01'",
    "added < date '2024-10-01'",
    "date '2026-01-01' - added < 300",
    "code LIKE 'a%'",
    "code NOT LIKE '0%'",
    "code <> 'none'",
    "is_new",
    "NOT is_new",
    "(rating IS NULL OR is_new)",
];

/// `count` queries, always the same ones. There are 3,375 in all.
pub fn queries(count: usize) -> Vec<String> {
    let mut all = iproduct!(AGGREGATES, INTEGER_CLAUSES, OTHER_CLAUSES)
        .map(|(aggregate, left, right)| {
            format!("SELECT {aggregate} FROM item WHERE {left} AND {right}")
        })
        .collect_vec();
    // So that a few are as varied as many.
    fastrand::Rng::with_seed(0).shuffle(&mut all);
    all.truncate(count);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_thousand_queries_differ_in_more_than_their_numbers() {
        let shapes = queries(3000).into_iter().map(|sql| sql.replace(char::is_numeric, ""));
        assert_eq!(shapes.unique().count(), 3000);
    }
}
