//! The slow suite: the cases in which compiling has been known to cost far more than it gains.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use testbed::cases::{self, Case};
use testbed::progress;
use testbed::script::Script;
use testbed::sql::Outcome;

use crate::Bench;
use crate::contender::Contender;
use crate::data::Named;
use crate::measure::{in_turns, median, milliseconds, timed};
use crate::report::{Report, figure};

const LEGEND: &str = "Medians in ms of the client's wall time and the whole cluster's CPU time. \
    First is on a newly started server, and repeat the later runs on that connection. The last \
    column marks where ours is beyond the baseline by 5% + 1 ms of wall time, or 10% of CPU time.";

const REPEATS_PER_START: usize = 3;

/// Of one run of a case, in milliseconds.
struct Cost {
    wall: f64,
    cpu: f64,
}

impl Cost {
    fn median<'a>(costs: impl Iterator<Item = &'a Self>) -> Self {
        let (wall, cpu): (Vec<_>, Vec<_>) = costs.map(|cost| (cost.wall, cost.cpu)).unzip();
        Self { wall: median(&wall), cpu: median(&cpu) }
    }

    fn excess_over(&self, baseline: &Self) -> &'static str {
        match (self.wall > baseline.wall * 1.05 + 1.0, self.cpu > baseline.cpu * 1.1) {
            (true, true) => "WALL, CPU",
            (true, false) => "WALL",
            (false, true) => "CPU",
            (false, false) => "",
        }
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let cases = bench.select(cases::named("slow-")?, |case| &case.name);
    if cases.is_empty() {
        return Ok(());
    }
    let mut contenders = bench.start_all(&Named::SlowCases.data())?;

    let mut header = vec!["case".into(), "run".into()];
    for contender in &contenders {
        header.extend([format!("{} wall", contender.provider), "CPU".into()]);
    }
    header.push("beyond".into());
    let mut report = Report::new("slow", LEGEND, header);

    for case in &cases {
        progress(&case.name);
        let mut expected = None;
        let starts = in_turns(&mut contenders, bench.runs(), |contender| {
            restart_and_measure(contender, case, &mut expected)
                .with_context(|| format!("{} with {}", case.name, contender.provider))
        })?;

        for (name, runs) in [("first", 0..=0), ("repeat", 1..=REPEATS_PER_START)] {
            let costs = starts
                .iter()
                .map(|starts| Cost::median(starts.iter().flat_map(|costs| &costs[runs.clone()])))
                .collect_vec();
            let mut cells = vec![name.into()];
            cells.extend(costs.iter().flat_map(|cost| [cost.wall, cost.cpu]).map(figure));
            cells.push(costs[1].excess_over(&costs[0]).into());
            report.row(&case.name, cells);
        }
    }
    report.print();
    Ok(())
}

/// The costs of the first run and the repeats. The first run of all leaves its results in `expected`.
fn restart_and_measure(
    contender: &mut Contender,
    case: &Case,
    expected: &mut Option<Vec<Outcome>>,
) -> Result<Vec<Cost>> {
    let script = Script::parse(&case.query)?;
    contender.cluster.restart()?;
    let mut client = contender.cluster.connect_to(&case.name)?;

    let mut costs = Vec::new();
    for _ in 0..=REPEATS_PER_START {
        let cpu_before = contender.cpu_time_once_idle()?;
        let (wall, outcomes) = timed(|| script.run(&mut client))?;
        let cpu = contender.cpu_time_once_idle()?.saturating_sub(cpu_before);
        costs.push(Cost { wall: milliseconds(wall), cpu: milliseconds(cpu) });

        let expected = expected.get_or_insert_with(|| outcomes.clone());
        ensure!(outcomes == *expected, "the results differ from those of the baseline's first run");
        // A case need not clean up after itself.
        client.batch_execute("RESET ALL; DEALLOCATE ALL")?;
    }
    Ok(costs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wall_time_and_cpu_time_are_judged_apart() {
        let excess = |wall, cpu| Cost { wall, cpu }.excess_over(&Cost { wall: 100.0, cpu: 100.0 });
        assert_eq!(excess(105.9, 109.9), "");
        assert_eq!(excess(106.1, 109.9), "WALL");
        assert_eq!(excess(105.9, 110.1), "CPU");
    }
}
