//! A pipeline as one Program: a loop that takes each row from its source through to its sink.
//!
//! Each row goes through the same steps in the same order as in the executor, and the loop stops at
//! the first row that it has to return. So nothing is evaluated that would not have been.

mod aggregate;
mod ahead;
mod batch;
mod distinct;
mod filter;
mod group_cache;
mod hash_build;
mod hashing;
mod heap_pages;
mod join;
mod merge;
mod nested_loop;
mod probe;
mod project;
mod pull;
mod sort;
mod tally;

use jit_program::{
    Address, Builder, Comparison, Entry, Exit, Field, Helper, Nullable, Outcome, Path, Place,
    Program, Value,
};
use pgrx::pg_sys::ExprContext;

use self::ahead::Verdicts;
use self::join::OpenJoin;
pub use self::tally::{Count, Tally};
use super::rows::{Output, Row, RowId, StoredRow};
use super::{Bound, Decoder, Features};
use crate::kernels::LazyShelves;
use crate::pg::node::Node;
use crate::pg::node::grouper::Grouper;
use crate::pg::step::{Kind, Slot, Step, server};
use crate::plan::stage::Work;
use crate::plan::{Body, Pipeline, Sink, Source};

/// What the driver has made for a pipeline's code to work on.
pub struct State {
    pub frame: Address,
    /// The context for what a row of the source allocates.
    pub row_memory: Address,
    pub sink: SinkState,
}

pub struct SinkState {
    /// A hash build's `TableBuilder`, the `Feeder` of a sort that it fills, or else the flag that it takes rows.
    pub own: Address,
    pub sets: Vec<SetState>,
}

/// For one grouping set. See `src/pg/node/grouper.rs`.
pub struct SetState {
    pub cache: Address,
    pub grouper: Address,
    pub row: Address,
    pub spilled_row: Address,
    pub context: Address,
}

impl SetState {
    pub fn new(grouper: Grouper, cache: Address) -> Self {
        let (row, spilled_row, context) = (grouper.row(), grouper.spilled_row(), grouper.context());
        Self { cache, grouper: grouper.0, row, spilled_row, context }
    }
}

/// What an expression of a pipeline is evaluated for.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Purpose {
    /// To drop the row, to fill the columns of another, or to advance aggregate states.
    Effect,
    Value,
    /// To learn what it would give. A path on which a fast path fails is given up.
    Guess,
}

/// What the decoder keeps while an expression is one of a pipeline's.
pub(super) struct Fused {
    pub purpose: Purpose,
    /// The slot in which it expects the row from below, and whether it also reads an inner one.
    pub input: Slot,
    pub has_inner: bool,
    /// The paths on which the row has failed a clause.
    pub failed: Vec<Path>,
    /// Those on which a guess has come to nothing.
    pub given_up: Vec<Path>,
    /// A projection's columns so far.
    pub outputs: Vec<Output>,
    pub result: Nullable,
}

/// The loop, at the row that is being decoded.
struct RowLoop<'a> {
    decoder: Decoder<'a>,
    pipeline: &'a Pipeline,
    frame: Value,
    index: Value,
    /// The joins that have paired the row, from the bottom up.
    open_joins: Vec<OpenJoin<'a>>,
    /// The paths that are done with the innermost pair, or else with the source's row.
    finished: Vec<Path>,
    counts: Vec<Count>,
    /// The frame's counter that each row on the current path is in. `None` for that of the source.
    counter: Option<Option<usize>>,
    verdicts: Option<Verdicts>,
}

/// Also gives what the counters of the frame stand for.
pub fn decode(
    pipeline: &Pipeline,
    state: State,
    features: Features,
    shelves: &LazyShelves,
) -> (Program, Bound, Vec<Count>) {
    let mut decoder = Decoder::new(Entry::Pipeline, features, shelves);
    let frame = decoder.b.bind(state.frame);
    let [first, end] =
        [Field::FrameRow, Field::FrameEnd].map(|it| decoder.b.load(Place::of(frame, it)));
    let (open_joins, finished, counts) = Default::default();
    let mut each = RowLoop {
        decoder,
        pipeline,
        frame,
        index: first,
        open_joins,
        finished,
        counts,
        counter: Some(None),
        verdicts: None,
    };
    if let Source::HeapPages(heap) = pipeline.source {
        each.prefetch_for_probes(heap, [first, end]);
        each.prefetch_for_groups(heap, [first, end], &state.sink);
    }

    let b = &mut each.decoder.b;
    let (head, [index]) = b.begin_loop([first]);
    let is_exhausted = b.compare(Comparison::Ge, index, end);
    let exhausted = b.split(is_exhausted);
    let row_memory = b.bind(state.row_memory);
    each.index = index;
    each.leave_before_row(exhausted, Outcome::Exhausted);
    each.begin_row(row_memory);
    let (row, hash) = match pipeline.source {
        Source::HeapPages(heap) => (each.row_of_page(heap), None),
        Source::Pull(pull) => (each.pulled_row(pull), None),
        Source::Batch(join) => {
            let (row, hash) = each.saved_row(join);
            (row, Some(hash))
        }
    };
    each.through_nodes(row, hash, &state);
    while let Some(open) = each.open_joins.pop() {
        each.close_join(open);
    }

    let RowLoop { mut decoder, finished, counts, .. } = each;
    decoder.b.meet(finished);
    if decoder.b.is_reachable() {
        let next = decoder.b.offset(index, 1);
        decoder.b.repeat(head, &[next]);
    }
    let (program, bound) = decoder.finish();
    (program, bound, counts)
}

impl<'a> RowLoop<'a> {
    fn begin_row(&mut self, row_memory: Value) {
        // Only a join goes on in other memory.
        if self.pipeline.stages.iter().any(|stage| stage.join().is_some()) {
            self.use_memory(row_memory);
        } else {
            self.decoder.b.helper(Helper::ResetRowMemory, &[row_memory]);
        }
        self.decoder.b.helper(Helper::CheckInterrupts, &[]);
    }

    /// `hash` is that of the first join's outer row, if the source has it. `None` if no row gets through.
    fn through_nodes(
        &mut self,
        source_row: RowId,
        mut hash: Option<Value>,
        state: &State,
    ) -> Option<()> {
        let (pipeline, mut row) = (self.pipeline, source_row);
        let mut sieves = pipeline.sieves();
        for &node in &pipeline.nodes {
            let mut inner = None;
            for stage in pipeline.stages.iter().filter(|stage| stage.node == node) {
                match &stage.work {
                    Work::Join(join) => {
                        sieves.drain(..).for_each(|early| self.sieve(source_row, &early));
                        self.counter = None;
                        inner = Some(self.join(row, join, hash.take())?);
                    }
                    Work::Recheck(qual) => self.in_node(node, qual).recheck(row, qual, node),
                    Work::Filter(qual) => self.in_node(node, qual).filter(row, inner, qual, node),
                    Work::Project(body, projection) => {
                        row = self.in_node(node, body).project(row, inner, body, *projection)
                    }
                }
                // A qual may be known to fail.
                if !self.decoder.b.is_reachable() {
                    return None;
                }
            }
            self.count_returned(node);
        }
        match &pipeline.sink {
            Sink::Return => self.return_row(row),
            Sink::Aggregate(aggregate) => self.aggregate(row, aggregate, &state.sink),
            Sink::HashBuild(build) => self.hash_build(row, build, state.sink.own),
            Sink::Sort(input) => self.sort(row, input, state.sink.own),
            Sink::Unique(node, keys) => self.unique(row, *node, keys, state.sink.own),
            Sink::SetOperation(input) => self.count_in_set(row, *input, &state.sink.sets[0]),
        }
        Some(())
    }

    fn in_node(&mut self, node: Node, body: &Body) -> &mut Self {
        // The source's own memory may hold the row, and is reset before that is fetched.
        let is_source = self.pipeline.source.scan().is_some_and(|scan| scan.node() == node);
        self.enter(node.context(), body.uses_context() && !is_source);
        self
    }

    /// Goes on in a node's `ExprContext`, and perhaps frees what the last row has left there.
    fn enter(&mut self, context: *mut ExprContext, resets: bool) {
        let Decoder { b, context: current, .. } = &mut self.decoder;
        *current = b.bind(Address::from(context));
        if resets {
            let memory = b.load(Place::of(*current, Field::TupleMemory));
            b.helper(Helper::ResetRowMemory, &[memory]);
        }
    }

    /// Frees what is in a memory context, and has the next allocations go there.
    fn use_memory(&mut self, memory: Value) {
        let current = self.current_memory();
        self.decoder.b.store(current, memory);
        self.decoder.b.helper(Helper::ResetRowMemory, &[memory]);
    }

    fn current_memory(&mut self) -> Place {
        Place::of(self.decoder.b.bind(server::current_memory()), Field::Word)
    }

    /// Decodes an expression that has not been refused.
    fn evaluate(
        &mut self,
        row: RowId,
        inner: Option<RowId>,
        body: &'a Body,
        purpose: Purpose,
    ) -> Fused {
        let (decoder, steps) =
            (&mut self.decoder, body.steps.as_ref().expect("it would be called"));
        decoder.scope.values_mut().for_each(|each| *each = row);
        decoder.scope[Slot::Inner] = inner.unwrap_or(row);
        decoder.state = decoder.b.bind(steps.state);
        let (failed, outputs, has_inner) = (Vec::new(), Vec::new(), inner.is_some());
        decoder.stage = Some(Fused {
            purpose,
            input: body.input,
            has_inner,
            failed,
            given_up: Vec::new(),
            outputs,
            result: Nullable::NULL,
        });
        decoder.prepare_clause(&steps.steps);
        decoder.expression(steps);
        decoder.stage.take().expect("it has just been set")
    }

    /// Ends the current path, on which the row is for the node above. What a projection has
    /// computed goes along, because evaluating it again would repeat its effects.
    fn return_row(&mut self, row: RowId) {
        let slot = match self.decoder.row(row) {
            // The driver fills the scan's slot whatever is returned, for WHERE CURRENT OF.
            Row::Stored(StoredRow { slot, filling: (Helper::FillSlot, _), .. }) => *slot,
            _ => self.decoder.put_in_slot(row),
        };
        self.return_slot(slot);
    }

    fn return_slot(&mut self, slot: Value) {
        self.suspend_joins();
        let b = &mut self.decoder.b;
        b.store(Place::of(self.frame, Field::FrameReturned), slot);
        let exit = Self::leave_after_row(b, self.frame, self.index, Outcome::Returned);
        b.exit(exit);
    }

    /// The exit of a path on which the loop has taken the row at `index`.
    fn leave_after_row(b: &mut Builder, frame: Value, index: Value, outcome: Outcome) -> Exit {
        let next = b.offset(index, 1);
        b.store(Place::of(frame, Field::FrameRow), next);
        Exit::Yield(outcome)
    }

    /// Returns the row on another path, if there is one.
    fn return_row_on(&mut self, path: Option<Path>, row: RowId) {
        let Some(path) = path else { return };
        let rest = self.decoder.b.suspend();
        self.decoder.b.resume(path);
        self.return_row(row);
        self.decoder.b.meet(rest);
    }

    /// Ends a path, if there is one, on which the loop has not taken a row.
    fn leave_before_row(&mut self, path: Option<Path>, outcome: Outcome) {
        self.decoder.b.end(path, |b| {
            b.store(Place::of(self.frame, Field::FrameRow), self.index);
            Exit::Yield(outcome)
        });
    }
}

impl Decoder<'_> {
    /// Prepares the columns that the steps up to the next clause's end read, and no more.
    fn prepare_clause(&mut self, steps: &[Step]) {
        let clause = steps.iter().take_while(|step| !matches!(step.kind, Kind::Qual { .. }));
        let read = clause
            .filter(|step| !matches!(step.kind, Kind::AssignColumn { .. }))
            .filter_map(Step::column);
        self.prepare_all(read.map(|(slot, index)| (self.scope[slot], index)).collect());
    }

    /// A row that fails a clause is done with. One that passes goes on to the steps in `rest`.
    pub(super) fn end_clause(&mut self, fails: Value, rest: &[Step]) {
        let failed = self.b.split(fails);
        self.stage.as_mut().expect("the qual is a pipeline's").failed.extend(failed);
        if self.b.is_reachable() {
            self.prepare_clause(rest);
        }
    }
}
