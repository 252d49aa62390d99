//! The server process of a cluster.

use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cluster::POSTGRES;
use crate::{Installation, VALGRIND, process};

/// Generous, since the machine may be busy: it only keeps a hang from lasting for ever.
const PATIENCE: Duration = Duration::from_secs(120);

/// Variables for a server's processes, with their values.
pub type Environment = &'static [(&'static str, &'static str)];

/// A postmaster that ends on drop, or with this process.
#[derive(Debug)]
pub struct Postmaster {
    pid: Pid,
    parent: JoinHandle<io::Result<ExitStatus>>,
}

impl Postmaster {
    /// Starts a server, and waits until it `is_ready`.
    pub fn start(
        server: &Installation,
        environment: Environment,
        data_dir: &Path,
        log: &Path,
        is_ready: impl Fn() -> bool,
    ) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        let mut command = launcher(server);
        command.envs(environment.iter().copied());
        // For extensions that connect to their own server.
        command.env("PGHOST", data_dir).env("PGUSER", POSTGRES);
        // What LLVM writes for perf then goes with the cluster.
        command.env("JITDUMPDIR", data_dir);
        // Not even this may put a backtrace into what a client sees.
        command.env("RUST_BACKTRACE", "1");
        command.arg("-D").arg(data_dir).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);

        // The server dies with the thread that spawns it, and may have to outlive the caller's.
        let (sender, receiver) = mpsc::channel();
        let parent = thread::spawn(move || {
            let mut child = command.spawn()?;
            sender.send(child.id()).ok();
            child.wait()
        });
        let pid = receiver.recv().context("could not run setpriv")?;
        let postmaster = Self { pid: Pid::from_raw(pid.try_into()?), parent };

        wait_until(|| postmaster.has_exited() || is_ready()).context("the server is not ready")?;
        ensure!(!postmaster.has_exited(), "the server did not start");
        Ok(postmaster)
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// A fast shutdown, which leaves the data directory consistent.
    pub fn stop(&self) -> Result<()> {
        self.end_with(Signal::SIGINT)
    }

    /// An immediate shutdown, after which the server has to recover.
    pub fn quit(&self) -> Result<()> {
        self.end_with(Signal::SIGQUIT)
    }

    fn end_with(&self, signal: Signal) -> Result<()> {
        if !self.has_exited() {
            kill(self.pid, signal)?;
        }
        wait_until(|| self.has_exited()).context("the server did not stop")
    }

    fn has_exited(&self) -> bool {
        self.parent.is_finished()
    }
}

impl Drop for Postmaster {
    fn drop(&mut self) {
        if let Err(error) = self.quit() {
            eprintln!("process {}: {error:#}", self.pid);
        }
    }
}

fn launcher(server: &Installation) -> Command {
    let postgres = server.program("postgres");
    let Ok(suppressions) = env::var(VALGRIND) else { return process::as_server_user(&postgres) };
    let mut command = process::as_server_user(Path::new("valgrind"));
    command.args(["--quiet", "--leak-check=no", "--fair-sched=yes", "--error-markers=VALGRIND:"]);
    command.arg(format!("--suppressions={suppressions}")).arg(postgres);
    command
}

fn wait_until(condition: impl Fn() -> bool) -> Result<()> {
    let start = Instant::now();
    while !condition() {
        ensure!(start.elapsed() < PATIENCE, "gave up after {PATIENCE:?}");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
