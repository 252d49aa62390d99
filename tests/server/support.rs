//! What the tests share: the server under test, the ways to run it, and the oracle.

use std::env;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use postgres::Client;
use similar::TextDiff;
use testbed::cluster::Builder;
use testbed::settings::{JIT_OFF, RECOMMENDED};
pub use testbed::sql::stat;
use testbed::sql::{self, Outcome};
use testbed::{Cluster, Installation, TESTED_PG_CONFIG, files};

/// The installation under test, with the extension in it. All tests share it: to tamper with it,
/// take a copy with [`testbed::Stage::new`].
pub fn installation() -> &'static Installation {
    static TESTED: LazyLock<Installation> = LazyLock::new(|| {
        let pg_config = env::var_os(TESTED_PG_CONFIG).expect("run these tests with `make test`");
        Installation::new(pg_config).expect("the staged installation works")
    });
    &TESTED
}

/// Has the planner use two workers however small the table.
pub const PARALLEL: &str = "SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0";

/// When expressions are compiled, and how well. In every mode all of them are offered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Before their first call, with neither inlining nor optimisation.
    Eager,
    /// Before their first call, inlined and optimised.
    EagerOptimized,
    /// Before their first call, from stencils.
    Baseline,
    /// When they are hot: the recommended configuration.
    Adaptive,
    /// After this many calls in the interpreter, and again in stencils, which tests the hand-overs.
    SwitchAfter(u32),
}

impl Mode {
    /// A cluster of the installation under test, with the library preloaded.
    pub fn cluster(self) -> Builder {
        self.cluster_of(installation())
    }

    /// The same for another installation.
    pub fn cluster_of(self, server: &Installation) -> Builder {
        let builder = Cluster::builder(server).settings(RECOMMENDED);
        self.settings().fold(builder, |builder, (name, value)| match value {
            Some(value) => builder.set(name, &value),
            None => builder,
        })
    }

    /// Statements that move a session of an adaptive cluster to this mode, from any other.
    pub fn statements(self) -> String {
        let set = |(name, value): (_, Option<String>)| {
            format!("SET {name} = {}", value.unwrap_or("DEFAULT".into()))
        };
        self.settings().map(set).join("; ")
    }

    fn settings(self) -> impl Iterator<Item = (&'static str, Option<String>)> {
        let (mode, threshold, calls) = match self {
            Self::Eager => ("eager", Some("-1"), None),
            Self::EagerOptimized => ("eager", Some("0"), None),
            Self::Baseline => ("baseline", None, None),
            Self::Adaptive => ("adaptive", None, None),
            Self::SwitchAfter(calls) => ("adaptive", None, Some(calls.to_string())),
        };
        [
            ("jit_provider.mode", Some(mode.into())),
            ("jit_inline_above_cost", threshold.map(String::from)),
            ("jit_optimize_above_cost", threshold.map(String::from)),
            ("jit_provider.switch_after", calls),
        ]
        .into_iter()
    }
}

/// Makes a test of each line of a table of modes, from a `fn(Mode) -> Result<()>`.
macro_rules! test_in_modes {
    ($check:ident { $($name:ident: $mode:expr),+ $(,)? }) => {
        mod $check {
            use super::*;
            $(
                #[test]
                fn $name() -> anyhow::Result<()> {
                    super::$check($mode)
                }
            )+
        }
    };
}
pub(crate) use test_in_modes;

/// Makes each function a test in both tiers, and one that changes them in the middle of a page.
macro_rules! test_in_tiers {
    ($($check:ident),+ $(,)?) => {$(
        $crate::support::test_in_modes!($check {
            stitched: Mode::Baseline,
            optimized: Mode::EagerOptimized,
            switching_mid_page: Mode::SwitchAfter(37),
        });
    )+};
}
pub(crate) use test_in_tiers;

/// A cluster that knows nothing of the provider, whose behaviour is right by definition.
pub fn baseline() -> Builder {
    Cluster::builder(installation()).settings(JIT_OFF)
}

/// Connects to the database `postgres`, and makes sure that it has the extension.
pub fn connect(cluster: &Cluster) -> Result<Client> {
    let mut client = cluster.connect()?;
    let create = "CREATE EXTENSION IF NOT EXISTS jit_provider";
    sql::with_jit(&mut client, false, |client| Ok(client.batch_execute(create)?))?;
    Ok(client)
}

/// A query on the table of [`start_with_table`].
pub const QUERY: &str = "SELECT sum(a * 2) FROM t WHERE b > 2";

/// Starts a cluster with the extension and a small table `t`.
pub fn start_with_table(builder: Builder) -> Result<(Cluster, Client)> {
    let cluster = builder.start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(TABLE)?;
    Ok((cluster, client))
}

pub const TABLE: &str =
    "CREATE TABLE t AS SELECT g AS a, g % 7 AS b FROM generate_series(1, 20000) g; ANALYZE t";

/// Runs `action`, and fails unless some expression began to run compiled code meanwhile.
/// Without this check, a test passes just as well when PostgreSQL never calls the provider.
pub fn compiled<T>(
    client: &mut Client,
    action: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<T> {
    let (changes, result) = counting(client, "tier_changes", action)?;
    ensure!(changes > 0, "no compiled code ran");
    Ok(result)
}

/// Runs `action`, and also gives how much a counter of `jit_provider.stats` grew meanwhile.
pub fn counting<T>(
    client: &mut Client,
    counter: &str,
    action: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<(i64, T)> {
    let before = stat(client, counter)?;
    let result = action(client)?;
    Ok((stat(client, counter)? - before, result))
}

/// Runs `action`, and fails unless compiled loops meanwhile sent some rows along `path`, which is
/// one of those in `src/stats.rs`.
pub fn taking_rows<T>(
    client: &mut Client,
    path: &str,
    action: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<T> {
    let (rows, result) = counting_rows(client, path, action)?;
    ensure!(rows > 0, "no row took the path {path}");
    Ok(result)
}

/// Runs `action`, and also gives how many rows have taken `path` meanwhile.
pub fn counting_rows<T>(
    client: &mut Client,
    path: &str,
    action: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<(i64, T)> {
    let before = rows_by_path(client, path)?;
    let result = action(client)?;
    Ok((rows_by_path(client, path)? - before, result))
}

pub fn rows_by_path(client: &mut Client, path: &str) -> Result<i64> {
    let query = format!(
        "CREATE OR REPLACE FUNCTION pg_temp.rows_by_path(OUT path text, OUT rows int8)
             RETURNS SETOF record LANGUAGE c AS 'jit_provider', 'rows_by_path_wrapper';
         SELECT rows FROM pg_temp.rows_by_path() WHERE path = {}",
        sql::literal(path)
    );
    sql::with_jit(client, false, |client| Ok(sql::value(client, &query)?.parse()?))
}

/// The Programs of a query, as text.
pub fn programs(client: &mut Client, query: &str) -> Result<String> {
    let explained = format!("jit_provider.explain({})", sql::literal(query));
    sql::value(client, &format!("SELECT string_agg(program, '') FROM {explained}"))
}

/// conda-forge builds 16 without.
pub fn has_icu() -> bool {
    let Installation { configure, release, .. } = installation();
    configure.contains("--with-icu")
        || (release.major >= 16 && !configure.contains("--without-icu"))
}

/// The backend's process.
pub fn pid(client: &mut Client) -> Result<String> {
    sql::with_jit(client, false, |client| sql::value(client, "SELECT pg_backend_pid()"))
}

/// One of the sizes that the kernel reports of the backend.
pub fn memory_kb(client: &mut Client, name: &str) -> Result<i64> {
    let status = files::read(format!("/proc/{}/status", pid(client)?))?;
    let size = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
    Ok(size.with_context(|| format!("the kernel does not report {name}"))?[1..].trim().parse()?)
}

/// Waits for something that happens in the background.
pub fn eventually(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Why code has stayed in a lower tier, without the reasons for which plan nodes have no pipeline.
pub fn fallbacks(client: &mut Client) -> Result<Vec<String>> {
    let mut reasons = sql::fallbacks(client)?;
    reasons.retain(|reason| !reason.starts_with("pipeline_"));
    Ok(reasons)
}

/// Fails if an expression was left to the interpreter for any reason but its size, its simplicity
/// or the depth of a recursion.
pub fn check_no_fallbacks(client: &mut Client) -> Result<()> {
    let mut reasons = fallbacks(client)?;
    reasons.retain(|reason| !["too_large", "no_gain", "deep_stack"].contains(&&**reason));
    ensure!(reasons.is_empty(), "expressions fell back to the interpreter: {reasons:?}");
    Ok(())
}

/// The oracle: runs `query` with JIT off and then on, and fails unless compiled code gave the
/// same rows or the same error, which it returns.
pub fn same_as_interpreter(client: &mut Client, query: &str) -> Result<Outcome> {
    let run = |client: &mut Client, jit| {
        // A cached plan remembers whether JIT was on.
        client.batch_execute("DISCARD PLANS")?;
        sql::with_jit(client, jit, |c| sql::outcome(c, query))
    };
    let expected = run(client, false)?;
    let actual = compiled(client, |client| run(client, true)).context(query.to_owned())?;
    ensure!(
        actual == expected,
        "{query}\n{}",
        diff(&format!("{expected:#?}\n"), &format!("{actual:#?}\n"))
    );
    Ok(actual)
}

/// How the output with JIT differs from that without.
pub fn diff(expected: &str, actual: &str) -> String {
    TextDiff::from_lines(expected, actual)
        .unified_diff()
        .header("jit = off", "jit = on")
        .to_string()
}
