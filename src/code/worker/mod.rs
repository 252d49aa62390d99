//! Compilations by LLVM, which run on threads of their own. Those take Programs, give bytes, and
//! never touch PostgreSQL.

mod queue;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use jit_cache::{Key, Origin};
use jit_llvm::{Compiler, Error, Function, Object, Request};

use self::queue::Queue;
use super::keyed::Keyed;
use crate::pg::{embedded, server};
use crate::stats::{Counter, Fallback};
use crate::{settings, store};

/// Hot Programs beyond this many wait for their next checkpoint.
const LONGEST_BACKGROUND_QUEUE: usize = 32;

/// The backend's own thread is the first to use it, and so the one that reads the server's paths.
pub static COMPILER: LazyLock<Compiler> = LazyLock::new(|| {
    Compiler::new(
        embedded::ABI.clone(),
        Some(embedded::BITCODE),
        server::library_directory().join("bitcode"),
    )
});

static FOREGROUND: Queue = Queue::new();
static BACKGROUND: Queue = Queue::new();
static HAS_CLAIMED: AtomicBool = AtomicBool::new(false);

/// Whether a query waits for the code.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Urgency {
    Awaited,
    Background,
}

/// The making of one object.
pub struct Job {
    pub id: u64,
    keys: Vec<Key>,
    origin: Origin,
    urgency: Urgency,
    backend: Thread,
    outcome: OnceLock<Result<Object, (Fallback, String)>>,
}

impl Job {
    /// Queues a compilation of programs with the same options. Its object also goes into the cache.
    pub fn start(programs: &[&Keyed], urgency: Urgency, listing: bool) -> Arc<Self> {
        static DUMPS: AtomicU32 = AtomicU32::new(0);
        LazyLock::force(&COMPILER);
        // Not from the key: a Program that was evicted and compiled anew may still be linked.
        // Backends inherit the hasher's keys from the postmaster, and may get an earlier one's PID.
        let id = RandomState::new().hash_one((std::process::id(), Instant::now()));
        let options = programs[0].options;
        let (role, database) = server::identity();
        let job = Arc::new(Self {
            id,
            keys: programs.iter().map(|keyed| keyed.key).collect(),
            origin: Origin { role, database, optimized: options.optimize, inlined: options.inline },
            urgency,
            backend: thread::current(),
            outcome: OnceLock::new(),
        });
        let functions = programs.iter().map(|keyed| Function {
            name: keyed.symbol(Some(id)),
            program: Arc::clone(&keyed.program),
        });
        let dump = server::dumps_bitcode()
            .then(|| format!("{}.{}", std::process::id(), DUMPS.fetch_add(1, Relaxed)));
        let fault = settings::compiler_fault();
        let request = Request { functions: functions.collect(), options, dump, listing, fault };
        HAS_CLAIMED.fetch_or(urgency == Urgency::Background, Relaxed);
        let queue = if urgency == Urgency::Awaited { &FOREGROUND } else { &BACKGROUND };
        if jit_llvm::loss().is_none() {
            queue.push(Arc::clone(&job), request);
        }
        job
    }

    /// The object or the reason that there is none, once the job is over.
    pub fn outcome(&self) -> Option<&Result<Object, (Fallback, String)>> {
        // The thread that was to do it may be asleep for good, or wait for one that is.
        if let Some(error) = jit_llvm::loss() {
            self.outcome.get_or_init(|| Err(failure(error.clone())));
        }
        self.outcome.get()
    }

    fn run(self: Arc<Self>, request: &Request) {
        let job = Arc::clone(&self);
        jit_llvm::set_last_words(Some(Box::new(move |error| job.finish(Err(failure(error))))));
        let compiled = COMPILER.compile(request);
        jit_llvm::set_last_words(None);
        self.finish(compiled.map_err(failure));
    }

    fn finish(&self, outcome: Result<Object, (Fallback, String)>) {
        // Code that is made to be shown is not work done for any query.
        if !outcome.as_ref().is_ok_and(|object| object.listing.is_some()) {
            self.record(outcome.as_ref().map_err(|(reason, _)| *reason));
        }
        self.outcome.get_or_init(|| outcome);
        if self.urgency == Urgency::Awaited {
            self.backend.unpark();
        }
    }

    fn record(&self, outcome: Result<&Object, Fallback>) {
        store::with(store::PATIENCE * 10, |store| match outcome {
            Ok(object) => store.publish(
                &self.keys,
                self.id,
                &object.bytes,
                object.timings.total(),
                self.origin,
            ),
            // These say nothing about the Program, and the claim on it will run out.
            Err(Fallback::NoThread | Fallback::OutOfMemory) => {}
            Err(_) => self.keys.iter().for_each(|&key| store.fail(key)),
        });
        if let Ok(Object { timings, calls, .. }) = outcome {
            Counter::Compilations.add(self.keys.len() as u64);
            Counter::CompileMicroseconds.add(timings.total().as_micros() as u64);
            Counter::NativeCalls.add(calls.native);
            Counter::InlinedCalls.add(calls.inlined);
            Counter::PlainCalls.add(calls.plain);
        }
    }
}

fn failure(error: Error) -> (Fallback, String) {
    let reason = match error {
        Error::Refused(_) => Fallback::CompileError,
        Error::Aborted(_) => Fallback::CompilerAborted,
        Error::OutOfMemory => Fallback::OutOfMemory,
    };
    (reason, error.to_string())
}

/// Sleeps until an awaited job ends, but no longer than a cancel should have to wait.
pub fn wait() {
    thread::park_timeout(Duration::from_millis(5));
}

pub fn has_room_in_background() -> bool {
    jit_llvm::loss().is_none() && BACKGROUND.length() < LONGEST_BACKGROUND_QUEUE
}

/// Lets other backends compile what this one will not get to.
pub fn release_claims() {
    if HAS_CLAIMED.load(Relaxed) {
        store::with(store::PATIENCE, |store| store.release_claims(std::process::id()));
    }
}
