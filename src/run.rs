//! What one executor run has decoded, asked for and pinned. Its `JitContext` owns it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use jit_cache::{Code, Key, Store, Verdict};
use jit_llvm::{Options, Timings};
use jit_program::Program;
use pgrx::pg_sys::NodeTag;

use crate::cache::linked::Id;
use crate::cache::{self, linked};
use crate::decode::Bound;
use crate::pg::{embedded, server};
use crate::scan::Scans;
use crate::stats::{Counter, Fallback};
use crate::subject::Subject;
use crate::worker::{self, Job, Urgency};
use crate::{reserve, settings};

/// The largest [`Program::size`] that is optimised, which then takes about a second.
const LARGEST_OPTIMIZED: usize = 8_000;
/// The largest that is compiled at all, likewise.
const LARGEST: usize = 120_000;
/// A batch is split into objects of about this size, so that a cancelled one soon ends.
const OBJECT_SIZE: usize = 8_000;

/// More than stitching takes per unit of size.
const STITCHING_BYTES: usize = 1 << 10;

/// An index into a run's expressions.
#[derive(Clone, Copy, Debug)]
pub struct Decoded(usize);

/// A function, and the bindings to call it with. Both last as long as the run.
#[derive(Clone, Copy)]
pub struct Compiled {
    pub address: usize,
    pub bindings: *const usize,
    /// Whether it is made of stencils.
    pub is_baseline: bool,
}

/// The next step towards compiled code.
pub enum Progress {
    Pending,
    Ready(Compiled),
    Failed(Fallback),
}

#[derive(Default)]
pub struct Run {
    /// The code reads these for as long as the run lasts.
    expressions: Vec<(Key, Bound)>,
    /// Partitions mostly share their Programs.
    programs: HashMap<Key, Unit>,
    /// Eager mode's Programs that nothing has been done about yet.
    batch: Vec<Key>,
    pins: Vec<linked::Pin>,
    pub scans: Scans,
    /// Time spent that EXPLAIN has not been told of.
    pub spent: Timings,
}

struct Unit {
    subject: Subject,
    code: Source,
    /// The address of its stencils, once they have been asked for.
    baseline: Option<Result<usize, Fallback>>,
    /// The calls that this run alone has interpreted.
    calls: u64,
}

enum Source {
    Unknown,
    /// It was not in the cache.
    Missing,
    Job(Arc<Job>),
    Linked(usize),
    Failed(Fallback),
}

/// An object that was found in the cache.
enum Found {
    Linked(linked::Pin),
    Stored(Vec<u8>),
}

impl Run {
    /// Takes in what `decode` gives, and counts its time.
    pub fn add(
        &mut self,
        node: NodeTag,
        options: Options,
        decode: impl FnOnce() -> Result<(Program, Bound), Fallback>,
    ) -> Result<Decoded, Fallback> {
        assert!(!settings::wants_decoder_panic(), "as jit_provider.fault asks");
        let started = Instant::now();
        let decoded =
            decode().and_then(|(program, bindings)| self.insert(program, bindings, node, options));
        self.spent.generation += started.elapsed();
        decoded
    }

    fn insert(
        &mut self,
        program: Program,
        bindings: Bound,
        node: NodeTag,
        mut options: Options,
    ) -> Result<Decoded, Fallback> {
        let size = program.size();
        (size <= LARGEST).then_some(()).ok_or(Fallback::TooLarge)?;
        if size > LARGEST_OPTIMIZED {
            options = Options::default();
        }
        let subject = Subject::new(program, options, node).ok_or(Fallback::OutOfMemory)?;
        let key = subject.key;
        let unit = || Unit { subject, code: Source::Unknown, baseline: None, calls: 0 };
        self.programs.entry(key).or_insert_with(unit);
        self.expressions.push((key, bindings));
        Ok(Decoded(self.expressions.len() - 1))
    }

    pub fn subject(&self, expression: Decoded) -> &Subject {
        &self.programs[&self.expressions[expression.0].0].subject
    }

    /// The heat that this run has given the expression's Program.
    pub fn calls(&self, expression: Decoded) -> u64 {
        self.programs[&self.expressions[expression.0].0].calls
    }

    /// Has the expression compiled along with whichever is first demanded.
    pub fn add_to_batch(&mut self, expression: Decoded) {
        self.batch.push(self.expressions[expression.0].0);
    }

    /// For an expression that waits for its code.
    pub fn demand(&mut self, expression: Decoded) -> Progress {
        let key = self.expressions[expression.0].0;
        if matches!(self.programs[&key].code, Source::Unknown | Source::Missing) {
            self.batch.push(key);
            self.start_batch();
        }
        self.progress(expression, true)
    }

    /// For an expression that has been interpreted `calls` more times and goes on meanwhile.
    /// `is_hot` is given the Program's calls in all and in this run.
    pub fn heat(
        &mut self,
        expression: Decoded,
        calls: u64,
        is_hot: impl FnOnce(u64, u64) -> bool,
    ) -> Progress {
        let key = self.expressions[expression.0].0;
        let unit = self.unit(key);
        unit.calls += calls;
        if matches!(unit.code, Source::Unknown | Source::Missing) {
            let own = unit.calls;
            let claim = |heat: u64| {
                (is_hot(heat, own) && worker::has_room_in_background()).then(std::process::id)
            };
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            let ask = |store: &mut Store<'_>| {
                let verdict = store.heat(key, calls, now, claim);
                (
                    verdict,
                    if let Verdict::Use(code) = verdict {
                        Some(take(store, key, code))
                    } else {
                        None
                    },
                )
            };
            match cache::with(Duration::ZERO, ask) {
                Some((Verdict::Use(code), Some(found))) => self.hit(key, code, found),
                Some((Verdict::GiveUp, _)) => {
                    self.unit(key).code = Source::Failed(Fallback::CompileError)
                }
                Some((Verdict::Compile, _)) => {
                    self.miss(key);
                    self.compile(&[key], Urgency::Background);
                }
                Some(_) => self.miss(key),
                None => {}
            }
        }
        self.progress(expression, false)
    }

    /// Code of the baseline tier, which is made on the spot.
    pub fn stitch(&mut self, expression: Decoded) -> Result<Compiled, Fallback> {
        let (key, Bound { words, .. }) = &self.expressions[expression.0];
        let unit = self.programs.get_mut(key).expect("every expression's Program is known");
        let address = *unit.baseline.get_or_insert_with(|| {
            let started = Instant::now();
            let pin = linked::find(Id::Stencils(*key)).map_or_else(|| stitch(&unit.subject), Ok);
            self.spent.emission += started.elapsed();
            self.pins
                .push_mut(pin?)
                .address(|| unit.subject.symbol(None))
                .or(Err(Fallback::LinkError))
        });
        Ok(Compiled { address: address?, bindings: words.as_ptr(), is_baseline: true })
    }

    /// Whether a scan's loop is being compiled for this run.
    pub fn awaits_scan(&self) -> bool {
        let is_pending =
            |unit: &Unit| matches!(&unit.code, Source::Job(job) if job.outcome().is_none());
        self.programs.values().any(|unit| unit.subject.program.page.is_some() && is_pending(unit))
    }

    fn unit(&mut self, key: Key) -> &mut Unit {
        self.programs.get_mut(&key).expect("every expression's Program is known")
    }

    fn start_batch(&mut self) {
        // Code with an extension's functions in it links only where that library is loaded.
        let mut objects: HashMap<(Options, bool), (Vec<Key>, usize)> = HashMap::new();
        for key in std::mem::take(&mut self.batch) {
            if !matches!(self.programs[&key].code, Source::Unknown | Source::Missing)
                || self.look_up(key)
            {
                continue;
            }
            let Subject { program, options, .. } = &self.programs[&key].subject;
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

    /// Whoever asks for dumps wants to see the compilation.
    fn look_up(&mut self, key: Key) -> bool {
        let find =
            |store: &mut Store<'_>| store.code(key).map(|code| (code, take(store, key, code)));
        let found = (!server::dumps_bitcode())
            .then(|| cache::with(cache::PATIENCE, find))
            .flatten()
            .flatten();
        let is_hit = found.is_some();
        match found {
            Some((code, found)) => self.hit(key, code, found),
            None => self.miss(key),
        }
        is_hit
    }

    fn hit(&mut self, key: Key, code: Code, found: Found) {
        Counter::Hits.add(1);
        self.link(key, code.id, || match found {
            Found::Linked(pin) => Ok(pin),
            Found::Stored(object) => linked::link(Id::Object(code.id), &object, false),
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
        let subjects: Vec<_> = keys.iter().map(|key| &self.programs[key].subject).collect();
        let job = Job::start(&subjects, urgency, false);
        keys.iter().for_each(|&key| self.unit(key).code = Source::Job(Arc::clone(&job)));
    }

    fn progress(&mut self, expression: Decoded, waited: bool) -> Progress {
        let key = self.expressions[expression.0].0;
        if let Source::Job(job) = &self.programs[&key].code {
            self.collect(key, &Arc::clone(job), waited);
        }
        match self.programs[&key].code {
            Source::Linked(address) => {
                let bindings = self.expressions[expression.0].1.words.as_ptr();
                Progress::Ready(Compiled { address, bindings, is_baseline: false })
            }
            Source::Failed(reason) => Progress::Failed(reason),
            _ => Progress::Pending,
        }
    }

    /// Takes a Program's code from its job, if that is over.
    fn collect(&mut self, key: Key, job: &Job, waited: bool) {
        match job.outcome() {
            None => {}
            Some(Ok(object)) => {
                if waited && linked::find(Id::Object(job.id)).is_none() {
                    self.spent += object.timings;
                }
                cache::with(Duration::ZERO, |store| store.count_use(key));
                self.link(key, job.id, || linked::link(Id::Object(job.id), &object.bytes, waited));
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
        match object().and_then(|pin| {
            Ok((pin.address(|| self.programs[&key].subject.symbol(Some(id)))?, pin))
        }) {
            Ok((address, pin)) => {
                self.pins.push(pin);
                self.unit(key).code = Source::Linked(address);
            }
            Err(error) => self.fail(key, Fallback::LinkError, &error.to_string()),
        }
        self.spent.emission += started.elapsed();
    }

    fn fail(&mut self, key: Key, reason: Fallback, detail: &str) {
        server::log(&format!("jit_provider leaves an expression to the interpreter: {detail}"));
        self.unit(key).code = Source::Failed(reason);
    }
}

fn stitch(subject: &Subject) -> Result<linked::Pin, Fallback> {
    let started = Instant::now();
    let Subject { program, key, .. } = subject;
    reserve::admit(program.size() * STITCHING_BYTES)?;
    let code = embedded::stitch(&jit_stencil::select(program, &embedded::ABI)?)?;
    let pin = linked::install(Id::Stencils(*key), &code, || subject.symbol(None))
        .or(Err(Fallback::LinkError))?;
    Counter::BaselineCompilations.add(1);
    Counter::BaselineNanoseconds.add(started.elapsed().as_nanos() as u64);
    Ok(pin)
}

/// Must follow the look-up under the same lock, before the ring can move on.
fn take(store: &mut Store<'_>, key: Key, code: Code) -> Found {
    let found = linked::find(Id::Object(code.id))
        .map_or_else(|| Found::Stored(store.object(code)), Found::Linked);
    store.count_use(key);
    found
}

impl Drop for Run {
    fn drop(&mut self) {
        self.pins.clear();
        linked::trim();
    }
}
