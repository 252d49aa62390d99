//! The process that runs LLVM. It is forked, and so has this very build of the library.
//!
//! The postmaster restarts the cluster when a child of its own crashes, but never hears of this
//! one. It has neither the server's shared memory nor any of its files.
#![allow(unsafe_code)]

use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::time::Duration;

use jit_llvm::Compiler;
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::channel::{self, Channel};
use super::order::{Outcome, Product, Task};
use crate::pg::{embedded, server};
use crate::stats::Fallback;

/// What it may take beyond the memory that it inherits. The largest Program needs a tenth.
const MOST_MEMORY: u64 = 1 << 30;
/// The CPU time for one task. The largest Program takes about a second.
const MOST_SECONDS: i64 = 20;
/// It exits when it has had nothing to do for so long.
pub const IDLE_TIME: Duration = Duration::from_secs(20);
/// On a machine whose cores are all busy, background work gets a tenth of a query's share.
const BACKGROUND_NICENESS: i32 = 10;

/// Dropping it ends the process.
pub struct Process {
    /// `None` once it has been reaped.
    pid: Option<Pid>,
    pub channel: Channel,
}

impl Process {
    pub fn start(gives_way: bool) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (channel, parent) = (Channel::new(ours)?, process::getpid());
        // SAFETY: each set is written before it is read. The server's signal handlers must not run
        // in the child, which never returns into the server's code.
        let pid = unsafe {
            let (mut all, mut usual) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut usual);
            let pid = libc::fork();
            if pid == 0 {
                let work = || isolate(parent, &theirs, gives_way).and_then(|()| serve(theirs));
                libc::_exit(i32::from(!matches!(catch_unwind(AssertUnwindSafe(work)), Ok(Ok(())))));
            }
            let pid = if pid < 0 { Err(io::Error::last_os_error()) } else { Ok(pid) };
            libc::pthread_sigmask(libc::SIG_SETMASK, &usual, std::ptr::null_mut());
            pid?
        };
        Ok(Self { pid: Pid::from_raw(pid), channel })
    }

    /// Ends it unless it has ended, and says how it did.
    pub fn end(&mut self) -> Option<ExitStatus> {
        let pid = self.pid.take()?;
        process::kill_process(pid, Signal::KILL).ok()?;
        let (_, status) =
            rustix::io::retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()))
                .ok()??;
        Some(ExitStatus::from_raw(status.as_raw()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Cuts the new process loose from the server, and bounds what it can take.
fn isolate(parent: Pid, kept: &UnixStream, gives_way: bool) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(parent) {
        return Err(io::ErrorKind::NotConnected.into());
    }
    // The server sends a cancel to a backend's whole process group.
    process::setsid()?;
    server::become_outsider(c"jit_provider LLVM");
    let number = |entry: io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    let open: Vec<i32> = fs::read_dir("/proc/self/fd")?.filter_map(number).collect();
    // SAFETY: nothing that owns one of these files runs again in this process, nor does a handler.
    unsafe {
        for fd in open.into_iter().filter(|&fd| fd > libc::STDERR_FILENO && fd != kept.as_raw_fd())
        {
            libc::close(fd);
        }
        for signal in 1..libc::SIGRTMIN() {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }

    let pages = fs::read_to_string("/proc/self/statm")?
        .split(' ')
        .next()
        .and_then(|it| it.parse::<u64>().ok());
    let size = pages.map(|pages| pages * rustix::param::page_size() as u64 + MOST_MEMORY);
    // These fail where the system has a lower limit already, or lacks the feature.
    for (resource, limit) in [(Resource::As, size), (Resource::Core, Some(0))] {
        let _ = process::setrlimit(resource, Rlimit { current: limit, maximum: limit });
    }
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    if gives_way {
        let _ = process::nice(BACKGROUND_NICENESS);
        // Linux may schedule each session as a group, and then weighs only the groups' niceness.
        let _ = fs::write("/proc/self/autogroup", BACKGROUND_NICENESS.to_string());
    }
    Ok(())
}

fn serve(stream: UnixStream) -> io::Result<()> {
    let mut channel = Channel::new(stream)?;
    let bitcode = server::library_directory().join("bitcode");
    let compiler = Compiler::new(embedded::ABI.clone(), Some(embedded::BITCODE), bitcode);
    loop {
        while let Some(task) = channel.receive()? {
            limit_cpu_time();
            channel.send(&perform(&compiler, task))?;
        }
        if !channel::wait(&mut [channel.interest()], Some(IDLE_TIME), false) {
            // The socket closes only with the process, so that `end` cannot change its status.
            std::mem::forget(channel);
            return Ok(());
        }
    }
}

/// Has SIGPROF end the process if the next task takes too long.
fn limit_cpu_time() {
    let [it_interval, it_value] =
        [0, MOST_SECONDS].map(|tv_sec| libc::timeval { tv_sec, tv_usec: 0 });
    // SAFETY: it only reads the timer.
    unsafe {
        libc::setitimer(
            libc::ITIMER_PROF,
            &libc::itimerval { it_interval, it_value },
            std::ptr::null_mut(),
        )
    };
}

fn perform(compiler: &Compiler, task: Task) -> Outcome {
    match task {
        Task::CheckBitcode => Ok(Product::BitcodeProblem(compiler.check_bitcode().err())),
        Task::Compile(request) => match compiler.compile(&request) {
            Ok(object) => Ok(Product::Object(object)),
            Err(error) => Err((Fallback::CompileError, error.to_string())),
        },
    }
}
