//! What one executor run has decoded, asked for and pinned. Its `JitContext` owns it.

mod source;

use std::collections::HashMap;
use std::time::Instant;

use jit_cache::Key;
use jit_llvm::{Options, Timings};
use jit_program::Program;
use pgrx::pg_sys::NodeTag;

pub use self::source::Progress;
use self::source::Source;
use crate::cache::linked::{self, Id};
use crate::decode::Bound;
use crate::kernels::LazyShelves;
use crate::pg::embedded;
use crate::pg::expr::Expr;
use crate::scan::Scans;
use crate::stats::{Counter, Fallback};
use crate::subject::Subject;
use crate::{heap, reserve, settings};

/// The largest [`Program::size`] that LLVM is given. Optimising it takes about a second, and
/// without that each of its values would get a place of its own on the stack.
const LARGEST_FOR_LLVM: usize = 8_000;
/// The largest that is compiled at all.
const LARGEST: usize = 120_000;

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
    pub shelves: LazyShelves,
    /// The expressions that were decoded only to be shown by `explain()`.
    pub shown: Vec<(Expr, Result<Decoded, Fallback>)>,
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
    is_too_large_for_llvm: bool,
}

impl Run {
    /// Takes in what `decode` gives, and counts its time.
    pub fn add(
        &mut self,
        node: NodeTag,
        options: Options,
        decode: impl FnOnce(&LazyShelves) -> Result<(Program, Bound), Fallback>,
    ) -> Result<Decoded, Fallback> {
        assert!(!settings::wants_decoder_panic(), "as jit_provider.fault asks");
        let started = Instant::now();
        let decoded = decode(&self.shelves)
            .and_then(|(program, bindings)| self.insert(program, bindings, node, options));
        self.spent.generation += started.elapsed();
        decoded
    }

    fn insert(
        &mut self,
        program: Program,
        bindings: Bound,
        node: NodeTag,
        options: Options,
    ) -> Result<Decoded, Fallback> {
        let size = program.size();
        (size <= LARGEST).then_some(()).ok_or(Fallback::TooLarge)?;
        let subject = Subject::new(program, options, node).ok_or(Fallback::OutOfMemory)?;
        let key = subject.key;
        let is_too_large_for_llvm = size > LARGEST_FOR_LLVM;
        let unit = || Unit {
            subject,
            code: Source::Unknown,
            baseline: None,
            calls: 0,
            is_too_large_for_llvm,
        };
        self.programs.entry(key).or_insert_with(unit);
        self.expressions.push((key, bindings));
        Ok(Decoded(self.expressions.len() - 1))
    }

    pub fn subject(&self, expression: Decoded) -> &Subject {
        &self.programs[&self.expressions[expression.0].0].subject
    }

    /// Whether stencils are the best code that the expression can get.
    pub fn is_too_large_for_llvm(&self, expression: Decoded) -> bool {
        self.programs[&self.expressions[expression.0].0].is_too_large_for_llvm
    }

    /// The heat that this run has given the expression's Program.
    pub fn calls(&self, expression: Decoded) -> u64 {
        self.programs[&self.expressions[expression.0].0].calls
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

    fn unit(&mut self, key: Key) -> &mut Unit {
        self.programs.get_mut(&key).expect("every expression's Program is known")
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

impl Drop for Run {
    fn drop(&mut self) {
        self.pins.clear();
        linked::trim();
        if !self.programs.is_empty() {
            heap::return_free_pages_soon();
        }
    }
}
