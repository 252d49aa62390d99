//! From a Program to code that can run: its key, the cache, the compiler and linking.

pub mod compiler;
mod keyed;
pub mod linked;
mod llvm;

use std::collections::HashMap;
use std::time::Instant;

use jit_cache::Key;
use jit_llvm::{Options, Timings};
use jit_program::Program;

pub use self::keyed::{Keyed, tier};
use self::linked::Id;
pub use self::llvm::Progress;
use self::llvm::Source;
use crate::decode::Bound;
use crate::pg::embedded;
use crate::stats::{Counter, Fallback};
use crate::{heap, reserve, settings};

/// The largest [`Program::size`] that LLVM is given. Optimising it takes about a second, and
/// without that each of its values would get a place of its own on the stack.
const LARGEST_FOR_LLVM: usize = 8_000;
/// The largest that is compiled at all.
const LARGEST: usize = 120_000;

/// More than stitching takes per unit of size.
const STITCHING_BYTES: usize = 1 << 10;

/// A Program with its bindings, among those of one executor run.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Decoded(usize);

/// A function, and the bindings to call it with. Both last as long as the run.
#[derive(Clone, Copy)]
pub struct Compiled {
    pub address: usize,
    pub bindings: *const usize,
    /// Whether it is made of stencils.
    pub is_stitched: bool,
}

/// What one executor run has decoded, asked for and pinned.
#[derive(Default)]
pub struct Programs {
    /// The code reads these for as long as the run lasts.
    bindings: Vec<(Key, Bound)>,
    /// Partitions mostly share their Programs.
    programs: HashMap<Key, Unit>,
    /// Eager mode's Programs that nothing has been done about yet.
    batch: Vec<Decoded>,
    pins: Vec<linked::Pin>,
    /// Time spent that EXPLAIN has not been told of.
    pub spent: Timings,
}

struct Unit {
    keyed: Keyed,
    code: Source,
    /// The address of its stencils, once they have been asked for.
    stitched: Option<Result<usize, Fallback>>,
    is_too_large_for_llvm: bool,
}

impl Programs {
    /// Takes in what `decode` gives, and counts its time.
    pub fn add(
        &mut self,
        title: String,
        options: Options,
        decode: impl FnOnce() -> Result<(Program, Bound), Fallback>,
    ) -> Result<Decoded, Fallback> {
        assert!(!settings::wants_decoder_panic(), "as jit_provider.fault asks");
        let started = Instant::now();
        let decoded =
            decode().and_then(|(program, bindings)| self.insert(program, bindings, title, options));
        self.spent.generation += started.elapsed();
        decoded
    }

    fn insert(
        &mut self,
        program: Program,
        bindings: Bound,
        title: String,
        options: Options,
    ) -> Result<Decoded, Fallback> {
        let size = program.size();
        if size > LARGEST {
            return Err(Fallback::TooLarge);
        }
        let keyed = Keyed::new(program, options, title).ok_or(Fallback::OutOfMemory)?;
        let key = keyed.key;
        let is_too_large_for_llvm = size > LARGEST_FOR_LLVM;
        let unit = || Unit { keyed, code: Source::Unknown, stitched: None, is_too_large_for_llvm };
        self.programs.entry(key).or_insert_with(unit);
        self.bindings.push((key, bindings));
        Ok(Decoded(self.bindings.len() - 1))
    }

    pub fn keyed(&self, decoded: Decoded) -> &Keyed {
        &self.programs[&self.bindings[decoded.0].0].keyed
    }

    /// Whether stencils are the best code that the Program can get.
    pub fn is_too_large_for_llvm(&self, decoded: Decoded) -> bool {
        self.programs[&self.bindings[decoded.0].0].is_too_large_for_llvm
    }

    /// Code from stencils, which is made on the spot.
    pub fn stitch(&mut self, decoded: Decoded) -> Result<Compiled, Fallback> {
        let (key, Bound { words, .. }) = &self.bindings[decoded.0];
        let unit = self.programs.get_mut(key).expect("it has been decoded");
        let address = *unit.stitched.get_or_insert_with(|| {
            let started = Instant::now();
            let pin = linked::find(Id::Stencils(*key)).map_or_else(|| stitch(&unit.keyed), Ok);
            self.spent.emission += started.elapsed();
            let pin = pin?;
            let address = pin.address(|| unit.keyed.symbol(None));
            self.pins.push(pin);
            address.or(Err(Fallback::LinkError))
        });
        Ok(Compiled { address: address?, bindings: words.as_ptr(), is_stitched: true })
    }

    fn unit(&mut self, key: Key) -> &mut Unit {
        self.programs.get_mut(&key).expect("it has been decoded")
    }
}

fn stitch(keyed: &Keyed) -> Result<linked::Pin, Fallback> {
    let started = Instant::now();
    let Keyed { program, key, .. } = keyed;
    reserve::admit(program.size() * STITCHING_BYTES)?;
    let code = embedded::stitch(&jit_stencil::select(program, &embedded::ABI)?)?;
    let pin = linked::install(Id::Stencils(*key), &code, || keyed.symbol(None))
        .or(Err(Fallback::LinkError))?;
    Counter::BaselineCompilations.add(1);
    Counter::BaselineNanoseconds.add(started.elapsed().as_nanos() as u64);
    Ok(pin)
}

impl Drop for Programs {
    fn drop(&mut self) {
        self.pins.clear();
        linked::trim();
        if !self.programs.is_empty() {
            self.programs.clear();
            compiler::forget_dropped_jobs();
            heap::return_free_pages_soon();
        }
    }
}
