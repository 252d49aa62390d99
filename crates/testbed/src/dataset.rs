//! Loaded data directories, made once and then copied for each server that needs one.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::POSTGRES;
use crate::settings::{JIT_OFF, Settings};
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
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, clap::ValueEnum)]
pub enum Dataset {
    /// The eight tables of TPC-H.
    Tpch,
    /// The tables of the suites scans, text, strings, short and cached.
    Scans,
    /// pgbench's tables, with a million accounts.
    Pgbench,
    /// A database for each slow- case, named after it and just as its setup leaves it.
    SlowCases,
}

/// How a [`Dataset`] is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    /// Multiplies the number of rows.
    pub scale: f64,
    /// Whether the tables are vacuumed and frozen, or only analysed.
    pub vacuum: bool,
}

impl Default for Variant {
    fn default() -> Self {
        Self { scale: 1.0, vacuum: true }
    }
}

/// One step of a load. Together they are its cache key, so an edited script is loaded anew.
#[derive(Hash)]
enum Step {
    Script(String),
    Case(cases::Case),
    GenerateTpch,
    GeneratePgbench,
}

impl Dataset {
    /// A stopped data directory with these tables, for [`crate::cluster::Builder::copy_of`].
    pub fn data_dir(self, server: &Installation, variant: Variant) -> Result<PathBuf> {
        let steps = self.steps(variant)?;
        let inputs = (&server.version, &steps, variant.scale.to_bits());
        work_dir::cached(&format!("{self:?}").to_lowercase(), inputs, |data_dir| {
            progress(format_args!("Loading the {self:?} data for {server}, to be kept"));
            let mut cluster =
                Cluster::builder(server).settings(JIT_OFF).settings(LOADING).start()?;
            for step in &steps {
                step.run(&cluster, variant.scale)?;
            }
            cluster.stop()?;
            Ok(fs::rename(cluster.data_dir(), data_dir)?)
        })
    }

    fn steps(self, variant: Variant) -> Result<Vec<Step>> {
        let script = |path| workload::script(path).map(Step::Script);
        let mut steps = match self {
            Self::Tpch => {
                vec![script("tpch/schema.sql")?, Step::GenerateTpch, script("tpch/keys.sql")?]
            }
            Self::Scans => vec![script("scans/setup.sql")?, script("short/setup.sql")?],
            Self::Pgbench => vec![Step::GeneratePgbench],
            Self::SlowCases => {
                return Ok(cases::named("slow-")?.into_iter().map(Step::Case).collect());
            }
        };
        let finish = if variant.vacuum { "VACUUM FREEZE ANALYZE" } else { "ANALYZE" };
        steps.push(Step::Script(finish.into()));
        Ok(steps)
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
            Self::GenerateTpch => tpch::generate(&mut cluster.connect()?, scale),
            Self::GeneratePgbench => {
                let scale = format!("--scale={}", (10.0 * scale).ceil());
                // Generating on the server, unlike the default, does not freeze the rows.
                cluster.pgbench(&["--initialize", "--init-steps=dtGp", &scale]).map(drop)
            }
        }
    }
}
