//! A sink at run time: it keeps up with the node above, and says whether it can take rows.

mod aggregate;
mod hash_build;

use std::rc::Rc;

use jit_program::Address;

use self::aggregate::Aggregate;
use self::hash_build::HashBuild;
use crate::decode::pipeline::SinkState;
use crate::kernels::LazyShelves;
use crate::plan;
use crate::stats::Path;

#[derive(Clone)]
pub enum Sink {
    Return,
    Aggregate(Rc<Aggregate>),
    HashBuild(HashBuild),
}

/// What a sink would do with the rows of the next call.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Readiness {
    /// Keep most of them from the node above.
    Absorbs,
    /// Return them all.
    Returns,
    /// The code must not run.
    Closed,
}

/// # Safety
/// The unsafe ones are called only while the pipeline's top node is being asked for a row, and no
/// code that has this sink is running.
impl Sink {
    /// `None` if there is no room. Can raise an ERROR.
    pub fn new(sink: &plan::Sink, shelves: &LazyShelves) -> Option<Self> {
        Some(match sink {
            plan::Sink::Return => Self::Return,
            plan::Sink::Aggregate(plan) => {
                Self::Aggregate(Rc::new(Aggregate::new(plan, &shelves.memory)?))
            }
            plan::Sink::HashBuild(plan) => Self::HashBuild(HashBuild::new(plan)),
        })
    }

    /// What its code has to be bound to.
    pub fn state(&self) -> SinkState {
        match self {
            Self::Return => SinkState { own: Address::NULL, sets: Vec::new() },
            Self::Aggregate(aggregate) => aggregate.state(),
            Self::HashBuild(build) => SinkState { own: build.builder.address, sets: Vec::new() },
        }
    }

    /// What becomes of the rows that it does not return.
    pub fn path(&self) -> Option<Path> {
        match self {
            Self::Return => None,
            Self::Aggregate(aggregate) if aggregate.is_below_sort() => {
                Some(Path::AggregateBelowSort)
            }
            Self::Aggregate(_) => Some(Path::Aggregate),
            Self::HashBuild(_) => Some(Path::HashBuild),
        }
    }

    /// Takes in what the node above has done since it was last given a row. Can raise an ERROR.
    #[inline]
    pub unsafe fn catch_up(&self) -> Readiness {
        // SAFETY: as the caller promises.
        let is_open = unsafe {
            match self {
                Self::Return => return Readiness::Returns,
                Self::Aggregate(aggregate) => {
                    aggregate.catch_up();
                    true
                }
                Self::HashBuild(build) => build.is_open(),
            }
        };
        if is_open { Readiness::Absorbs } else { Readiness::Closed }
    }

    /// Follows each run of the code.
    #[inline]
    pub unsafe fn end_run(&self) {
        if let Self::HashBuild(build) = self {
            // SAFETY: as the caller promises.
            unsafe { build.builder.link_rows() }
        }
    }
}
