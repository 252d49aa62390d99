//! Throw-away clusters.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use nix::unistd::Pid;
use postgres::{Client, Config, NoTls};
use tempfile::TempDir;

use crate::postmaster::{Environment, Postmaster};
use crate::process::{self, CommandExt};
use crate::settings::Settings;
use crate::{Installation, files, sql, work_dir};

/// The name of the superuser, and of the database that is there from the start.
pub const POSTGRES: &str = "postgres";

/// Only part of the socket's name: nothing listens on TCP.
pub const PORT: u16 = 5432;

/// These replace the file that initdb writes, which depends on the machine.
const DEFAULTS: Settings = &[
    ("listen_addresses", ""),
    ("fsync", "off"),
    ("timezone", "UTC"),
    ("lc_messages", "C"),
    ("default_text_search_config", "pg_catalog.english"),
];

/// What the log says when a process has died in a way that takes the others with it, or might have.
const SIGNS_OF_A_CRASH: [&str; 6] = [
    "was terminated by signal",
    "terminating any other active server",
    "issuing SIGKILL",
    "PANIC:",
    "TRAP:",
    "VALGRIND:",
];

/// How a [`Cluster`] is to be made.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    server: Installation,
    encoding: String,
    locale: String,
    icu_locale: Option<String>,
    data: Option<PathBuf>,
    configuration: String,
    environment: Environment,
}

impl Builder {
    /// Adds a line to `postgresql.conf`, where the last one for a name wins.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.configuration += &configuration_line(name, value);
        self
    }

    /// Adds several lines to `postgresql.conf`.
    pub fn settings(self, settings: Settings) -> Self {
        settings.iter().fold(self, |builder, (name, value)| builder.set(name, value))
    }

    /// Replaces the default of UTF8. The locale must suit it, as `C` always does.
    pub fn encoding(self, encoding: &str) -> Self {
        Self { encoding: encoding.into(), ..self }
    }

    /// Replaces the default of C.UTF-8.
    pub fn locale(self, locale: &str) -> Self {
        Self { locale: locale.into(), ..self }
    }

    /// Makes ICU the provider of the default collation, with this locale.
    pub fn icu_locale(self, locale: &str) -> Self {
        Self { icu_locale: Some(locale.into()), ..self }
    }

    /// Starts from a copy of this data directory rather than from an empty one.
    pub fn copy_of(self, data_dir: &Path) -> Self {
        Self { data: Some(data_dir.into()), ..self }
    }

    /// Has the C library overwrite what is freed, so that a use after that does not go unnoticed.
    pub fn poisoning_freed_memory(self) -> Self {
        Self { environment: &[("MALLOC_PERTURB_", "165")], ..self }
    }

    /// Creates the cluster, and waits until it accepts connections.
    pub fn start(self) -> Result<Cluster> {
        let original = self.data.clone().map_or_else(|| self.empty_data_dir(), Ok)?;
        let directory = work_dir::scratch("cluster")?;
        let (server, environment) = (self.server.clone(), self.environment);
        let mut cluster = Cluster { postmaster: None, server, environment, directory };

        let socket_dir = format!("\"{}\"", cluster.socket_dir().display());
        let Self { configuration, .. } =
            self.set("unix_socket_directories", &socket_dir).set("port", &PORT.to_string());
        files::copy_tree(&original, &cluster.data_dir())?;
        fs::write(cluster.data_dir().join("postgresql.conf"), configuration)?;
        // Whoever can reach the socket is a superuser.
        fs::set_permissions(cluster.data_dir(), Permissions::from_mode(0o700))?;
        process::give_to_server_user(&cluster.data_dir())?;

        cluster.launch()?;
        Ok(cluster)
    }

    fn empty_data_dir(&self) -> Result<PathBuf> {
        let Self { server, encoding, locale, icu_locale, .. } = self;
        let icu =
            icu_locale.iter().flat_map(|name| ["--locale-provider=icu", "--icu-locale", name]);
        work_dir::cached(
            "initdb",
            (&server.version, &server.configure, encoding, locale, icu_locale),
            |data_dir| {
                fs::create_dir(data_dir)?;
                process::give_to_server_user(data_dir)?;
                process::as_server_user(&server.program("initdb"))
                    .args(["--no-sync", "--auth=trust", "--username", POSTGRES])
                    .args(["--encoding", encoding, "--locale", locale])
                    .args(icu)
                    .arg(data_dir)
                    .run()
            },
        )
    }
}

fn configuration_line(name: &str, value: &str) -> String {
    let value = value.replace('\\', r"\\").replace('\'', "''").replace('\n', r"\n");
    format!("{name} = '{value}'\n")
}

/// A running server with data of its own, stopped and removed on drop.
#[derive(Debug)]
pub struct Cluster {
    // Declared first, so that it has ended before its directory goes.
    postmaster: Option<Postmaster>,
    server: Installation,
    environment: Environment,
    directory: TempDir,
}

impl Cluster {
    /// Begins to describe a cluster of `server`. If that is a stage, it must outlive the cluster.
    pub fn builder(server: &Installation) -> Builder {
        let builder = Builder {
            server: server.clone(),
            encoding: "UTF8".into(),
            locale: "C.UTF-8".into(),
            icu_locale: None,
            data: None,
            configuration: String::new(),
            environment: &[],
        };
        builder.settings(DEFAULTS)
    }

    /// The installation that it runs from.
    pub fn installation(&self) -> &Installation {
        &self.server
    }

    /// The process from which all of the server's others descend.
    pub fn postmaster_pid(&self) -> Result<Pid> {
        Ok(self.postmaster.as_ref().context("the server is not running")?.pid())
    }

    /// Its data directory.
    pub fn data_dir(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// Where its socket is, which clients take as the host.
    pub fn socket_dir(&self) -> PathBuf {
        self.data_dir()
    }

    fn log_file(&self) -> PathBuf {
        self.directory.path().join("server.log")
    }

    /// How the superuser connects to [`POSTGRES`], to be varied.
    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.host_path(self.socket_dir()).port(PORT).user(POSTGRES).dbname(POSTGRES);
        config
    }

    /// Connects as the superuser to [`POSTGRES`].
    pub fn connect(&self) -> Result<Client> {
        self.connect_to(POSTGRES)
    }

    /// Connects as the superuser to `database`.
    pub fn connect_to(&self, database: &str) -> Result<Client> {
        Ok(self.config().dbname(database).connect(NoTls)?)
    }

    /// Creates an empty database.
    pub fn create_database(&self, name: &str) -> Result<()> {
        Ok(self.connect()?.batch_execute(&format!("CREATE DATABASE {}", sql::identifier(name)))?)
    }

    /// A client such as `pgbench`, run as the server user and pointed at this cluster.
    pub fn client(&self, program: &Path) -> Command {
        let mut command = process::as_server_user(program);
        self.point_at(&mut command);
        command
    }

    /// Has a client connect to this cluster, as the superuser.
    pub(crate) fn point_at(&self, client: &mut Command) {
        client.env("PGHOST", self.socket_dir()).env("PGPORT", PORT.to_string());
        client.env("PGUSER", POSTGRES).env("PGCLIENTENCODING", "UTF8");
    }

    /// What psql prints for `script`, errors included. It goes on after one, unless the script
    /// sets `ON_ERROR_STOP`.
    pub fn psql(&self, database: &str, script: &str) -> Result<String> {
        self.client(&self.server.program("psql"))
            .env("PGDATABASE", database)
            .args(["--no-psqlrc", "--quiet"])
            .read(script)
    }

    /// What pgbench prints when run on [`POSTGRES`] with these options.
    pub fn pgbench(&self, options: &[&str]) -> Result<String> {
        self.client(&self.server.program("pgbench")).args(options).read("")
    }

    /// Everything that the server has logged, over all its starts.
    pub fn log(&self) -> Result<String> {
        files::read(self.log_file())
    }

    /// Fails if the log shows that a process crashed, and shows that part of it.
    pub fn check_no_crash(&self) -> Result<()> {
        let log = self.log()?;
        let is_sign = |line: &str| SIGNS_OF_A_CRASH.iter().any(|sign| line.contains(sign));
        let Some(position) = log.lines().position(is_sign) else { return Ok(()) };
        let excerpt = log.lines().skip(position.saturating_sub(10)).take(30).join("\n");
        bail!("the server crashed:\n{excerpt}")
    }

    /// Shuts down cleanly, and fails if any process has crashed, even on its way out.
    pub fn stop(&mut self) -> Result<()> {
        let postmaster = self.postmaster.take().context("the server is not running")?;
        postmaster.stop()?;
        self.check_no_crash()
    }

    /// Like [`Self::stop`], and then starts again.
    pub fn restart(&mut self) -> Result<()> {
        self.stop()?;
        self.launch()
    }

    /// Likewise, with an immediate shutdown.
    pub fn restart_abruptly(&mut self) -> Result<()> {
        self.postmaster.take().context("the server is not running")?.quit()?;
        self.check_no_crash()?;
        self.launch()
    }

    fn launch(&mut self) -> Result<()> {
        let is_ready = || self.connect().is_ok();
        let (data_dir, log) = (self.data_dir(), self.log_file());
        let started = Postmaster::start(&self.server, self.environment, &data_dir, &log, is_ready);
        self.postmaster = Some(started.with_context(|| self.log().unwrap_or_default())?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_leave_its_quotes() {
        assert_eq!(configuration_line("a", "it's\\\nb = 1"), "a = 'it''s\\\\\\nb = 1'\n");
    }
}
