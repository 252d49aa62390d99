//! The limits suite: whether JIT time grows faster than a query does.

use anyhow::Result;
use testbed::cluster::POSTGRES;
use testbed::{extremes, progress, sql};

use crate::Bench;
use crate::contender::Provider;
use crate::measure::{explain_analyze, min};
use crate::report::{Report, figure};

const LEGEND: &str = "JIT time in ms from EXPLAIN ANALYZE, best of the runs, with nothing cached and \
                      nothing optimised, at a quarter of the size and at all of it.";

pub fn run(bench: &Bench) -> Result<()> {
    let ours = bench.start(Provider::Ours, None)?;
    let header = ["query", "size", "stencils, quarter", "all", "LLVM, quarter", "all"];
    let mut report = Report::new("limits", LEGEND, header);
    for extreme in bench.select(extremes::ALL.into(), |extreme| extreme.name) {
        progress(format_args!("limits: {}", extreme.name));
        let mut times = [[0.0; 2]; 2];
        for (column, size) in [extreme.size / 4, extreme.size].into_iter().enumerate() {
            let (setup, query) = (extreme.scripts)(size);
            let schema = format!("{}_{size}", extreme.name);
            ours.cluster.psql(POSTGRES, &format!("\\set ON_ERROR_STOP on\nCREATE SCHEMA {schema}; SET search_path = {schema};\n{setup}"))?;
            let mut client = ours.cluster.connect()?;
            client.batch_execute(&format!("SET search_path = {schema}; SET jit_optimize_above_cost = -1; SET jit_inline_above_cost = -1"))?;
            for (mode, times) in ["baseline", "eager"].into_iter().zip(&mut times) {
                sql::set(&mut client, "jit_provider.mode", mode)?;
                let run = |_| {
                    ours.forget_compiled_code(&mut client)?;
                    Ok(explain_analyze(&mut client, &query)?.jit.unwrap_or(0.0))
                };
                times[column] = min(&(0..bench.runs()).map(run).collect::<Result<Vec<_>>>()?);
            }
        }
        report.row(
            extreme.name,
            [extreme.size.to_string()].into_iter().chain(times.into_iter().flatten().map(figure)),
        );
    }
    report.print();
    Ok(())
}
