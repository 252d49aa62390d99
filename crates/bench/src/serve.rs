//! `make serve`: our benchmark server, left running to be profiled.

use std::path::PathBuf;
use std::{fs, thread};

use anyhow::Result;
use testbed::cluster::{PORT, POSTGRES};
use testbed::dataset::Dataset;
use testbed::{Stage, progress, tpch, work_dir};

use crate::contender::{Contender, Provider};
use crate::data::Data;
use crate::server_options::ServerOptions;

/// The variables of `make serve`.
#[derive(clap::Args)]
pub struct Options {
    /// The suite whose tables and settings to serve, slow-cases, or a folder with a setup.sql [default: tpch]
    #[arg(long, env = "DATA")]
    data: Option<String>,

    /// A folder with a setup.sql, as for bench
    #[arg(long, env = "WORKLOAD", conflicts_with = "data")]
    workload: Option<PathBuf>,

    #[command(flatten)]
    server: ServerOptions,
}

/// Serves from the installation that `stage` makes, until the process is interrupted.
pub fn run(stage: impl FnOnce() -> Result<Stage>, options: &Options) -> Result<()> {
    let data = match &options.workload {
        Some(folder) => Data::in_folder(folder)?,
        None => Data::named_or_in_folder(options.data.as_deref().unwrap_or("tpch"))?,
    };
    let stage = stage()?;
    let ours = Contender::start(&stage, Provider::Ours, Some(&data), &options.server)?;
    ours.connect_and_prewarm()?;

    let (psql, host) = (stage.program("psql"), ours.cluster.socket_dir());
    println!("{psql:?} -h {host:?} -p {PORT} -U {POSTGRES}");

    // The TPC-H queries are in no file that psql could read.
    let scripts = work_dir::scratch("queries")?;
    if matches!(data.dataset, Dataset::Tpch | Dataset::TpchAndScans) {
        for query in tpch::queries(options.server.scale) {
            fs::write(scripts.path().join(query.name + ".sql"), query.sql + ";\n")?;
        }
        progress(format_args!("q01.sql to q22.sql are in {}", scripts.path().display()));
    }

    progress("Serving until Ctrl-C");
    loop {
        thread::park();
    }
}
