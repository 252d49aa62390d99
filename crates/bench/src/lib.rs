//! `make bench`: one server per provider on the same data, taking turns.
//!
//! Taking turns spreads a shared machine's changes of mood over all of them, so the ratios are
//! worth more than the times. Reports go to standard output, as Markdown.

mod baseline;
mod cached;
mod cancel;
mod chart;
mod comparison;
mod compile;
mod contender;
mod cpu;
mod data;
mod limits;
pub mod measure;
mod pgbench;
mod pool;
mod queries;
mod report;
pub mod serve;
mod server_options;
mod shapes;
mod slow;

use std::cell::RefCell;
use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use testbed::{Stage, files, tpch, workload};

use crate::contender::{Contender, Provider};
use crate::data::{Data, Named};
use crate::server_options::ServerOptions;

const BUILT_IN: &str = "llvmjit";
const DEFAULT_SUITES: &[Suite] = &[Suite::Tpch, Suite::Scans, Suite::Text, Suite::Short];

/// The variables of `make bench`.
#[derive(clap::Args)]
pub struct Options {
    /// The suites to run [default: tpch scans text short, unless there is a WORKLOAD]
    #[arg(long, env = "SUITES", value_delimiter = ' ')]
    suites: Vec<Suite>,

    /// A folder with a setup.sql and a queries.sql, to run after the suites
    #[arg(long, env = "WORKLOAD")]
    workload: Option<PathBuf>,

    /// Run only the queries or cases whose names contain one of these
    #[arg(long, env = "QUERIES", value_delimiter = ' ')]
    queries: Vec<String>,

    /// How many repeats, starts or rounds to take of each measurement
    #[arg(long, env = "RUNS", default_value = "5")]
    runs: NonZeroUsize,

    /// The other providers to run, or `none` [default: llvmjit, where installed]
    #[arg(long, env = "PROVIDERS", value_delimiter = ' ')]
    providers: Option<Vec<String>>,

    /// Draw the suites' mean speed-ups into this SVG file
    #[arg(long, env = "CHART")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    server: ServerOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// The 22 queries of TPC-H
    Tpch,
    /// Filters and reports on single tables
    Scans,
    /// Pattern matching and long lists
    Text,
    /// Cutting, searching and folding strings
    Strings,
    /// Queries of a few milliseconds
    Short,
    /// Joins of every kind
    Joins,
    /// Many groups, DISTINCT and grouping sets
    Groups,
    /// Sorts and window functions
    Sorts,
    /// Index scans and nested loops
    Lookups,
    /// The queries of ORMs, dashboards and ETL on a multi-tenant shop
    App,
    /// The short queries and int_filter, with stencils alone and nothing cached
    Baseline,
    /// JIT time and execution time over TPC-H, compiling eagerly
    Compile,
    /// The same with every query inlined and optimised
    Optimize,
    /// Wall and CPU time of the slow- cases, on a newly started server and repeated
    Slow,
    /// Select-only throughput
    Pgbench,
    /// Throughput, latency and memory of 150 connections, with few and with many query shapes
    Pool,
    /// JIT time of a cached query on a new connection
    Cached,
    /// How soon a cancel or a timeout interrupts a long compilation
    Cancel,
    /// JIT time of very large queries, at two sizes
    Limits,
}

/// What the suites share.
struct Bench<'a> {
    stage: Stage,
    options: &'a Options,
    /// The providers to compare with, besides the baseline.
    others: Vec<Provider>,
    /// What has been measured for the chart.
    means: RefCell<Vec<chart::Group>>,
}

/// Runs the suites on the installation that `stage` makes, which has the extension in it.
pub fn run(stage: impl FnOnce() -> Result<Stage>, options: &Options) -> Result<()> {
    // Read first, so that a mistake in the files shows before anything is built.
    let workload = match &options.workload {
        Some(folder) => Some((folder, Data::in_folder(folder)?, workload::queries_in(folder)?)),
        None => None,
    };
    let is_default = options.suites.is_empty() && workload.is_none();
    let suites = if is_default { DEFAULT_SUITES } else { &options.suites };

    let stage = stage()?;
    let names = match &options.providers {
        Some(names) => names.iter().filter(|name| *name != "none").cloned().collect(),
        None => Vec::from_iter(stage.has_module(BUILT_IN).then(|| BUILT_IN.to_owned())),
    };
    for name in &names {
        ensure!(stage.has_module(name), "the provider {name} is not installed in {}", *stage);
    }
    println!("# {}, {}", stage.version, options.server);

    let others = names.into_iter().map(Provider::Other).collect();
    let bench = Bench { stage, options, others, means: RefCell::default() };
    suites.iter().try_for_each(|&suite| bench.run(suite))?;
    if let Some((folder, data, queries)) = workload {
        queries::run(&bench, &files::stem(&folder.canonicalize()?), &data, queries)?;
    }
    if let Some(path) = &options.chart {
        fs::write(path, chart::draw(&bench.means.borrow()))?;
    }
    Ok(())
}

impl Bench<'_> {
    fn run(&self, suite: Suite) -> Result<()> {
        let on =
            |data: Named, name| queries::run(self, name, &data.data(), workload::queries(name)?);
        let tpch_queries = tpch::queries(self.options.server.scale);
        match suite {
            Suite::Tpch => queries::run(self, "tpch", &Named::Tpch.data(), tpch_queries),
            Suite::Scans => on(Named::Scans, "scans"),
            Suite::Text => on(Named::Scans, "text"),
            Suite::Strings => on(Named::Scans, "strings"),
            Suite::Short => on(Named::Scans, "short"),
            Suite::Joins => on(Named::Joins, "joins"),
            Suite::Groups => on(Named::Joins, "groups"),
            Suite::Sorts => on(Named::Joins, "sorts"),
            Suite::Lookups => on(Named::Lookups, "lookups"),
            Suite::App => on(Named::App, "app"),
            Suite::Compile => compile::run(self, tpch_queries, compile::Thresholds::Default),
            Suite::Optimize => compile::run(self, tpch_queries, compile::Thresholds::Zero),
            Suite::Baseline => baseline::run(self),
            Suite::Limits => limits::run(self),
            Suite::Slow => slow::run(self),
            Suite::Pgbench => pgbench::run(self),
            Suite::Pool => pool::run(self),
            Suite::Cached => cached::run(self),
            Suite::Cancel => cancel::run(self),
        }
    }

    fn runs(&self) -> usize {
        self.options.runs.get()
    }

    /// Those of `items` that the user asked for.
    fn select<T>(&self, mut items: Vec<T>, name: impl Fn(&T) -> &str) -> Vec<T> {
        let wanted = &self.options.queries;
        items.retain(|item| wanted.is_empty() || wanted.iter().any(|w| name(item).contains(w)));
        items
    }

    /// Starts a server for `provider`, on `data` or else empty.
    fn start(&self, provider: Provider, data: Option<&Data>) -> Result<Contender> {
        Contender::start(&self.stage, provider, data, &self.options.server)
    }

    /// Starts the baseline, which comes first, our server and those of the other providers.
    fn start_all(&self, data: &Data) -> Result<Vec<Contender>> {
        let providers = [Provider::Off, Provider::Ours].into_iter().chain(self.others.clone());
        providers.map(|provider| self.start(provider, Some(data))).collect()
    }
}
