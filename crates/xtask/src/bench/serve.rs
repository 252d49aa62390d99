//! `make serve`: our benchmark server, left running to be profiled.

use std::path::Path;
use std::{fs, thread};

use anyhow::Result;
use xtask::cluster::{PORT, POSTGRES};
use xtask::dataset::Dataset;
use xtask::{progress, tpch, work_dir};

use super::contender::{Contender, Provider, ServerOptions};
use crate::tasks;

#[derive(clap::Args)]
pub struct Options {
    /// The tables to serve
    #[arg(long, env = "DATA", default_value = "tpch")]
    data: Dataset,

    #[command(flatten)]
    server: ServerOptions,
}

pub fn run(pg_config: Option<&Path>, options: &Options) -> Result<()> {
    let stage = tasks::servers::build_and_stage(pg_config)?;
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
