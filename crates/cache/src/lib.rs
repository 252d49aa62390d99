//! A bounded store of object code, and of how hot the Programs without any are.
//!
//! It lives in one block of memory, shared or private, and uses nothing of PostgreSQL's. So a
//! compiler thread can fill it while its backend is idle.

mod region;
mod store;

pub use region::{COUNTERS, Region};
pub use store::{Code, Entry, Key, Origin, State, Store, Verdict};
