//! A source at run time: it tells the frame which rows come next, and moves past those taken.

mod heap_pages;
mod pull;

use jit_program::{Frame, Outcome};
use pgrx::pg_sys::MemoryContext;

use self::heap_pages::HeapPages;
use self::pull::Pull;
use crate::pg::raw::Produce;
use crate::plan;
use crate::stats::Path;

pub enum Source {
    HeapPages(HeapPages),
    Pull(Pull),
    /// The code reads the file itself, and so all is as for a node that has no qual to be taken.
    Batch(Pull),
}

/// Any of these can raise an ERROR.
///
/// # Safety
/// The unsafe ones are called only while the pipeline's top node is being asked for a row.
impl Source {
    pub fn new(source: plan::Source) -> Self {
        match source {
            plan::Source::HeapPages(heap) => Self::HeapPages(HeapPages::new(heap)),
            plan::Source::Pull(pull) => Self::Pull(Pull::new(pull.node, pull.scan)),
            plan::Source::Batch(join) => Self::Batch(Pull::new(join.join().node(), None)),
        }
    }

    pub fn path(&self) -> Path {
        match self {
            Self::HeapPages(pages) if pages.heap.is_bitmap() => Path::BitmapPages,
            Self::HeapPages(_) => Path::SequentialPages,
            Self::Pull(_) => Path::Pull,
            Self::Batch(_) => Path::Batch,
        }
    }

    /// The context for what one row allocates.
    pub fn row_memory(&self) -> MemoryContext {
        match self {
            Self::HeapPages(pages) => pages.heap.scan().node().row_memory(),
            Self::Pull(pull) | Self::Batch(pull) => pull.row_memory,
        }
    }

    /// Whether the code can take this call's rows.
    #[inline]
    pub unsafe fn is_usable(&self) -> bool {
        match self {
            // SAFETY: as the caller promises.
            Self::HeapPages(pages) => unsafe { pages.heap.goes_by_pages() },
            Self::Pull(_) | Self::Batch(_) => true,
        }
    }

    /// Describes the next rows in the frame. False at the end. `function` is the own one of the
    /// source's node.
    #[inline]
    pub unsafe fn offer_rows(&self, frame: &mut Frame, function: Produce) -> bool {
        match self {
            // SAFETY: as the caller promises.
            Self::HeapPages(pages) => unsafe { pages.offer_rows(frame, function) },
            Self::Pull(_) | Self::Batch(_) => {
                Pull::offer_rows(frame, function);
                true
            }
        }
    }

    /// Runs the `code` on the rows that were offered, and moves past those that it takes.
    #[inline]
    pub unsafe fn run(&self, frame: *mut Frame, code: impl FnOnce() -> Outcome) -> Outcome {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Self::HeapPages(pages) => pages.run(frame, code),
                Self::Pull(pull) | Self::Batch(pull) => pull.run(code),
            }
        }
    }
}
