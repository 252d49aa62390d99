//! The servers that a benchmark compares.

use std::fmt;
use std::fs::File;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::unistd::syncfs;
use postgres::Client;
use testbed::settings::{BASELINE, EAGER, JIT_OFF, RECOMMENDED};
use testbed::{Cluster, Installation, progress, sql};

use crate::cpu;
use crate::data::Data;
use crate::server_options::ServerOptions;

const PREWARM: &str = "CREATE EXTENSION IF NOT EXISTS pg_prewarm;
    SELECT pg_prewarm(oid) FROM pg_class
    WHERE relkind IN ('r', 'i', 'm') AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'";

/// What runs a server's expressions.
#[derive(Clone, PartialEq)]
pub enum Provider {
    /// The interpreter: `jit = off`, and nothing preloaded.
    Off,
    /// This provider, as we recommend it.
    Ours,
    /// This provider, made to compile just what the built-in one does, and when.
    OursLikeBuiltIn,
    /// This provider, with stencils alone.
    OursBaseline,
    /// Another provider, at the default settings.
    Other(String),
}

impl Provider {
    fn is_ours(&self) -> bool {
        !matches!(self, Self::Off | Self::Other(_))
    }

    fn settings(&self) -> Vec<(&str, &str)> {
        match self {
            Self::Off => JIT_OFF.into(),
            Self::Ours => RECOMMENDED.into(),
            Self::OursLikeBuiltIn => [RECOMMENDED, EAGER, &[("jit_above_cost", "100000")]].concat(),
            Self::OursBaseline => [RECOMMENDED, BASELINE].concat(),
            Self::Other(name) => vec![("jit_provider", name)],
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "jit = off",
            Self::Ours | Self::OursLikeBuiltIn => "jit_provider",
            Self::OursBaseline => "stencils",
            Self::Other(name) => name,
        })
    }
}

/// A provider's server, with its own copy of the data.
pub struct Contender {
    pub provider: Provider,
    pub cluster: Cluster,
}

impl Contender {
    pub fn start(
        server: &Installation,
        provider: Provider,
        data: Option<&Data>,
        options: &ServerOptions,
    ) -> Result<Self> {
        let mut builder = Cluster::builder(server);
        if let Some(data) = data {
            builder = builder.copy_of(&data.dataset.data_dir(server, options.variant())?);
        }
        for (name, value) in options.common_settings(data.map_or(&[], |data| data.settings)) {
            builder = builder.set(name, &value);
        }
        builder = builder.settings(&provider.settings());
        if provider.is_ours() {
            builder = builder.settings(&options.our_settings());
        }

        progress(format_args!("Starting a server with {provider}"));
        let cluster = builder.start()?;
        // Or the kernel would still be writing the copy out while we measure.
        syncfs(File::open(cluster.data_dir())?)?;
        let mut client = cluster.connect()?;
        if provider.is_ours() {
            client.batch_execute("CREATE EXTENSION jit_provider")?;
        }
        // PostgreSQL goes on in silence without a provider that it cannot find.
        let works = "SELECT pg_jit_available() = current_setting('jit')::bool";
        ensure!(sql::value(&mut client, works)? == "t", "{provider} is not available");
        Ok(Self { provider, cluster })
    }

    /// A connection that has read the tables into shared buffers, and so has their pages mapped.
    pub fn connect_and_prewarm(&self) -> Result<Client> {
        let mut client = self.cluster.connect()?;
        sql::with_jit(&mut client, false, |client| Ok(client.batch_execute(PREWARM)?))?;
        Ok(client)
    }

    /// Waits for work in the background to end, and returns the whole cluster's CPU time so far.
    pub fn cpu_time_once_idle(&self) -> Result<Duration> {
        cpu::time_once_idle(self.cluster.postmaster_pid()?)
    }

    /// Makes the next run of any query a first run. Only our provider has anything to forget.
    pub fn forget_compiled_code(&self, client: &mut Client) -> Result<()> {
        if self.provider.is_ours() {
            sql::with_jit(client, false, |c| Ok(c.batch_execute("SELECT jit_provider.reset()")?))?;
        }
        Ok(())
    }
}

/// Each with a connection from [`Contender::connect_and_prewarm`].
pub fn prewarmed(contenders: &[Contender]) -> Result<Vec<(&Contender, Client)>> {
    contenders.iter().map(|each| Ok((each, each.connect_and_prewarm()?))).collect()
}
