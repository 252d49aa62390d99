//! A source at run time: it tells the frame which rows come next, and moves past those taken.

mod heap_pages;
mod pull;

use jit_program::{Frame, Outcome};
use pgrx::pg_sys::MemoryContext;

use self::heap_pages::HeapPages;
use self::pull::Pull;
use crate::pg::raw::Produce;
use crate::plan;

pub enum Source {
    HeapPages(HeapPages),
    Pull(Pull),
}

/// Any of these can raise an ERROR.
///
/// # Safety
/// The unsafe ones are called only while the pipeline's top node is being asked for a row.
impl Source {
    pub fn new(source: plan::Source) -> Self {
        match source {
            plan::Source::HeapPages(heap) => Self::HeapPages(HeapPages(heap)),
            plan::Source::Pull(pull) => Self::Pull(Pull::new(pull)),
        }
    }

    /// The context for what one row allocates.
    pub fn row_memory(&self) -> MemoryContext {
        match self {
            Self::HeapPages(pages) => pages.0.scan().node().row_memory(),
            Self::Pull(pull) => pull.row_memory,
        }
    }

    /// Whether the code can take this call's rows.
    #[inline]
    pub unsafe fn is_usable(&self) -> bool {
        match self {
            // SAFETY: as the caller promises.
            Self::HeapPages(pages) => unsafe { pages.0.goes_by_pages() },
            Self::Pull(_) => true,
        }
    }

    /// Describes the next rows in the frame. False at the end. `function` is the own one of the
    /// source's node. Without it, only rows are offered that need no call of the node.
    #[inline]
    pub unsafe fn offer_rows(&self, frame: &mut Frame, function: Option<Produce>) -> bool {
        match self {
            // SAFETY: as the caller promises.
            Self::HeapPages(pages) => unsafe { pages.offer_rows(frame, function) },
            Self::Pull(_) => function.map(|function| Pull::offer_rows(frame, function)).is_some(),
        }
    }

    /// Runs the `code` on the rows that were offered, and moves past those that it takes.
    #[inline]
    pub unsafe fn run(&self, frame: *mut Frame, code: impl FnOnce() -> Outcome) -> Outcome {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Self::HeapPages(pages) => pages.run(frame, code),
                Self::Pull(pull) => pull.run(code),
            }
        }
    }
}
