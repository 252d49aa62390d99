//! How a run comes by LLVM's code for a Program: from the cache, or from a job.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use jit_cache::{Code, Key, Price, State, Store, Verdict};
use jit_llvm::Options;

use super::compiler::{self, Job, Product, Urgency};
use super::keyed::Keyed;
use super::linked::{self, Id};
use super::{Compiled, Decoded, Programs};
use crate::pg::{log, server};
use crate::stats::{Counter, Fallback};
use crate::store;

/// A batch is split into objects of about this size, so that a cancelled one soon ends.
const OBJECT_SIZE: usize = 8_000;

/// The next step towards compiled code.
pub enum Progress {
    Pending,
    Ready(Compiled),
    Failed(Fallback),
}

pub(super) enum Source {
    Unknown,
    /// It was not in the cache.
    Missing,
    Job(Rc<Job>),
    Linked(usize),
    Failed(Fallback),
}

/// An object that was found in the cache.
enum Found {
    Linked(linked::Pin),
    Stored(Vec<u8>),
}

impl Programs {
    /// Has the expression compiled along with whichever is first demanded.
    pub fn add_to_batch(&mut self, decoded: Decoded) {
        if !self.is_too_large_for_llvm(decoded) {
            self.batch.push(decoded);
        }
    }

    /// For an expression that is unlikely to be called.
    pub fn remove_from_batch(&mut self, decoded: Decoded) {
        if let Ok(index) = self.batch.binary_search_by_key(&decoded.0, |other| other.0) {
            self.batch.remove(index);
        }
    }

    /// For an expression that waits for its code.
    pub fn demand(&mut self, decoded: Decoded) -> Progress {
        let key = self.bindings[decoded.0].0;
        if matches!(self.programs[&key].code, Source::Unknown | Source::Missing) {
            self.batch.push(decoded);
            self.start_batch();
        }
        self.progress(decoded, true)
    }

    /// For an expression or a pipeline that goes on meanwhile, and has `earned` some more.
    pub fn earn(&mut self, decoded: Decoded, earned: Duration, price: Price) -> Progress {
        let key = self.bindings[decoded.0].0;
        compiler::collect();
        if let over @ (Progress::Ready(_) | Progress::Failed(_)) = self.progress(decoded, false) {
            return over;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let ask = |store: &mut Store<'_>| match store.earn(key, earned, price, now) {
            Verdict::Use(code) => Ok((code, take(store, key, code))),
            verdict => Err(verdict),
        };
        match store::with(Duration::ZERO, ask) {
            Some(Ok((code, found))) => self.hit(key, code, found),
            Some(Err(Verdict::GiveUp)) => {
                self.unit(key).code = Source::Failed(Fallback::CompileError)
            }
            Some(Err(Verdict::Compile)) => {
                self.miss(key);
                self.compile(&[key], Urgency::Background(price.own));
            }
            Some(Err(_)) => self.miss(key),
            None => {}
        }
        self.progress(decoded, false)
    }

    fn start_batch(&mut self) {
        // Code with an extension's functions in it links only where that library is loaded.
        let mut objects: HashMap<(Options, bool), (Vec<Key>, usize)> = HashMap::new();
        for decoded in std::mem::take(&mut self.batch) {
            let key = self.bindings[decoded.0].0;
            if !matches!(self.programs[&key].code, Source::Unknown | Source::Missing)
                || self.look_up(key)
            {
                continue;
            }
            let Keyed { program, options, .. } = &self.programs[&key].keyed;
            let apart = program.symbols().any(|symbol| symbol.library.is_some());
            let (keys, size) = objects.entry((*options, apart)).or_default();
            if !keys.contains(&key) {
                keys.push(key);
                *size += program.size();
            }
            if apart || *size >= OBJECT_SIZE {
                *size = 0;
                self.compile(&std::mem::take(keys), Urgency::Awaited);
            }
        }
        for (keys, _) in objects.values().filter(|(keys, _)| !keys.is_empty()) {
            self.compile(keys, Urgency::Awaited);
        }
    }

    /// True if the cache has the Program's code, or knows that there will be none.
    fn look_up(&mut self, key: Key) -> bool {
        let find = |store: &mut Store<'_>| match store.state(key) {
            State::Ready(code) => Ok((code, take(store, key, code))),
            state => Err(state),
        };
        // Whoever asks for dumps wants to see the compilation.
        match (!server::dumps_bitcode()).then(|| store::with(store::PATIENCE, find)).flatten() {
            Some(Ok((code, found))) => self.hit(key, code, found),
            Some(Err(State::Failed)) => {
                self.unit(key).code = Source::Failed(Fallback::CompileError)
            }
            _ => self.miss(key),
        }
        !matches!(self.programs[&key].code, Source::Missing)
    }

    fn hit(&mut self, key: Key, code: Code, found: Found) {
        Counter::Hits.add(1);
        self.link(key, code.id, || match found {
            Found::Linked(pin) => Ok(pin),
            Found::Stored(object) => linked::link(Id::Object(code.id), &object),
        });
    }

    fn miss(&mut self, key: Key) {
        let unit = self.unit(key);
        if matches!(unit.code, Source::Unknown) {
            unit.code = Source::Missing;
            Counter::Misses.add(1);
        }
    }

    fn compile(&mut self, keys: &[Key], urgency: Urgency) {
        let programs: Vec<_> = keys.iter().map(|key| &self.programs[key].keyed).collect();
        let job = Job::compile(&programs, urgency);
        keys.iter().for_each(|&key| self.unit(key).code = Source::Job(Rc::clone(&job)));
    }

    fn progress(&mut self, decoded: Decoded, waited: bool) -> Progress {
        let key = self.bindings[decoded.0].0;
        if let Source::Job(job) = &self.programs[&key].code {
            self.collect(key, &Rc::clone(job), waited);
        }
        match self.programs[&key].code {
            Source::Linked(address) => {
                let bindings = self.bindings[decoded.0].1.words.as_ptr();
                Progress::Ready(Compiled { address, bindings, is_stitched: false })
            }
            Source::Failed(reason) => Progress::Failed(reason),
            _ => Progress::Pending,
        }
    }

    /// Takes a Program's code from its job, if that is over.
    fn collect(&mut self, key: Key, job: &Job, waited: bool) {
        match job.outcome() {
            None | Some(Ok(Product::BitcodeProblem(_))) => {}
            Some(Ok(Product::Object(object))) => {
                if waited && linked::find(Id::Object(job.id)).is_none() {
                    self.spent += object.timings;
                }
                store::with(Duration::ZERO, |store| store.count_use(key, server::identity().0));
                self.link(key, job.id, || linked::link(Id::Object(job.id), &object.bytes));
            }
            Some(Err((reason, detail))) => self.fail(key, *reason, detail),
        }
    }

    fn link(
        &mut self,
        key: Key,
        id: u64,
        object: impl FnOnce() -> Result<linked::Pin, jit_llvm::Error>,
    ) {
        let started = Instant::now();
        let name = || self.programs[&key].keyed.symbol(Some(id));
        match object().and_then(|pin| Ok((pin.address(name)?, pin))) {
            Ok((address, pin)) => {
                self.pins.push(pin);
                self.unit(key).code = Source::Linked(address);
            }
            Err(error) => self.fail(key, Fallback::LinkError, &error.to_string()),
        }
        self.spent.emission += started.elapsed();
    }

    fn fail(&mut self, key: Key, reason: Fallback, detail: &str) {
        log::note(&format!("jit_provider leaves an expression to the interpreter: {detail}"));
        self.unit(key).code = Source::Failed(reason);
    }
}

/// Must follow the look-up under the same lock, before the ring can move on.
fn take(store: &mut Store<'_>, key: Key, code: Code) -> Found {
    let found = linked::find(Id::Object(code.id))
        .map_or_else(|| Found::Stored(store.object(code)), Found::Linked);
    store.count_use(key, server::identity().0);
    found
}
