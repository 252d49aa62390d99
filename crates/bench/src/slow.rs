//! The slow suite: the cases in which compiling has been known to cost far more than it gains.

use anyhow::{Result, ensure};
use postgres::Client;
use testbed::sql::{self, Outcome};
use testbed::{cases, progress};

use crate::Bench;
use crate::data::Named;
use crate::measure::{in_turns, median, milliseconds, min, timed};
use crate::report::{Report, figure};

const LEGEND: &str = "Milliseconds for the first statements on a newly started server, over \
    several starts. The goal for our median is the baseline's plus 5% and 1 ms.";

pub fn run(bench: &Bench) -> Result<()> {
    let cases = bench.select(cases::named("slow-")?, |case| &case.name);
    if cases.is_empty() {
        return Ok(());
    }
    let mut contenders = bench.start_all(&Named::SlowCases.data())?;

    let mut header = vec!["case".into()];
    for contender in &contenders {
        header.extend([format!("{} median", contender.provider), "best".into()]);
    }
    header.push("goal".into());
    let mut report = Report::new("slow", LEGEND, header);

    for case in &cases {
        progress(&case.name);
        let mut baseline_outcomes = None;
        let times = in_turns(&mut contenders, bench.runs(), |contender| {
            contender.cluster.restart()?;
            let mut client = contender.cluster.connect_to(&case.name)?;
            let (time, outcomes) = timed(|| run_each(&mut client, &case.query))?;
            ensure!(
                *baseline_outcomes.get_or_insert_with(|| outcomes.clone()) == outcomes,
                "{} gives other results for {} than the baseline",
                contender.provider,
                case.name
            );
            Ok(milliseconds(time))
        })?;

        let is_met = median(&times[1]) <= median(&times[0]) * 1.05 + 1.0;
        let verdict = if is_met { "met" } else { "MISSED" };
        let figures = times.iter().flat_map(|times| [median(times), min(times)]).map(figure);
        report.row(&case.name, figures.chain([verdict.into()]));
    }
    report.print();
    Ok(())
}

/// Sends the statements one by one, to go on after an error. None has a semicolon inside it.
fn run_each(client: &mut Client, statements: &str) -> Result<Vec<Outcome>> {
    let statements = statements.trim_end().split_terminator(';');
    statements.map(|statement| sql::outcome(client, statement)).collect()
}
