//! A bounded store of object code, and of how hot the Programs without any are.
//!
//! It lives in one block of memory, shared or private, and uses nothing of PostgreSQL's. So a
//! compiler thread can fill it while its backend is idle.

mod key;
mod region;
mod store;

pub use key::Key;
pub use region::{COUNTERS, Region};
pub use store::{Code, Entry, Origin, State, Store, Verdict};
