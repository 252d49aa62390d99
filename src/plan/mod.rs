//! Finds the pipelines of a plan, and says why the rest stays with PostgreSQL. It changes nothing.
//!
//! A pipeline takes rows from a [`Source`], through some [`stage::Stage`]s, into a [`Sink`], and one loop
//! of generated code does all of that. [`walk`] searches the plan for the places where there could be
//! one, which is cheap. [`Pipeline::at`] reads a site's expressions, once that has been earned.

pub mod aggregate;
pub mod ahead;
mod body;
pub mod join;
mod pipeline;
mod refusal;
pub mod sink;
pub mod source;
pub mod stage;
mod walk;

pub use self::body::{Body, MOST_COMPILED_COLUMNS};
pub use self::pipeline::Pipeline;
pub use self::refusal::Refusal;
pub use self::sink::Sink;
pub use self::source::Source;
pub use self::walk::{Findings, Site, is_fusible, walk};
