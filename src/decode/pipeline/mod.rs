//! A pipeline as one Program: a loop that takes each row from its source through to its sink.
//!
//! Each row goes through the same steps in the same order as in the executor, and the loop stops at
//! the first row that it has to return. So nothing is evaluated that would not have been.

mod aggregate;
mod filter;
mod heap_pages;
mod project;
mod pull;
mod sieve;

use jit_program::{
    Address, Comparison, Entry, Exit, Field, Helper, Outcome, Path, Place, Program, Value,
};
use pgrx::pg_sys::ExprContext;

use super::rows::{Output, Row, RowId};
use super::{Bound, Decoder, Features};
use crate::kernels::LazyShelves;
use crate::pg::step::{Kind, Slot, Step, Steps};
use crate::plan::stage::Action;
use crate::plan::{Pipeline, Sink, Source, Stage};

/// What the driver has made for a pipeline's code to work on.
#[derive(Clone, Copy)]
pub struct State {
    pub frame: Address,
    /// The context that is current while the code runs, and that it resets for each row.
    pub row_memory: Address,
    /// The `GroupTable` or the `HashBits` of a sink that has one.
    pub sink: Address,
}

/// What the decoder keeps while an expression is one of a pipeline's.
pub(super) struct Fused {
    pub input: Slot,
    /// The paths on which the row has failed a clause.
    failed: Vec<Path>,
    /// A projection's columns so far.
    pub outputs: Vec<Output>,
    /// The aggregate states of the row's group.
    pub states: Value,
}

/// The loop, at the row that is being decoded.
struct RowLoop<'a> {
    decoder: Decoder<'a>,
    frame: Value,
    index: Value,
    /// The paths that are done with the row.
    finished: Vec<Path>,
}

pub fn decode(
    pipeline: &Pipeline,
    state: State,
    features: Features,
    shelves: &LazyShelves,
) -> (Program, Bound) {
    let layout = match pipeline.source {
        Source::HeapPages(heap) => Some(heap.scan().row_type().layout()),
        Source::Pull(_) => None,
    };
    let mut decoder = Decoder::new(Entry::Pipeline, features, shelves);
    let b = &mut decoder.b;
    let frame = b.bind(state.frame);
    let [first, end] = [Field::FrameRow, Field::FrameEnd].map(|it| b.load(Place::of(frame, it)));
    let (head, [index]) = b.begin_loop([first]);
    let is_exhausted = b.compare(Comparison::Ge, index, end);
    let exhausted = b.split(is_exhausted);
    let row_memory = b.bind(state.row_memory);
    b.helper(Helper::ResetRowMemory, &[row_memory]);
    b.helper(Helper::CheckInterrupts, &[]);

    let mut each = RowLoop { decoder, frame, index, finished: Vec::new() };
    each.leave_before_row(exhausted, Outcome::Exhausted);
    let row = match (pipeline.source, &layout) {
        (Source::HeapPages(heap), Some(layout)) => {
            each.row_of_page(heap, layout, pipeline.source_width())
        }
        (Source::Pull(pull), _) => each.pulled_row(pull, pipeline),
        (Source::HeapPages(_), None) => unreachable!("its layout has been read"),
    };
    each.through_stages(row, pipeline, state);

    let RowLoop { mut decoder, finished, .. } = each;
    decoder.b.meet(finished);
    if decoder.b.is_reachable() {
        let next = decoder.b.offset(index, 1);
        decoder.b.repeat(head, &[next]);
    }
    decoder.finish()
}

impl<'a> RowLoop<'a> {
    fn through_stages(&mut self, mut row: RowId, pipeline: &'a Pipeline, state: State) {
        let source = pipeline.source.scan().map(|scan| scan.node());
        for (position, stage @ Stage { node, body, .. }) in pipeline.stages.iter().enumerate() {
            // The source's own memory may hold the row, and is reset before that is fetched.
            self.enter(node.context(), body.uses_context() && Some(*node) != source);
            match stage.action {
                Action::Recheck => self.recheck(row, body, position),
                Action::Filter => self.filter(row, body, position),
                Action::Project(projection) => row = self.project(row, body, projection),
            }
            // A qual may be known to fail.
            if !self.decoder.b.is_reachable() {
                return;
            }
        }
        match &pipeline.sink {
            Sink::Return => self.return_row(row, Outcome::Returned),
            Sink::Aggregate(aggregate) => self.aggregate(row, aggregate, state.sink),
            Sink::Sieve(sieve) => self.sieve(row, sieve, state.sink),
        }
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

    /// Decodes an expression that reads `row` from its `input` slot.
    fn evaluate(&mut self, row: RowId, input: Slot, steps: &'a Steps, states: Value) -> Fused {
        let decoder = &mut self.decoder;
        decoder.scope.values_mut().for_each(|each| *each = row);
        decoder.state = decoder.b.bind(steps.state);
        decoder.stage = Some(Fused { input, failed: Vec::new(), outputs: Vec::new(), states });
        decoder.prepare_clause(&steps.steps);
        decoder.expression(steps);
        decoder.stage.take().expect("it has just been set")
    }

    /// Ends the current path, on which the row is for the node above. What a projection has
    /// computed goes along, because evaluating it again would repeat its effects.
    fn return_row(&mut self, row: RowId, outcome: Outcome) {
        let slot = match self.decoder.row(row) {
            // The driver fills the scan's slot whatever is returned, for WHERE CURRENT OF.
            Row::OnPage(row) => row.slot,
            _ => self.decoder.put_in_slot(row),
        };
        let b = &mut self.decoder.b;
        let next = b.offset(self.index, 1);
        b.store(Place::of(self.frame, Field::FrameReturned), slot);
        b.store(Place::of(self.frame, Field::FrameRow), next);
        b.exit(Exit::Yield(outcome));
    }

    /// Likewise for another path, if there is one.
    fn return_row_on(&mut self, path: Option<Path>, row: RowId, outcome: Outcome) {
        let Some(path) = path else { return };
        let rest = self.decoder.b.suspend();
        self.decoder.b.resume(path);
        self.return_row(row, outcome);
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
        let columns = clause.filter_map(|step| match step.kind {
            Kind::Column { index, .. } => Some(index),
            _ => None,
        });
        self.prepare(self.scope[Slot::Scan], &Vec::from_iter(columns));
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
