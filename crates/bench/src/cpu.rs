//! The CPU time of a process and all its descendants, living or reaped.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// The unit of times in `/proc`, which Linux fixes at 100 a second.
const TICK: Duration = Duration::from_millis(10);

/// Processes count as idle if they use less than a hundredth of this while it passes.
const QUIET_PERIOD: Duration = Duration::from_millis(30);

const PATIENCE: Duration = Duration::from_secs(120);

/// What `stat` in `/proc` says of a process or a thread.
struct Stat {
    pid: Pid,
    parent: Pid,
    is_runnable: bool,
    /// The CPU time of the children that it has waited for, and of theirs.
    reaped: Duration,
}

impl Stat {
    fn read(directory: &Path) -> Option<Self> {
        let pid = Pid::from_raw(directory.file_name()?.to_str()?.parse().ok()?);
        let text = fs::read_to_string(directory.join("stat")).ok()?;
        // Fields are numbered as in proc(5). The second is a name in brackets, and may have spaces.
        let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let ticks = |number| field(number)?.parse::<u32>().ok();
        Some(Self {
            pid,
            parent: Pid::from_raw(field(4)?.parse().ok()?),
            is_runnable: field(3)? == "R",
            reaped: TICK * (ticks(16)? + ticks(17)?),
        })
    }

    /// Leaves out whatever ends while we look.
    fn all_in(directory: &str) -> Vec<Self> {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(&entry.path())).collect()
    }
}

/// Waits until `root` and its descendants are idle, and returns all the CPU time they have used.
///
/// Waiting charges a query with the compilation that outlives it.
pub fn time_once_idle(root: Pid) -> Result<Duration> {
    let start = Instant::now();
    let mut previous = None;
    loop {
        let family = family_of(root).context("the server has gone")?;
        let current = time_if_asleep(&family);
        // A process that was reaped during one reading is missed or counted twice, and then the
        // two disagree.
        if let (Some(previous), Some(current)) = (previous, current)
            && current.abs_diff(previous) < QUIET_PERIOD / 100
        {
            return Ok(current);
        }
        ensure!(start.elapsed() < PATIENCE, "the server is still busy after {PATIENCE:?}");
        previous = current;
        thread::sleep(QUIET_PERIOD);
    }
}

fn family_of(root: Pid) -> Option<Vec<Stat>> {
    let mut others = Stat::all_in("/proc");
    let mut family = vec![others.swap_remove(others.iter().position(|stat| stat.pid == root)?)];
    let mut visited = 0;
    while let Some(parent) = family.get(visited).map(|stat| stat.pid) {
        family.extend(others.extract_if(.., |stat| stat.parent == parent));
        visited += 1;
    }
    Some(family)
}

/// `None` if a thread wants to run: on a busy machine it may use no time and yet have work left.
fn time_if_asleep(family: &[Stat]) -> Option<Duration> {
    let mut total = Duration::ZERO;
    for Stat { pid, reaped, .. } in family {
        if Stat::all_in(&format!("/proc/{pid}/task")).iter().any(|thread| thread.is_runnable) {
            return None;
        }
        // This clock counts nanoseconds, and includes threads that have ended.
        total += *reaped + clock_getcpuclockid(*pid).ok()?.now().ok()?.into();
    }
    Some(total)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_that_a_child_has_reaped_counts() -> Result<()> {
        // The innermost shell is killed when it has used a second. The other two wait for input.
        let script = "((ulimit -t 1; while :; do :; done); echo; read line); true";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = shell.stderr(Stdio::null()).spawn()?;
        BufReader::new(shell.stdout.take().context("no pipe")?).read_line(&mut String::new())?;

        let time = time_once_idle(Pid::from_raw(shell.id().try_into()?))?;
        shell.wait()?;
        assert!((0.8..1.5).contains(&time.as_secs_f64()), "{time:?}");
        Ok(())
    }
}
