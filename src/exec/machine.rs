//! A decoded pipeline with its state. It runs the code once.

use jit_program::{Frame, Outcome};
use pgrx::pg_sys::{MemoryContext, TupleTableSlot};

use super::counts::Counts;
use super::sink::{Readiness, Sink};
use super::source::Source;
use crate::code::Compiled;
use crate::decode::pipeline::{Count, State};
use crate::pg::memory;
use crate::pg::node::hash_join::{HashJoin, TableShape};
use crate::pg::node::{Node, Projection};
use crate::pg::raw::Produce;
use crate::plan::stage::Work;
use crate::plan::{Pipeline, Site};
use crate::stable::Stable;

type Code = unsafe extern "C-unwind" fn(bindings: *const usize) -> usize;

pub struct Machine {
    frame: Stable<Frame>,
    source: Source,
    row_memory: MemoryContext,
    projections: Vec<Projection>,
    /// What the code takes each join's table for.
    tables: Vec<(HashJoin, TableShape)>,
    sink: Sink,
    gains_on_returned_rows: bool,
    counts: Counts,
}

/// What one run of the code has come to.
#[derive(Clone, Copy)]
pub struct Run {
    pub outcome: Outcome,
    pub rows: usize,
}

impl Machine {
    /// `decode` is given what the code has to be bound to. Can raise an ERROR.
    pub fn new<T, E>(
        site: &Site,
        pipeline: &Pipeline,
        sink: Sink,
        decode: impl FnOnce(State) -> Result<(T, Vec<Count>), E>,
    ) -> Result<(Self, T), E> {
        let (frame, source) = (Stable::new(Frame::default()), Source::new(site.source));
        let row_memory = source.row_memory();
        let (decoded, counts) = decode(State {
            frame: frame.address(),
            row_memory: row_memory.into(),
            sink: sink.state(),
        })?;
        let projections = pipeline.stages.iter().filter_map(|stage| match stage.work {
            Work::Project(_, projection) => Some(projection),
            _ => None,
        });
        let probes = pipeline.stages.iter().filter_map(|stage| stage.join()?.probe());
        let machine = Self {
            frame,
            source,
            row_memory,
            projections: projections.collect(),
            tables: probes.map(|probe| (probe.node, probe.table)).collect(),
            sink,
            gains_on_returned_rows: pipeline.gains_on_returned_rows(),
            counts: Counts::new(site, counts),
        };
        Ok((machine, decoded))
    }

    #[inline]
    fn frame(&self) -> &Frame {
        // SAFETY: the code is not running.
        unsafe { &*self.frame.pointer() }
    }

    /// The row of the last run, if its outcome says that it has one.
    #[inline]
    pub fn returned(&self) -> *mut TupleTableSlot {
        std::ptr::with_exposed_provenance_mut(self.frame().returned.word())
    }

    pub fn rows_taken(&self) -> usize {
        self.counts.taken.get()
    }

    /// All the rows that one of its nodes has returned within the code.
    #[inline]
    pub fn rows_of(&self, node: Node) -> usize {
        self.counts.rows_of(node, self.frame())
    }
}

/// Any of these can raise an ERROR.
///
/// # Safety
/// They are called only while the top node is being asked for a row, each join needs an outer one,
/// and the code is not running.
impl Machine {
    /// Whether the code can and should take this call. It must be asked before each.
    #[inline]
    pub unsafe fn begin_call(&self) -> bool {
        let fits = |&(join, expected): &(HashJoin, TableShape)| {
            let table = join.table_shape();
            table.is_shared == expected.is_shared && table.has_batches <= expected.has_batches
        };
        // SAFETY: as the caller promises.
        unsafe {
            let is_wanted = match self.sink.catch_up() {
                Readiness::Absorbs => true,
                Readiness::Returns => self.gains_on_returned_rows,
                Readiness::Closed => false,
            };
            is_wanted && self.tables.iter().all(fits) && self.source.is_usable()
        }
    }

    /// Runs `code` on the source's next rows. `function` is the own one of the source's node.
    #[inline]
    pub unsafe fn run(&self, code: Compiled, function: Produce) -> Run {
        let frame = self.frame.pointer();
        // SAFETY: as the caller promises. The code is that of this pipeline, and no reference to
        // the frame is held while it runs.
        unsafe {
            if !self.source.offer_rows(&mut *frame, function) {
                return Run { outcome: Outcome::Ended, rows: 0 };
            }
            self.projections.iter().for_each(|projection| projection.free_copy());
            let first = (*frame).row;
            let entry = std::mem::transmute::<usize, Code>(code.address);
            let outcome = self.source.run(frame, || {
                let outcome = memory::within(self.row_memory, || entry(code.bindings));
                Outcome::from_repr(outcome).unwrap_unchecked()
            });
            let rows = (*frame).row - first;
            self.counts.add(&*frame, rows, outcome.has_row());
            self.sink.end_run();
            Run { outcome, rows }
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.counts.report(self.frame(), self.source.path(), self.sink.path());
    }
}
