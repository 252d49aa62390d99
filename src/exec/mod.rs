//! Takes expressions and plan nodes over, runs their code, and hands them back.
//!
//! An ERROR in a query jumps over the functions here, so those that run for each row own nothing.
//! What does own something runs inside [`workshop::Workshop::guarded`].
#![allow(unsafe_code)]

mod counts;
mod driver;
pub mod expression;
mod leg;
mod machine;
pub mod query;
#[cfg(since_pg18)]
pub mod report;
mod sink;
mod source;
mod stand_in;
pub mod workshop;
