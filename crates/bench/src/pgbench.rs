//! The pgbench suite: what the provider costs queries that gain nothing from it.

use anyhow::{Context, Result};
use itertools::Itertools;
use testbed::{Cluster, progress};

use crate::Bench;
use crate::data::Named;
use crate::measure::{in_turns, median};
use crate::report::Report;

const LEGEND: &str = "Select-only with one client, in alternating rounds of 3 s: the baseline's \
    median transactions per second, and the others' median share of it within a round.";

const VARIANTS: [(&str, &str); 3] = [
    ("simple", "--protocol=simple"),
    ("prepared", "--protocol=prepared"),
    ("connect", "--connect"),
];

pub fn run(bench: &Bench) -> Result<()> {
    let variants = bench.select(VARIANTS.into(), |(name, _)| name);
    if variants.is_empty() {
        return Ok(());
    }
    let mut contenders = bench.start_all(&Named::Pgbench.data())?;
    for contender in &contenders {
        contender.connect_and_prewarm()?;
    }
    let titles = contenders.iter().map(|contender| contender.provider.to_string());
    let mut report = Report::new("pgbench", LEGEND, ["variant".into()].into_iter().chain(titles));

    for (name, option) in variants {
        progress(format_args!("pgbench: {name}"));
        let rates = in_turns(&mut contenders, bench.runs(), |c| throughput(&c.cluster, option))?;
        let baseline = &rates[0];
        let shares = rates[1..].iter().map(|rates| {
            let shares = rates.iter().zip(baseline).map(|(rate, baseline)| rate / baseline);
            format!("{:.1}%", 100.0 * median(&shares.collect_vec()))
        });
        report.row(name, [format!("{:.0}", median(baseline))].into_iter().chain(shares));
    }
    report.print();
    Ok(())
}

fn throughput(cluster: &Cluster, option: &str) -> Result<f64> {
    let output = cluster.pgbench(&["--select-only", "--no-vacuum", "--time=3", option])?;
    let rate = output.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    Ok(rate.with_context(|| format!("pgbench gave no rate:\n{output}"))?.parse()?)
}
