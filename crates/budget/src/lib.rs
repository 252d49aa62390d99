//! The rule by which all optional work is bought, and the race that tells whether it has paid.
//!
//! Nothing here reads a clock. The caller measures, and so the rule can be tested on made-up times.

mod account;
mod race;

pub use account::{Account, earnings};
pub use race::{LAPS, Lap, Race, Side};
