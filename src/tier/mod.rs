//! Decides whether spending on code has been earned, and whether that code pays. The prices and
//! periods of the tiers are in [`policy`]. Nothing here knows a plan node.

mod meter;
pub mod policy;

pub use self::meter::{Checkpoint, Meter, Subject};
pub use self::policy::{Grain, Policy};
