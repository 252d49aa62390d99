//! A sink at run time: it keeps up with the node above, and says whether it can take rows.

mod aggregate;
mod hash_build;

use std::cell::Cell;
use std::rc::Rc;

use jit_program::Address;

use self::aggregate::Aggregate;
use self::hash_build::HashBuild;
use crate::decode::pipeline::{SetState, SinkState};
use crate::kernels::LazyShelves;
use crate::pg::node::distinct::Unique;
use crate::pg::node::grouper::Grouper;
use crate::pg::node::sort::Feeder;
use crate::plan::{self, Refusal};
use crate::stats::Path;

#[derive(Clone)]
pub enum Sink {
    Return,
    Aggregate(Rc<Aggregate>),
    HashBuild(HashBuild),
    Sort(Feeder),
    /// With the width of its keys, and the flag that the node has a row to compare with.
    Unique(Unique, usize, Rc<Cell<bool>>),
    SetOperation(Grouper),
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
    /// Can raise an ERROR.
    pub fn new(sink: &plan::Sink, shelves: &LazyShelves) -> Result<Self, Refusal> {
        Ok(match sink {
            plan::Sink::Return => Self::Return,
            plan::Sink::Aggregate(plan) => Self::Aggregate(Rc::new(
                Aggregate::new(plan, &shelves.memory).ok_or(Refusal::NoMemory)?,
            )),
            plan::Sink::HashBuild(plan) => Self::HashBuild(HashBuild::new(plan)),
            plan::Sink::Sort(input) => Self::Sort(Feeder::new(input.node)),
            plan::Sink::Unique(node, keys) => {
                let width = keys.iter().map(|&(index, _)| index + 1).max().unwrap_or(0);
                Self::Unique(*node, width, Rc::default())
            }
            plan::Sink::SetOperation(input) => {
                Self::SetOperation(Grouper::of_set(*input).ok_or(Refusal::KeyType)?)
            }
        })
    }

    /// What its code has to be bound to.
    pub fn state(&self) -> SinkState {
        let only = |own| SinkState { own, sets: Vec::new() };
        match self {
            Self::Return => only(Address::NULL),
            Self::Aggregate(aggregate) => aggregate.state(),
            Self::HashBuild(build) => only(build.builder.address),
            Self::Sort(feeder) => only(feeder.0),
            Self::Unique(.., is_open) => only(is_open.as_ptr().into()),
            Self::SetOperation(grouper) => {
                SinkState { own: Address::NULL, sets: vec![SetState::new(*grouper, Address::NULL)] }
            }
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
            Self::Sort(_) => Some(Path::Sort),
            Self::Unique(..) | Self::SetOperation(_) => Some(Path::Duplicate),
        }
    }

    /// Takes in what the node above has done since it was last given a row. Can raise an ERROR.
    #[inline]
    pub unsafe fn catch_up(&self) -> Readiness {
        // SAFETY: as the caller promises.
        let is_open = unsafe {
            match self {
                Self::Return => return Readiness::Returns,
                Self::Aggregate(aggregate) => aggregate.catch_up(),
                Self::HashBuild(build) => build.is_open(),
                Self::Sort(feeder) => feeder.begin(),
                Self::Unique(node, width, is_open) => {
                    is_open.set(node.has_last_row(*width));
                    true
                }
                Self::SetOperation(_) => true,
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
