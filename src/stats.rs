//! What has happened, in the cluster if the library is preloaded and else in this backend.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jit_stencil::Refusal;
use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::cache;

#[derive(Clone, Copy, Debug, EnumCount)]
pub enum Counter {
    /// Programs compiled by LLVM.
    Compilations,
    CompileMicroseconds,
    NativeCalls,
    InlinedCalls,
    PlainCalls,
    /// Expressions that found code in the cache.
    Hits,
    /// Expressions that looked and found none.
    Misses,
    /// Expressions and scans that began to run compiled code.
    TierChanges,
    /// Those of them that are scans.
    CompiledScans,
    /// Those of them that went to the baseline tier.
    BaselineChanges,
    /// Programs compiled from stencils.
    BaselineCompilations,
    BaselineNanoseconds,
    /// Hash tables of joins that scans have made a sieve of.
    Sieves,
}

/// Why an expression stayed in a lower tier.
#[derive(Clone, Copy, Debug, EnumCount, EnumIter, Eq, IntoStaticStr, PartialEq)]
#[strum(serialize_all = "snake_case")]
pub enum Fallback {
    /// The server's release is not known to have the layouts that we were built for.
    ServerVersion,
    /// It is past the size that we compile.
    TooLarge,
    /// It has a step that the server's headers do not.
    UnknownStep,
    /// LLVM or the verifier refused it.
    CompileError,
    /// A fatal error of LLVM or a panic ended its compilation.
    CompilerAborted,
    /// The compiler's thread could not be started.
    NoThread,
    /// Its code could not be linked into this backend.
    LinkError,
    /// We panicked on the query's own thread.
    Panic,
    /// There was no memory for it.
    OutOfMemory,
    /// Stencils would be no faster than the interpreter.
    NoGain,
    /// There are none for this processor.
    NoStencil,
    /// It runs far down a recursion, where the frames of compiled code would add up.
    DeepStack,
}

/// What a compiled loop did with a row.
#[derive(Clone, Copy, Debug, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Path {
    /// It failed the qual.
    Filter,
    /// It went to the node above.
    Return,
    /// It advanced aggregate states.
    Aggregate,
    /// The join above has no partner for it.
    Sieve,
}

/// Counts rows by their path, and adds them to the statistics when it is dropped.
#[derive(Default)]
pub struct PathRows([usize; Path::COUNT]);

impl PathRows {
    #[inline]
    pub fn add(&mut self, path: Path, rows: usize) {
        self.0[path as usize] += rows;
    }
}

impl Drop for PathRows {
    fn drop(&mut self) {
        for (path, rows) in Path::iter().zip(self.0).filter(|&(_, rows)| rows > 0) {
            path.cell().map(|cell| cell.fetch_add(rows as u64, Relaxed));
        }
    }
}

impl Path {
    fn cell(self) -> Option<&'static AtomicU64> {
        cell(Counter::COUNT + Fallback::COUNT + self as usize)
    }

    pub fn rows(self) -> u64 {
        self.cell().map_or(0, |cell| cell.load(Relaxed))
    }
}

impl From<Refusal> for Fallback {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoGain => Self::NoGain,
            Refusal::Frame => Self::TooLarge,
            Refusal::NoStencil => Self::NoStencil,
        }
    }
}

const _: () = assert!(Counter::COUNT + Fallback::COUNT + Path::COUNT <= jit_cache::COUNTERS);

fn cell(index: usize) -> Option<&'static AtomicU64> {
    Some(&cache::region()?.counters()[index])
}

impl Counter {
    pub fn add(self, amount: u64) {
        cell(self as usize).map(|cell| cell.fetch_add(amount, Relaxed));
    }

    pub fn get(self) -> u64 {
        cell(self as usize).map_or(0, |cell| cell.load(Relaxed))
    }
}

impl Fallback {
    pub fn count(self) {
        cell(Counter::COUNT + self as usize).map(|cell| cell.fetch_add(1, Relaxed));
    }

    pub fn get(self) -> u64 {
        cell(Counter::COUNT + self as usize).map_or(0, |cell| cell.load(Relaxed))
    }
}

pub fn reset() {
    (0..jit_cache::COUNTERS).filter_map(cell).for_each(|cell| cell.store(0, Relaxed));
}
