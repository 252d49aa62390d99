//! The `wrong-` and `slow-` cases of `tests/cases` give the output of `jit = off`.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use testbed::Cluster;
use testbed::cases::{self, Case};

use crate::support::{self, Mode, check_no_fallbacks, compiled, connect, diff};
use crate::support::{same_as_interpreter, test_in_modes};

test_in_modes!(wrong_cases_match_the_interpreter {
    eager: Mode::Eager,
    eager_optimized: Mode::EagerOptimized,
    baseline: Mode::Baseline,
    switch_after_1: Mode::SwitchAfter(1),
    switch_after_2: Mode::SwitchAfter(2),
});

fn wrong_cases_match_the_interpreter(mode: Mode) -> Result<()> {
    static EXPECTED: LazyLock<Vec<(Case, String)>> =
        LazyLock::new(|| with_expected_output("wrong-").expect("the cases run without JIT"));

    let mut cluster = mode.cluster().start()?;
    let mut client = connect(&cluster)?;
    let outcome = compare(&EXPECTED, |case| compiled(&mut client, |_| output(&cluster, case)));
    cluster.check_no_crash().and(outcome)?;
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

/// Most of these should never be compiled. How long they take is for `make bench` to say.
#[test]
fn slow_cases_match_the_interpreter() -> Result<()> {
    let expected = with_expected_output("slow-")?;
    let mut cluster = Mode::Adaptive.cluster().start()?;
    let mut client = connect(&cluster)?;
    let outcome = compiled(&mut client, |_| compare(&expected, |case| output(&cluster, case)));
    cluster.check_no_crash().and(outcome)?;
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

/// These are the fields that an error loses if it is caught and raised again on its way out.
#[test]
fn errors_keep_their_context_and_the_names_of_objects() -> Result<()> {
    let mut cluster = Mode::EagerOptimized.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "CREATE DOMAIN small AS int CONSTRAINT under_three CHECK (VALUE < 3);
         CREATE FUNCTION total() RETURNS bigint LANGUAGE plpgsql
         AS 'BEGIN RETURN (SELECT sum(n::small) FROM generate_series(1, 5) AS n); END'",
    )?;
    let error = same_as_interpreter(&mut client, "SELECT total()")?.expect_err("3 is not small");
    assert_eq!(error.constraint.as_deref(), Some("under_three"));
    assert!(error.context.is_some_and(|context| context.contains("total()")));
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

fn with_expected_output(prefix: &str) -> Result<Vec<(Case, String)>> {
    let cluster = support::baseline().start()?;
    let cases = cases::named(prefix)?.into_iter();
    cases.map(|case| output(&cluster, &case).map(|output| (case, output))).collect()
}

/// Shows the differences of all the cases, not just those of the first.
fn compare(
    expected: &[(Case, String)],
    mut run: impl FnMut(&Case) -> Result<String>,
) -> Result<()> {
    let mut differences = Vec::new();
    for (case, expected) in expected {
        let actual = run(case).with_context(|| case.name.clone())?;
        if actual != *expected {
            differences.push(format!("{}\n{}", case.name, diff(expected, &actual)));
        }
    }
    ensure!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

/// The statements, rows and errors of `case`, in a new database.
fn output(cluster: &Cluster, case: &Case) -> Result<String> {
    let Case { name, setup, query } = case;
    cluster.create_database(name)?;
    let script = format!("\\set VERBOSITY verbose\n\\set ECHO queries\n{setup}\n{query}");
    Ok(cluster.psql(name, &script)?.lines().map(without_source_line).join("\n"))
}

/// Inlined bitcode comes from another C compiler, which numbers a multi-line `ereport` otherwise.
fn without_source_line(line: &str) -> &str {
    if line.starts_with("LOCATION:") {
        line.trim_end_matches(|c: char| c.is_ascii_digit())
    } else {
        line
    }
}
