//! A decoded pipeline with its state. It runs the code once, and accounts for the rows.

use std::cell::Cell;

use jit_program::{Frame, Outcome};
use pgrx::pg_sys::{MemoryContext, TupleTableSlot};

use super::sink::{Readiness, Sink};
use super::source::Source;
use crate::code::Compiled;
use crate::decode::pipeline::State;
use crate::pg::memory;
use crate::pg::node::Node;
use crate::pg::raw::Produce;
use crate::plan::stage::Action;
use crate::plan::{self, Pipeline, Site};
use crate::stable::Stable;
use crate::stats::Path;

type Code = unsafe extern "C-unwind" fn(bindings: *const usize) -> usize;

pub struct Machine {
    frame: Stable<Frame>,
    source: Source,
    row_memory: MemoryContext,
    /// Each stage's node and action. A stage that drops rows has the same index in the frame.
    stages: Vec<(Node, Action)>,
    /// The last of those that do.
    last_filter: Option<usize>,
    sink: Sink,
    /// The nodes whose rows the code takes in, from the source up to below the sink's node.
    nodes: Vec<Node>,
    top: Node,
    /// False if the code gains only by what its sink keeps from the node above.
    gains_on_returned_rows: bool,
    totals: Cell<Totals>,
}

/// The rows of all runs so far, for the statistics.
#[derive(Clone, Copy, Default)]
struct Totals {
    source: Option<Path>,
    taken: usize,
    reached_sink: usize,
    returned: usize,
}

/// Who calls the pipeline's nodes during a run.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Caller {
    /// We stand in for them, below the top node's `ExecProcNode`.
    Driver,
    /// They are all in a call of their own, and will count a row that is returned.
    Bridge,
}

/// What one run of the code has come to.
#[derive(Clone, Copy)]
pub struct Run {
    pub outcome: Outcome,
    pub rows: usize,
}

impl Machine {
    pub fn new(site: &Site, pipeline: &Pipeline, source: Source, sink: Sink) -> Self {
        let stages = Vec::from_iter(pipeline.stages.iter().map(|stage| (stage.node, stage.action)));
        let path = match site.source {
            plan::Source::HeapPages(heap) if heap.is_bitmap() => Path::BitmapPages,
            plan::Source::HeapPages(_) => Path::SequentialPages,
            plan::Source::Pull(_) => Path::Pull,
        };
        Self {
            frame: Stable::new(Frame::default()),
            row_memory: source.row_memory(),
            source,
            last_filter: stages
                .iter()
                .rposition(|(_, action)| !matches!(action, Action::Project(_))),
            stages,
            sink,
            nodes: site.nodes.iter().chain(site.appends.iter().rev()).copied().collect(),
            top: site.top(),
            gains_on_returned_rows: pipeline.projects_from_pages() || pipeline.filters(),
            totals: Cell::new(Totals { source: Some(path), ..Totals::default() }),
        }
    }

    /// What its code has to be bound to.
    pub fn state(&self) -> State {
        State {
            frame: self.frame.address(),
            row_memory: self.row_memory.into(),
            sink: self.sink.address(),
        }
    }

    /// The row of the last run, if its outcome says that it has one.
    #[inline]
    pub fn returned(&self) -> *mut TupleTableSlot {
        // SAFETY: the code is not running.
        std::ptr::with_exposed_provenance_mut(unsafe { (*self.frame.pointer()).returned }.word())
    }
}

/// Any of these can raise an ERROR.
///
/// # Safety
/// They are called only while the top node is being asked for a row, and the code is not running.
impl Machine {
    /// Whether the code should take this call. It must be asked before each.
    #[inline]
    pub unsafe fn begin_call(&self) -> bool {
        // SAFETY: as the caller promises.
        match unsafe { self.sink.catch_up() } {
            Readiness::Absorbs => true,
            Readiness::Returns => self.gains_on_returned_rows,
            Readiness::Closed => false,
        }
    }

    /// Whether the source can serve this call, once a rescan that is due has been made.
    #[inline]
    pub unsafe fn is_usable(&self) -> bool {
        // SAFETY: as the caller promises.
        unsafe { self.source.is_usable() }
    }

    /// Runs `code` on the source's next rows. `None` if it has none to offer. See
    /// [`Source::offer_rows`] for the `function`.
    #[inline]
    pub unsafe fn run(
        &self,
        code: Compiled,
        function: Option<Produce>,
        caller: Caller,
    ) -> Option<Run> {
        let frame = self.frame.pointer();
        // SAFETY: as the caller promises. The code is that of this pipeline, and no reference to
        // the frame is held while it runs.
        unsafe {
            if !self.source.offer_rows(&mut *frame, function) {
                return None;
            }
            for &(_, action) in &self.stages {
                if let Action::Project(projection) = action {
                    projection.clear();
                }
            }
            let first = (*frame).row;
            let entry = std::mem::transmute::<usize, Code>(code.address);
            let outcome = self.source.run(frame, || {
                let outcome = memory::within(self.row_memory, || entry(code.bindings));
                Outcome::from_repr(outcome).unwrap_unchecked()
            });
            let run = Run { outcome, rows: (*frame).row - first };
            self.account(&mut *frame, run, caller);
            Some(run)
        }
    }

    #[inline]
    unsafe fn account(&self, frame: &mut Frame, Run { outcome, rows }: Run, caller: Caller) {
        if self.top.is_instrumented() {
            self.instrument(frame, Run { outcome, rows }, caller);
        }
        let reached_sink =
            self.last_filter.map_or(rows, |last| std::mem::take(&mut frame.passed[last]));
        // SAFETY: as the caller promises.
        unsafe { self.sink.observe(reached_sink, outcome) };
        self.totals.update(|totals| Totals {
            taken: totals.taken + rows,
            reached_sink: totals.reached_sink + reached_sink,
            returned: totals.returned + usize::from(outcome.has_row()),
            ..totals
        });
    }

    /// Tells each node the rows that it would have counted for EXPLAIN.
    #[cold]
    fn instrument(&self, frame: &mut Frame, Run { outcome, mut rows }: Run, caller: Caller) {
        let mut stages = self.stages.iter().enumerate().peekable();
        // A row that is returned goes through these nodes' own instrumentation.
        let mut is_called = caller == Caller::Bridge;
        for &node in &self.nodes {
            while let Some((position, &(_, action))) = stages.next_if(|(_, stage)| stage.0 == node)
            {
                let count_dropped = match action {
                    Action::Recheck => Node::count_failed_rechecks,
                    Action::Filter => Node::count_filtered,
                    Action::Project(_) => continue,
                };
                let passed = frame.passed[position];
                count_dropped(node, rows - passed);
                rows = passed;
                if Some(position) != self.last_filter {
                    frame.passed[position] = 0;
                }
            }
            is_called |= node == self.top;
            node.count_returned(rows - usize::from(is_called && outcome.has_row()));
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let Totals { source, taken, reached_sink, returned } = self.totals.get();
        for (path, rows) in [
            (source, taken),
            (Some(Path::Filter), taken - reached_sink),
            (self.sink.path(), reached_sink - returned),
            (Some(Path::Return), returned),
        ] {
            path.inspect(|path| path.add(rows as u64));
        }
    }
}
