//! Compilations by LLVM, which never runs in a backend.
//!
//! ```text
//! backends ──orders──▶ service ──▶ dispatcher ──tasks──▶ LLVM's process, for what is awaited
//!     ▲                                │      └──tasks──▶ LLVM's process, for the background
//!     └──────────── cache ◀──objects───┘
//! ```
//!
//! If the library is not preloaded there is no service, and each backend has a dispatcher of its own.

mod channel;
mod dispatcher;
mod order;
mod process;
pub mod service;

use std::cell::{OnceCell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jit_cache::{Key, Origin};
use jit_llvm::{Function, Options, Request};

use self::channel::Channel;
use self::dispatcher::Dispatcher;
use self::order::{Order, Receipt, Task};
pub use self::order::{Outcome, Product, Urgency};
pub use self::process::IDLE_TIME;
use super::keyed::Keyed;
use crate::pg::server;
use crate::stats::Fallback;
use crate::store;

/// An order that this backend has placed.
pub struct Job {
    pub id: u64,
    outcome: OnceCell<Outcome>,
}

/// This backend's way to a compiler.
#[derive(Default)]
struct Link {
    /// The jobs that are not over.
    open: Vec<Weak<Job>>,
    /// To the service, while there are any.
    channel: Option<Channel>,
    own: Dispatcher,
}

thread_local! {
    // Never dropped: at exit, `disconnect` has done that.
    static LINK: &'static RefCell<Link> = Box::leak(Box::default());
}

fn with_link<T>(work: impl FnOnce(&mut Link) -> T) -> T {
    LINK.with(|link| work(&mut link.borrow_mut()))
}

impl Job {
    /// Orders one object of Programs with the same options, which also goes into the cache.
    pub fn compile(programs: &[&Keyed], urgency: Urgency) -> Rc<Self> {
        let keys = programs.iter().map(|keyed| keyed.key).collect();
        Self::start(keys, programs[0].options, urgency, |id| Task::Compile(request(programs, id)))
    }

    /// Orders a Program's code as text.
    pub fn list(keyed: &Keyed) -> Rc<Self> {
        let task = |id| Task::Compile(Request { listing: true, ..request(&[keyed], id) });
        Self::start(Vec::new(), keyed.options, Urgency::Awaited, task)
    }

    /// Asks whether the server's own functions can be inlined.
    pub fn check_bitcode() -> Rc<Self> {
        Self::start(Vec::new(), Options::default(), Urgency::Awaited, |_| Task::CheckBitcode)
    }

    fn start(
        keys: Vec<Key>,
        options: Options,
        urgency: Urgency,
        task: impl FnOnce(u64) -> Task,
    ) -> Rc<Self> {
        // Not from the key: a Program that was evicted and compiled anew may still be linked.
        // Backends inherit the hasher's keys from the postmaster, and may get an earlier one's PID.
        let id = RandomState::new().hash_one((std::process::id(), Instant::now()));
        let (role, database) = server::identity();
        let origin =
            Origin { role, database, optimized: options.optimize, inlined: options.inline };
        let job = Rc::new(Self { id, outcome: OnceCell::new() });
        with_link(|link| link.place(&job, Order { id, urgency, keys, origin, task: task(id) }));
        job
    }

    /// The product or the reason that there is none, once the job is over.
    pub fn outcome(&self) -> Option<&Outcome> {
        if self.outcome.get().is_none() {
            collect();
        }
        self.outcome.get()
    }
}

fn request(programs: &[&Keyed], id: u64) -> Request {
    static DUMPS: AtomicU32 = AtomicU32::new(0);
    let function = |keyed: &&Keyed| Function {
        name: keyed.symbol(Some(id)),
        program: Arc::clone(&keyed.program),
    };
    let dump = server::dumps_bitcode()
        .then(|| format!("{}.{}", std::process::id(), DUMPS.fetch_add(1, Relaxed)));
    Request {
        functions: programs.iter().map(function).collect(),
        options: programs[0].options,
        dump,
        listing: false,
    }
}

impl Link {
    fn place(&mut self, job: &Rc<Job>, order: Order) {
        self.open.push(Rc::downgrade(job));
        match store::is_shared().then(|| self.send(&order)) {
            Some(Ok(())) => {}
            Some(Err(error)) if order.urgency != Urgency::Awaited => {
                self.deliver(unreachable(job.id, &error))
            }
            // Whoever waits for code gets it also while the service is down.
            _ => self.own.submit(order),
        }
        self.collect();
    }

    fn send(&mut self, order: &Order) -> std::io::Result<()> {
        match &mut self.channel {
            Some(channel) => channel.send(order),
            none => none.insert(service::connect()?).send(order),
        }
    }

    fn collect(&mut self) {
        while let Some(received) = self.channel.as_mut().and_then(|it| it.receive().transpose()) {
            match received {
                Ok(receipt) => self.deliver(receipt),
                Err(error) => {
                    self.channel = None;
                    let jobs = Vec::from_iter(self.open.iter().filter_map(Weak::upgrade));
                    jobs.iter().for_each(|job| self.deliver(unreachable(job.id, &error)));
                }
            }
        }
        self.own.advance().into_iter().for_each(|receipt| self.deliver(receipt));
        self.tidy();
    }

    fn deliver(&self, Receipt { id, outcome }: Receipt) {
        if let Some(job) = self.open.iter().filter_map(Weak::upgrade).find(|job| job.id == id) {
            job.outcome.get_or_init(|| outcome);
        }
    }

    fn tidy(&mut self) {
        self.open.retain(|job| job.upgrade().is_some_and(|job| job.outcome.get().is_none()));
        self.own.withdraw(|id| !self.open.iter().filter_map(Weak::upgrade).any(|job| job.id == id));
        if self.open.is_empty() {
            self.channel = None;
        }
    }
}

fn unreachable(id: u64, error: &std::io::Error) -> Receipt {
    Receipt {
        id,
        outcome: Err((Fallback::NoCompiler, format!("the compiler cannot be reached: {error}"))),
    }
}

/// Takes in the receipts that have come. A backend's own dispatcher moves on only here.
pub fn collect() {
    with_link(Link::collect);
}

/// Tells the compiler of the jobs that have been dropped.
pub fn forget_dropped_jobs() {
    with_link(Link::tidy);
}

/// Sleeps until a job may have ended, but no longer than a cancel should have to wait.
pub fn wait() {
    let mut interests = with_link(|link| {
        Vec::from_iter(link.own.interests().chain(link.channel.iter().map(Channel::interest)))
    });
    channel::wait(&mut interests, Some(Duration::from_millis(5)), false);
}

/// Ends this backend's own processes, if it has any.
pub fn disconnect() {
    drop(with_link(std::mem::take));
}
