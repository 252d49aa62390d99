//! TPC-H at scale factor 1 gives the published answers on inlined and optimised code.
//!
//! Tests start in the order of their names, and this long one would leave cores idle at the end.

use anyhow::{Context, Result, ensure};
use testbed::dataset::{Dataset, Variant};
use testbed::sql::{self, Row};
use testbed::tpch;

use crate::support::{Mode, check_no_fallbacks, compiled, connect, installation};

#[test]
fn all_tpch_queries_give_the_published_answers() -> Result<()> {
    let data = Dataset::Tpch.data_dir(installation(), Variant::default())?;
    let mut cluster = Mode::EagerOptimized
        .cluster()
        .copy_of(&data)
        .set("shared_buffers", "1GB")
        .set("work_mem", "256MB")
        .start()?;
    let mut client = connect(&cluster)?;

    for (query, answer) in tpch::queries(1.0).iter().zip(tpch::answers()) {
        compiled(&mut client, |client| Ok(sql::rows(client, &query.sql)?))
            .and_then(|rows| compare(&query.name, &rows, &answer))
            .with_context(|| query.name.clone())?;
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

fn compare(query: &str, rows: &[Row], answer: &[Vec<&str>]) -> Result<()> {
    ensure!(rows.len() == answer.len(), "{} rows instead of {}", rows.len(), answer.len());
    for (row, published) in rows.iter().zip(answer) {
        let agrees_in = |column: usize| {
            let value = row[column].as_deref().unwrap_or("NULL").trim();
            agrees(query, column, value, published[column])
        };
        ensure!(
            row.len() == published.len() && (0..row.len()).all(agrees_in),
            "{row:?} instead of {published:?}"
        );
    }
    Ok(())
}

/// The answers are rounded to two decimals. Two of them are off by more, with or without JIT.
fn agrees(query: &str, column: usize, value: &str, published: &str) -> bool {
    let is_within = |margin: f64| match (value.parse::<f64>(), published.parse::<f64>()) {
        (Ok(value), Ok(published)) => (value - published).abs() <= margin,
        _ => false,
    };
    match (query, column) {
        // The crate's copy of this column has lost its last two digits.
        ("q11", 0) => value[..value.len().saturating_sub(2)] == *published,
        // Published as 348406.02, where exact arithmetic gives 348406.054.
        ("q17", 0) => is_within(0.04),
        _ => value == published || is_within(0.00501),
    }
}
