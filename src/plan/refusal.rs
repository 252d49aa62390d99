//! Why a part of a plan is not in a pipeline.

use strum::{Display, EnumCount, EnumIter};

use crate::stats::{self, Section};

/// Each shows as its sentence, in which "it" is the part that was left out.
#[derive(Clone, Copy, Debug, Display, EnumCount, EnumIter, Eq, PartialEq)]
pub enum Refusal {
    #[strum(to_string = "another extension has wrapped the node")]
    Wrapped,
    #[strum(to_string = "its rows may come asynchronously")]
    Asynchronous,
    #[strum(to_string = "it is too large")]
    TooManySteps,
    #[strum(to_string = "it has an unknown step")]
    UnknownStep,
    #[strum(to_string = "it reads too many columns")]
    TooManyColumns,
    #[strum(to_string = "the table has changed since the statement was planned")]
    StalePlan,
    #[strum(to_string = "it sorts its rows again for further grouping sets")]
    GroupingSets,
    #[strum(to_string = "its result or its errors could depend on the order of the sorted rows")]
    OrderMatters,
    #[strum(to_string = "its keys are compared by a function that is not written in C")]
    UserOperator,
    #[strum(to_string = "only PostgreSQL can hash the type of one of its keys")]
    KeyType,
    #[strum(to_string = "there is no memory for it")]
    NoMemory,
}

const _: () = assert!(Refusal::COUNT <= Section::LENGTH);

impl Refusal {
    /// Its key in `jit_provider.stats.fallbacks`.
    pub fn key(self) -> String {
        format!("pipeline_{}", heck::AsSnakeCase(format!("{self:?}")))
    }

    pub fn count(self) {
        stats::add(Section::Refusals, self as usize, 1);
    }

    pub fn get(self) -> u64 {
        stats::get(Section::Refusals, self as usize)
    }
}
