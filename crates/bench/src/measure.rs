//! Taking measurements, and summing them up.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use postgres::Client;
use serde_json::Value;
use testbed::sql;

/// The wall-clock time of `action`, and its result.
pub fn timed<T>(action: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    let result = action()?;
    Ok((start.elapsed(), result))
}

/// `duration` in the unit of every report.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Measures each of `contenders` in turn, `rounds` times over, and returns the samples of each.
pub(crate) fn in_turns<C, T>(
    contenders: &mut [C],
    rounds: usize,
    mut measure: impl FnMut(&mut C) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut samples: Vec<Vec<T>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.push(measure(contender)?);
        }
    }
    Ok(samples)
}

/// What EXPLAIN ANALYZE says of one run, in milliseconds.
pub(crate) struct Explained {
    /// Time spent on JIT, if there was a JIT section.
    pub jit: Option<f64>,
    /// The rest of the execution time.
    pub execution: f64,
}

pub(crate) fn explain_analyze(client: &mut Client, query: &str) -> Result<Explained> {
    let json = sql::value(client, &format!("EXPLAIN (ANALYZE, FORMAT JSON) {query}"))?;
    let json: Value = serde_json::from_str(&json)?;
    let jit = json[0]["JIT"]["Timing"]["Total"].as_f64();
    let total = json[0]["Execution Time"].as_f64().context("EXPLAIN gave no execution time")?;
    Ok(Explained { jit, execution: total - jit.unwrap_or(0.0) })
}

pub(crate) fn min(samples: &[f64]) -> f64 {
    samples.iter().copied().fold(f64::INFINITY, f64::min)
}

pub(crate) fn max(samples: &[f64]) -> f64 {
    samples.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

pub(crate) fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The least sample that `percent` of them do not exceed.
pub(crate) fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub(crate) fn geometric_mean(samples: &[f64]) -> f64 {
    (samples.iter().map(|sample| sample.ln()).sum::<f64>() / samples.len() as f64).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_number_lies_between_the_middle_two() {
        assert_eq!(median(&[9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), 3.0);
    }

    #[test]
    fn the_99th_percentile_leaves_out_one_sample_in_a_hundred() {
        assert_eq!(percentile(&Vec::from_iter((1..=200).rev().map(f64::from)), 99), 198.0);
        assert_eq!(percentile(&[7.0], 99), 7.0);
    }

    #[test]
    fn a_speed_up_and_an_equal_slow_down_cancel_out() {
        assert!((geometric_mean(&[4.0, 0.25]) - 1.0).abs() < 1e-12);
    }
}
