//! The servers that a benchmark compares.

use std::fmt;
use std::fs::File;

use anyhow::{Context, Result, ensure};
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use nix::unistd::syncfs;
use postgres::Client;
use testbed::dataset::{Dataset, Variant};
use testbed::settings::{BASELINE, EAGER, JIT_OFF, RECOMMENDED, Settings};
use testbed::{Cluster, Installation, progress, sql};

const COMMON: Settings = &[("shared_buffers", "3GB"), ("work_mem", "256MB"), ("autovacuum", "off")];

const PREWARM: &str = "CREATE EXTENSION IF NOT EXISTS pg_prewarm;
    SELECT pg_prewarm(oid) FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')";

#[derive(clap::Args)]
pub struct ServerOptions {
    /// Parallel workers per gather [default: 0, but the server's own for the slow- cases]
    #[arg(long, env = "WORKERS")]
    pub workers: Option<u32>,

    /// Further settings for our server, each as name=value
    #[arg(long, env = "SET", value_delimiter = ' ', value_parser = parse_setting)]
    set: Vec<(String, String)>,

    /// Multiplies the number of rows, except in the suites short and slow
    #[arg(long, env = "SCALE", default_value = "1", value_parser = parse_scale)]
    pub scale: f64,

    /// `off` leaves the tables never vacuumed
    #[arg(long, env = "VACUUM", default_value = "on")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    vacuum: bool,
}

fn parse_setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected name=value")?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    ensure!(is_name && !name.is_empty(), "that is not the name of a setting");
    Ok((name.into(), value.into()))
}

fn parse_scale(text: &str) -> Result<f64> {
    let scale: f64 = text.parse()?;
    ensure!(scale.is_finite() && scale > 0.0, "expected a positive number");
    Ok(scale)
}

impl fmt::Display for ServerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scale {}, {} parallel workers", self.scale, self.workers.unwrap_or(0))?;
        if !self.vacuum {
            write!(f, ", never vacuumed")?;
        }
        self.set.iter().try_for_each(|(name, value)| write!(f, ", {name} = {value}"))
    }
}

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
        dataset: Option<Dataset>,
        options: &ServerOptions,
    ) -> Result<Self> {
        let mut builder = Cluster::builder(server).settings(COMMON).settings(&provider.settings());
        if let Some(dataset) = dataset {
            let variant = Variant { scale: options.scale, vacuum: options.vacuum };
            builder = builder.copy_of(&dataset.data_dir(server, variant)?);
        }
        // One of the slow- cases is about parallel workers.
        let default_workers = (dataset != Some(Dataset::SlowCases)).then_some(0);
        if let Some(workers) = options.workers.or(default_workers) {
            builder = builder.set("max_parallel_workers_per_gather", &workers.to_string());
        }
        if provider.is_ours() {
            builder = options.set.iter().fold(builder, |b, (name, value)| b.set(name, value));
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
