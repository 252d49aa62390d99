//! A bounded store of object code, and of what the Programs without any have earned.
//!
//! It lives in one block of memory, shared or private, and uses nothing of PostgreSQL's.

mod key;
mod region;
mod store;

pub use key::Key;
pub use region::{COUNTERS, Region};
pub use store::{Code, Entry, Origin, Price, State, Store, Verdict};
