//! Running programs, and doing so as the user that servers run as.

use std::env;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;

/// The user and group `nobody`, who runs the servers when we are root, which PostgreSQL refuses.
/// Unlike `postgres`, it has no access to the machine's real clusters.
const NOBODY: &str = "65534";

/// Runs `program` as the server user, untouched by any `PGHOST`, `PGOPTIONS` and the like.
///
/// The program receives SIGQUIT when the thread that spawned it ends, so that it cannot outlive
/// us, however we die.
pub fn as_server_user(program: &Path) -> Command {
    let nobody = ["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"];
    setpriv(if Uid::effective().is_root() { &nobody } else { &[] }, program)
}

/// Like [`as_server_user`], but with our own access to files.
pub fn as_own_user(program: &Path) -> Command {
    setpriv(&[], program)
}

fn setpriv(options: &[&str], program: &Path) -> Command {
    let mut command = Command::new("setpriv");
    command.args(options).args(["--pdeathsig", "QUIT", "--"]).arg(program);
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
    // pgrx would put a backtrace into the detail of each error.
    command.env_remove("RUST_BACKTRACE");
    // Our own directory may be closed to the server user.
    command.env("LC_ALL", "C").current_dir("/");
    command
}

/// Lets the server user write to `directory` and everything in it.
pub fn give_to_server_user(directory: &Path) -> Result<()> {
    if !Uid::effective().is_root() {
        return Ok(());
    }
    let owner = format!("{NOBODY}:{NOBODY}");
    Command::new("chown").args(["--recursive", &owner, "--"]).arg(directory).run()
}

/// Ways to run a command whose output matters only to us.
pub trait CommandExt {
    /// Feeds it `input`, and returns how it ended and both output streams, interleaved.
    fn transcript(&mut self, input: &str) -> Result<(ExitStatus, String)>;

    /// Like [`Self::transcript`], but an unsuccessful exit is an error that shows the output.
    fn read(&mut self, input: &str) -> Result<String>;

    /// Runs it silently, unless it fails.
    fn run(&mut self) -> Result<()> {
        self.read("").map(drop)
    }
}

impl CommandExt for Command {
    fn transcript(&mut self, input: &str) -> Result<(ExitStatus, String)> {
        // Files rather than pipes, which would need a thread each not to fill up.
        let (mut stdin, mut output) = (tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        self.stdin(stdin).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let status = self.status().with_context(|| format!("could not run {self:?}"))?;
        Ok((status, read_from_start(&mut output)?))
    }

    fn read(&mut self, input: &str) -> Result<String> {
        let (status, output) = self.transcript(input)?;
        ensure!(status.success(), "{self:?} failed ({status}):\n{output}");
        Ok(output)
    }
}

fn read_from_start(file: &mut (impl Read + Seek)) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
