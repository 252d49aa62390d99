//! A sink at run time: it keeps up with the node above, and says whether it can take rows.

mod aggregate;
mod sieve;

use std::rc::Rc;

use jit_program::{Address, Outcome};

use self::aggregate::Aggregate;
use self::sieve::Sieve;
use crate::kernels::LazyShelves;
use crate::plan;
use crate::stable::Stable;
use crate::stats::Path;

#[derive(Clone)]
pub enum Sink {
    Return,
    Aggregate(Rc<Stable<Aggregate>>),
    Sieve(Rc<Stable<Sieve>>),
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
                Self::Aggregate(Rc::new(Stable::new(Aggregate::new(plan, &shelves.memory)?)))
            }
            plan::Sink::Sieve(plan) => {
                Self::Sieve(Rc::new(Stable::new(Sieve::new(plan.node, &shelves.memory))))
            }
        })
    }

    /// Where its struct for generated code lies.
    pub fn address(&self) -> Address {
        match self {
            Self::Return => Address::NULL,
            Self::Aggregate(aggregate) => aggregate.address(),
            Self::Sieve(sieve) => sieve.address(),
        }
    }

    /// What becomes of the rows that it does not return.
    pub fn path(&self) -> Option<Path> {
        match self {
            Self::Return => None,
            Self::Aggregate(_) => Some(Path::Aggregate),
            Self::Sieve(_) => Some(Path::Sieve),
        }
    }

    /// Takes in what the node above has done since it was last given a row. Can raise an ERROR.
    #[inline]
    pub unsafe fn catch_up(&self) -> Readiness {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Self::Return => Readiness::Returns,
                Self::Aggregate(aggregate) if (*aggregate.pointer()).catch_up() => {
                    Readiness::Absorbs
                }
                Self::Aggregate(_) => Readiness::Closed,
                Self::Sieve(sieve) if (*sieve.pointer()).catch_up() => Readiness::Absorbs,
                Self::Sieve(_) => Readiness::Returns,
            }
        }
    }

    /// Takes in a run of the code, in which so many rows have reached it.
    #[inline]
    pub unsafe fn observe(&self, rows: usize, outcome: Outcome) {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Self::Return => {}
                Self::Aggregate(aggregate) => (*aggregate.pointer()).observe(rows, outcome),
                Self::Sieve(sieve) => (*sieve.pointer()).observe(rows, outcome),
            }
        }
    }
}
