//! Where one executor run decodes its expressions and pipelines, and keeps what they need.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jit_llvm::Options;
use jit_program::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::machine::Machine;
use super::sink::Sink;
use crate::code::{Decoded, Programs, compiler};
use crate::decode::{self, Features};
use crate::kernels::LazyShelves;
use crate::pg::context::Executor;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::server;
use crate::plan::{self, Pipeline, Site};
use crate::reserve;
use crate::stats::Fallback;
use crate::tier::{Checkpoint, Meter, policy};

/// Decoding is not even begun for an expression that is sure to be too large.
const MOST_STEPS: usize = 40_000;
/// More than decoding takes per step.
const DECODING_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct Workshop {
    programs: RefCell<Programs>,
    shelves: LazyShelves,
    /// By the node above. The members of an Append share their sink.
    sinks: RefCell<FxHashMap<Node, Sink>>,
    /// The expressions that are to give a pipeline time to take their calls.
    pub covered: RefCell<FxHashSet<Address>>,
}

impl Workshop {
    /// Runs `work` so that a panic costs no more than some code, and tells EXPLAIN the time.
    pub fn guarded<T>(
        &self,
        executor: Executor,
        work: impl FnOnce(&mut Programs) -> Result<T, Fallback>,
    ) -> Result<T, Fallback> {
        reserve::admit(0)?;
        let timed = || {
            let programs = &mut *self.programs.borrow_mut();
            let result = work(programs);
            executor.count_time(std::mem::take(&mut programs.spent));
            result
        };
        catch_unwind(AssertUnwindSafe(timed)).unwrap_or(Err(Fallback::Panic))
    }

    /// Makes a meter's checkpoint, for as long as that says to wait.
    ///
    /// # Safety
    /// A cancel ends the wait with an ERROR, so the callers own nothing.
    pub unsafe fn checkpoint(
        &self,
        executor: Executor,
        meter: &mut Meter,
        decode: impl Fn(&mut Programs, Options) -> Result<Option<Decoded>, Fallback>,
    ) {
        loop {
            let checkpoint = match policy::is_stack_shallow() {
                true => {
                    self.guarded(executor, |programs| meter.checkpoint(programs, executor, &decode))
                }
                false => Err(Fallback::DeepStack),
            };
            match checkpoint {
                Ok(Checkpoint::Over) => return,
                Ok(Checkpoint::Waiting) => compiler::wait(),
                Err(reason) => {
                    reason.count();
                    return meter.stop_seeking();
                }
            }
            // SAFETY: as the caller promises.
            unsafe { server::check_for_interrupts() };
        }
    }

    pub fn decode_expression(
        &self,
        programs: &mut Programs,
        expr: Expr,
        options: Options,
    ) -> Result<Decoded, Fallback> {
        if expr.step_count() > MOST_STEPS {
            return Err(Fallback::TooLarge);
        }
        reserve::admit(expr.step_count() * DECODING_BYTES)?;
        let features = Features { deform: expr.executor().may_deform(), symbols: options.inline };
        // SAFETY: an expression's node outlives it, and has its plan from the start.
        let title = unsafe { Node::new(expr.parent()) }.title();
        programs.add(title, options, || {
            let steps = expr.steps().ok_or(Fallback::UnknownStep)?;
            Ok(decode::expression(&steps, features, &self.shelves))
        })
    }

    /// Makes the state that a pipeline's code works on, and decodes it. `None` if it has no work.
    /// Can raise an ERROR.
    pub fn decode_pipeline(
        &self,
        programs: &mut Programs,
        site: &Site,
        pipeline: &mut Pipeline,
        options: Options,
    ) -> Result<Option<(Machine, Decoded)>, Fallback> {
        let sink = self.sink(site, pipeline);
        let fused = FxHashSet::from_iter(pipeline.fused_expressions().map(Expr::address));
        for called in site.expressions().map(Expr::address).filter(|it| !fused.contains(it)) {
            self.covered.borrow_mut().remove(&called);
        }
        if !pipeline.has_work() {
            return Ok(None);
        }
        let features = Features { deform: true, symbols: options.inline };
        let decode = |state| {
            let mut counts = Vec::new();
            let decoded = programs.add(pipeline_title(site), options, || {
                let (program, bound);
                (program, bound, counts) =
                    decode::pipeline::decode(pipeline, state, features, &self.shelves);
                Ok((program, bound))
            })?;
            Ok((decoded, counts))
        };
        Machine::new(site, pipeline, sink, decode).map(Some)
    }

    /// If its sink cannot be made, the pipeline returns its rows instead.
    fn sink(&self, site: &Site, pipeline: &mut Pipeline) -> Sink {
        let Some(consumer) = site.consumer.filter(|_| !matches!(pipeline.sink, plan::Sink::Return))
        else {
            return Sink::Return;
        };
        let known = self.sinks.borrow().get(&consumer.node()).cloned();
        match known.map_or_else(|| Sink::new(&pipeline.sink, &self.shelves), Ok) {
            Ok(sink) => self.sinks.borrow_mut().entry(consumer.node()).or_insert(sink).clone(),
            Err(refusal) => {
                pipeline.sink = plan::Sink::Return;
                pipeline.left.push((consumer.name(), refusal));
                Sink::Return
            }
        }
    }
}

/// What `explain()`, perf and gdb call a pipeline, such as `SeqScan loop`.
pub fn pipeline_title(site: &Site) -> String {
    format!("{} loop", site.nodes[0].title())
}
