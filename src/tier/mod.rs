//! Decides whether spending on code has been earned, and whether a loop still pays. Every threshold
//! is in [`policy`]. Nothing here knows a plan node.

mod meter;
mod payoff;
pub mod policy;

pub use self::meter::{Meter, Next};
pub use self::payoff::Payoff;
pub use self::policy::Policy;
