//! What has happened, in the cluster if the library is preloaded and else in this backend.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jit_stencil::Refusal;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, IntoStaticStr};

use crate::store;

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
    /// Expressions and pipelines that began to run compiled code.
    TierChanges,
    /// Those of them that are pipelines, at their first code.
    CompiledScans,
    /// Those of them that went to the baseline tier.
    BaselineChanges,
    /// Programs compiled from stencils.
    BaselineCompilations,
    BaselineNanoseconds,
    /// Joins whose table drops rows below earlier joins.
    Sieves,
}

/// Why an expression stayed in a lower tier.
#[derive(
    Clone, Copy, Debug, Deserialize, EnumCount, EnumIter, Eq, IntoStaticStr, PartialEq, Serialize,
)]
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
    /// LLVM's process died while it compiled this.
    CompilerAborted,
    /// The compiler could not be started or reached.
    #[strum(serialize = "no_thread")]
    NoCompiler,
    /// Its code could not be linked into this backend.
    LinkError,
    /// We panicked in the backend.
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

/// Where a pipeline has had a row from, and what it has done with it.
#[derive(Clone, Copy, Debug, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Path {
    SequentialPages,
    BitmapPages,
    Pull,
    Batch,
    /// A hash join has returned it.
    Probe,
    NestedLoop,
    Merge,
    /// It failed a qual or a recheck.
    Filter,
    /// That was known from the look ahead at its page.
    RejectedAhead,
    /// It went to the node above.
    Return,
    /// It advanced aggregate states.
    Aggregate,
    /// Likewise, and was left out of the sort below the Agg node.
    AggregateBelowSort,
    /// An aggregate with DISTINCT has had its value before.
    Repeated,
    /// It went into a join's table.
    HashBuild,
    /// A later join has no partner for it.
    Sieve,
    /// Our table of a hashed subplan's rows has been asked for it.
    Subplan,
    /// A Unique or a SetOp node knew it already.
    Duplicate,
    /// It went into a Sort node's sort, or was dropped on the way.
    Sort,
    /// It was dropped there for its first key.
    BeyondBound,
    /// It was sorted by one integer for all its keys.
    SortByKeys,
    /// It was sorted by an integer for the start of its keys.
    SortByPrefixes,
    /// A stand-in has dealt with it: as a hashed group, a sorted row, a row of a window, an entry of
    /// an index, or a row of a function.
    Groups,
    SortedRows,
    Window,
    IndexEntry,
    Series,
    /// It is the key of a search that a stand-in has made in a B-tree.
    IndexSearch,
    /// It is a page that has been prefetched for, of a Seq Scan or of a bitmap.
    SequentialAhead,
    BitmapAhead,
    /// It was written to a tape of the Agg node.
    Spill,
    /// One of our substitutes for `concat` and the builders of JSON has made a value for it.
    Built,
    /// One walk has taken a value out of a `jsonb`, for several operators or one and a cast.
    Chain,
}

impl From<Refusal> for Fallback {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoGain => Self::NoGain,
            Refusal::Frame | Refusal::Reach => Self::TooLarge,
            Refusal::NoStencil => Self::NoStencil,
        }
    }
}

/// The counters of one enum.
#[derive(Clone, Copy, EnumCount)]
pub enum Section {
    Counters,
    Fallbacks,
    Paths,
    Refusals,
}

impl Section {
    pub const LENGTH: usize = jit_cache::COUNTERS / Self::COUNT;
}

const _: () = assert!(Counter::COUNT <= Section::LENGTH && Fallback::COUNT <= Section::LENGTH);
const _: () = assert!(Path::COUNT <= Section::LENGTH);

fn cell(section: Section, index: usize) -> Option<&'static AtomicU64> {
    Some(&store::region()?.counters()[section as usize * Section::LENGTH + index])
}

/// All backends write to the same cache lines here, so nothing is added for each row.
pub fn add(section: Section, index: usize, amount: u64) {
    if amount > 0 {
        cell(section, index).map(|cell| cell.fetch_add(amount, Relaxed));
    }
}

pub fn get(section: Section, index: usize) -> u64 {
    cell(section, index).map_or(0, |cell| cell.load(Relaxed))
}

impl Counter {
    pub fn add(self, amount: u64) {
        add(Section::Counters, self as usize, amount);
    }

    pub fn get(self) -> u64 {
        get(Section::Counters, self as usize)
    }
}

impl Fallback {
    pub fn count(self) {
        add(Section::Fallbacks, self as usize, 1);
    }

    pub fn get(self) -> u64 {
        get(Section::Fallbacks, self as usize)
    }
}

impl Path {
    pub fn add(self, rows: u64) {
        add(Section::Paths, self as usize, rows);
    }

    pub fn rows(self) -> u64 {
        get(Section::Paths, self as usize)
    }
}

pub fn reset() {
    let counters = store::region().into_iter().flat_map(|region| region.counters());
    counters.for_each(|cell| cell.store(0, Relaxed));
}
