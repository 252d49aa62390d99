//! `make serve`: our benchmark server, left running to be profiled.

use std::{fs, thread};

use anyhow::Result;
use testbed::cluster::{PORT, POSTGRES};
use testbed::dataset::Dataset;
use testbed::{Stage, progress, tpch, work_dir};

use crate::contender::{Contender, Provider, ServerOptions};

/// The variables of `make serve`.
#[derive(clap::Args)]
pub struct Options {
    /// The tables to serve
    #[arg(long, env = "DATA", default_value = "tpch")]
    data: Dataset,

    #[command(flatten)]
    server: ServerOptions,
}

/// Serves from the installation that `stage` makes, until the process is interrupted.
pub fn run(stage: impl FnOnce() -> Result<Stage>, options: &Options) -> Result<()> {
    let stage = stage()?;
    let ours = Contender::start(&stage, Provider::Ours, Some(options.data), &options.server)?;
    ours.connect_and_prewarm()?;

    let (psql, host) = (stage.program("psql"), ours.cluster.socket_dir());
    println!("{psql:?} -h {host:?} -p {PORT} -U {POSTGRES}");

    // The TPC-H queries are in no file that psql could read.
    let scripts = work_dir::scratch("queries")?;
    if options.data == Dataset::Tpch {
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
