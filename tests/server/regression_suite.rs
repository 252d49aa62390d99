//! PostgreSQL's own regression suite gives the output of `jit = off`.
//!
//! No test is left out: the suite keeps JIT out of its plans by itself.

use std::fs;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use testbed::Cluster;
use testbed::pg_regress::Run;
use testbed::upstream_suite::Suite;

use crate::support::{self, Mode, check_no_fallbacks, compiled, connect, diff};
use crate::support::{installation, test_in_modes};

test_in_modes!(matches_the_interpreter {
    eager: Mode::Eager,
    baseline: Mode::Baseline,
    switch_after_1: Mode::SwitchAfter(1),
    switch_after_2: Mode::SwitchAfter(2),
});

static SUITE: LazyLock<Suite> =
    LazyLock::new(|| Suite::new(installation()).expect("the suite can be had"));

/// The suite may be that of another minor release, and then some of its tests fail without JIT
/// too. This run is made only when there is a failure to explain.
static BASELINE: LazyLock<Run> = LazyLock::new(|| baseline().expect("the suite runs without JIT"));

fn baseline() -> Result<Run> {
    let run = SUITE.run(&support::baseline().start()?)?;
    // Two runs that fail alike from start to finish would prove nothing.
    ensure!(run.failed().len() * 10 < run.total()?, "the suite does not fit:\n{}", run.summary);
    Ok(run)
}

fn matches_the_interpreter(mode: Mode) -> Result<()> {
    let mut builder = mode.cluster();
    // Optimising takes most of the time, and the switch after one call covers it.
    if let Mode::SwitchAfter(2) = mode {
        builder = builder.set("jit_optimize_above_cost", "-1").set("jit_inline_above_cost", "-1");
    }
    let mut cluster = builder.start()?;
    let mut client = connect(&cluster)?;
    let run = compiled(&mut client, |_| SUITE.run(&cluster))?;
    check_failures_are_not_ours(&run, &cluster, mode)?;
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

/// Another release's test may list relations by accident, whose OIDs and order depend on the tests
/// that run beside it.
fn differ_only_in_oids(a: &str, b: &str) -> bool {
    let is_oid = |word: &&str| word.len() == 5 && word.parse().is_ok_and(|oid: u32| oid >= 16384);
    let parts = |output: &str| {
        let (mut oids, mut lines) = (Vec::new(), Vec::new());
        for line in output.lines() {
            let (numbers, rest): (Vec<_>, Vec<_>) = line.split([' ', '_']).partition(is_oid);
            oids.extend(numbers.into_iter().map(String::from));
            lines.push(rest.join(" "));
        }
        (oids.into_iter().sorted().collect_vec(), lines.into_iter().sorted().collect_vec())
    };
    let ((a_oids, a_lines), (b_oids, b_lines)) = (parts(a), parts(b));
    a_oids != b_oids && a_lines == b_lines
}

fn check_failures_are_not_ours(run: &Run, cluster: &Cluster, mode: Mode) -> Result<()> {
    let mut differences = Vec::new();
    for test in run.failed() {
        let (expected, actual) = (BASELINE.output(&test)?, run.output(&test)?);
        let fails_anyway = BASELINE.failed().contains(&test);
        if actual != expected && !(fails_anyway && differ_only_in_oids(&actual, &expected)) {
            differences.push((test, diff(&expected, &actual)));
        }
    }
    if differences.is_empty() {
        return Ok(());
    }

    let report = differences.iter().map(|(test, diff)| format!("{test}\n{diff}")).join("\n");
    let mode = format!("{mode:?}").replace(['(', ')'], "");
    let kept = run.keep(&format!("pg{}-regress-{mode}", installation().release.major))?;
    fs::write(kept.join("jit.diffs"), &report)?;
    fs::write(kept.join("server.log"), cluster.log()?)?;
    bail!(
        "these tests differ from jit = off: {}\nAll of it is in {}. It begins:\n{}",
        differences.iter().map(|(test, _)| test).join(", "),
        kept.display(),
        report.lines().take(100).join("\n")
    )
}
