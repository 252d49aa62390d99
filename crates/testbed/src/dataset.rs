//! Loaded data directories, made once and then copied for each server that needs one.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::POSTGRES;
use crate::collation::Collation;
use crate::settings::{JIT_OFF, Settings};
use crate::user_setup::UserSetup;
use crate::{Cluster, Installation, cases, progress, tpch, work_dir, workload};

const LOADING: Settings = &[
    ("autovacuum", "off"),
    ("maintenance_work_mem", "512MB"),
    // What is left of the WAL is copied with the data, so keep it small.
    ("wal_level", "minimal"),
    ("max_wal_senders", "0"),
    ("max_wal_size", "128MB"),
];

/// A set of tables.
#[derive(Clone, Debug)]
pub enum Dataset {
    /// The eight tables of TPC-H.
    Tpch,
    /// The tables of the suites scans, text, strings, short and cached.
    Scans,
    /// Both of those, for the suites joins, groups, sorts and lookups.
    TpchAndScans,
    /// A multi-tenant shop.
    App,
    /// pgbench's tables, with a million accounts.
    Pgbench,
    /// The one small table of the pool suite.
    Pool,
    /// A database for each slow- case, named after it and just as its setup leaves it.
    SlowCases,
    /// Whatever a script of the user's creates.
    User(UserSetup),
}

/// How a [`Dataset`] is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    /// Multiplies the number of rows.
    pub scale: f64,
    /// Whether the tables are vacuumed and frozen, or only analysed.
    pub vacuum: bool,
    /// Replaces the dataset's own collation.
    pub collation: Option<Collation>,
}

impl Default for Variant {
    fn default() -> Self {
        Self { scale: 1.0, vacuum: true, collation: None }
    }
}

/// One step of a load. Together they are its cache key, so an edited script is loaded anew.
#[derive(Hash)]
enum Step {
    Script(String),
    Case(cases::Case),
    User(UserSetup),
    GenerateTpch,
    GeneratePgbench,
}

impl Dataset {
    /// A stopped data directory with these tables, for [`crate::cluster::Builder::copy_of`].
    pub fn data_dir(&self, server: &Installation, variant: Variant) -> Result<PathBuf> {
        let own = if matches!(self, Self::App) { Collation::Libc } else { Collation::C };
        let collation = variant.collation.unwrap_or(own);
        collation.check_available(server)?;

        let steps = self.steps(variant)?;
        let inputs = (&server.version, &steps, variant.scale.to_bits(), collation);
        work_dir::cached(self.name(), inputs, |data_dir| {
            progress(format_args!("Loading the {} data for {server}, to be kept", self.name()));
            let builder = Cluster::builder(server).settings(JIT_OFF).settings(LOADING);
            let mut cluster = collation.apply_to(builder).start()?;
            for step in &steps {
                step.run(&cluster, variant.scale)?;
            }
            cluster.stop()?;
            Ok(fs::rename(cluster.data_dir(), data_dir)?)
        })
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Tpch => "tpch",
            Self::Scans => "scans",
            Self::TpchAndScans => "tpch-and-scans",
            Self::App => "app",
            Self::Pgbench => "pgbench",
            Self::Pool => "pool",
            Self::SlowCases => "slow-cases",
            Self::User(_) => "workload",
        }
    }

    fn steps(&self, variant: Variant) -> Result<Vec<Step>> {
        let mut steps = self.loading_steps()?;
        let finish = match self {
            Self::SlowCases => return Ok(steps),
            _ if !variant.vacuum => "ANALYZE",
            // An application's tables are seldom frozen.
            Self::App => "VACUUM ANALYZE",
            _ => "VACUUM FREEZE ANALYZE",
        };
        steps.push(Step::Script(finish.into()));
        Ok(steps)
    }

    fn loading_steps(&self) -> Result<Vec<Step>> {
        let script = |path| workload::script(path).map(Step::Script);
        Ok(match self {
            Self::Tpch => {
                vec![script("tpch/schema.sql")?, Step::GenerateTpch, script("tpch/keys.sql")?]
            }
            Self::Scans => vec![script("scans/setup.sql")?, script("short/setup.sql")?],
            Self::TpchAndScans => Self::Tpch
                .loading_steps()?
                .into_iter()
                .chain(Self::Scans.loading_steps()?)
                .collect(),
            Self::App => vec![script("app/setup.sql")?],
            Self::Pgbench => vec![Step::GeneratePgbench],
            Self::Pool => vec![script("pool/setup.sql")?],
            Self::SlowCases => cases::named("slow-")?.into_iter().map(Step::Case).collect(),
            Self::User(setup) => vec![Step::User(setup.clone())],
        })
    }
}

impl Step {
    fn run(&self, cluster: &Cluster, scale: f64) -> Result<()> {
        let psql = |database, script| {
            let script = format!("\\set ON_ERROR_STOP on\n\\set scale {scale}\n{script}");
            cluster.psql(database, &script).map(drop)
        };
        match self {
            Self::Script(script) => psql(POSTGRES, script),
            Self::Case(case) => {
                cluster.create_database(&case.name)?;
                psql(&case.name, &case.setup)
            }
            Self::User(setup) => setup.run(cluster, scale),
            Self::GenerateTpch => tpch::generate(&mut cluster.connect()?, scale),
            Self::GeneratePgbench => {
                let scale = format!("--scale={}", (10.0 * scale).ceil());
                // Generating on the server, unlike the default, does not freeze the rows.
                cluster.pgbench(&["--initialize", "--init-steps=dtGp", &scale]).map(drop)
            }
        }
    }
}
