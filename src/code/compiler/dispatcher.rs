//! Gives orders to LLVM's processes, sees their deaths through, and puts their objects in the cache.
//! It never waits.

use std::time::{Duration, Instant};

use itertools::Itertools;
use jit_llvm::Object;

use super::channel::Interest;
use super::order::{Order, Outcome, Product, Receipt, Task, Urgency};
use super::process::Process;
use crate::pg::log;
use crate::stats::{Counter, Fallback};
use crate::store;

/// Beyond so many background orders, the least valuable is dropped. Its claim will run out.
const LONGEST_QUEUE: usize = 256;
/// The process limits its own CPU time. This is for one that has been stopped.
const LONGEST_TASK: Duration = Duration::from_secs(300);

/// A process cannot take back its niceness, so what is awaited has a lane of its own.
pub struct Dispatcher {
    awaited: Lane,
    background: Lane,
}

#[derive(Default)]
struct Lane {
    gives_way: bool,
    waiting: Vec<Order>,
    running: Option<Attempt>,
    process: Option<Process>,
}

struct Attempt {
    order: Order,
    started: Instant,
    has_killed: bool,
}

impl Default for Dispatcher {
    fn default() -> Self {
        Self { awaited: Lane::default(), background: Lane { gives_way: true, ..Lane::default() } }
    }
}

impl Dispatcher {
    pub fn submit(&mut self, order: Order) {
        if order.urgency == Urgency::Awaited {
            return self.awaited.waiting.push(order);
        }
        let waiting = &mut self.background.waiting;
        waiting.retain(|earlier| earlier.keys != order.keys);
        waiting.push(order);
        if waiting.len() > LONGEST_QUEUE {
            let least = values(waiting).into_iter().position_min_by(f32::total_cmp);
            waiting.swap_remove(least.unwrap_or_default());
        }
    }

    /// Drops the awaited orders that have not been begun, and that nobody waits for any more.
    pub fn withdraw(&mut self, is_abandoned: impl Fn(u64) -> bool) {
        self.awaited.waiting.retain(|order| !is_abandoned(order.id));
    }

    /// Does what can be done now.
    pub fn advance(&mut self) -> Vec<Receipt> {
        let lanes = [&mut self.awaited, &mut self.background];
        lanes.into_iter().flat_map(|lane| std::iter::from_fn(|| lane.advance())).collect()
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest> {
        let processes =
            [&self.awaited, &self.background].into_iter().flat_map(|lane| &lane.process);
        processes.map(|process| process.channel.interest())
    }

    /// By when [`Self::advance`] is to be called even if nothing happens.
    pub fn patience(&self) -> Option<Duration> {
        (self.awaited.running.is_some() || self.background.running.is_some())
            .then_some(LONGEST_TASK)
    }
}

/// What each order's Program has earned so far, for each unit of its price.
fn values(orders: &[Order]) -> Vec<f32> {
    let all = |store: &mut jit_cache::Store<'_>| {
        let value = |order: &Order| match order.urgency {
            Urgency::Background(price) => store.earnings(order.keys[0]).div_duration_f32(price),
            Urgency::Awaited => 0.0,
        };
        orders.iter().map(value).collect()
    };
    store::with(store::PATIENCE, all).unwrap_or_default()
}

impl Lane {
    /// Gives the next receipt, if an order is over.
    fn advance(&mut self) -> Option<Receipt> {
        let (order, outcome) = loop {
            let answer = self.process.as_mut().map(|process| process.channel.receive());
            let is_late =
                self.running.as_ref().is_some_and(|it| it.started.elapsed() >= LONGEST_TASK);
            let attempt = match answer {
                Some(Ok(Some(outcome))) => break (self.running.take()?.order, outcome),
                Some(Ok(None)) | None if self.running.is_none() => self.next()?,
                Some(Ok(None)) if !is_late => return None,
                _ => match self.bury() {
                    None => continue,
                    Some(Ok(attempt)) => attempt,
                    Some(Err(failure)) => break failure,
                },
            };
            if let Err(error) = self.begin(&attempt.order.task) {
                let detail = format!("LLVM's process could not be started: {error}");
                break (attempt.order, Err((Fallback::NoCompiler, detail)));
            }
            self.running = Some(attempt);
        };
        record(&order, &outcome);
        Some(Receipt { id: order.id, outcome })
    }

    /// What is awaited goes in its order, and the rest by its value.
    fn next(&mut self) -> Option<Attempt> {
        self.waiting.first()?;
        let best = self
            .gives_way
            .then(|| values(&self.waiting).into_iter().position_max_by(f32::total_cmp));
        let order = self.waiting.remove(best.flatten().unwrap_or(0));
        Some(Attempt { order, started: Instant::now(), has_killed: false })
    }

    fn begin(&mut self, task: &Task) -> std::io::Result<()> {
        let process = match &mut self.process {
            Some(process) => process,
            none => none.insert(Process::start(self.gives_way)?),
        };
        match process.channel.send(task) {
            // That the process has ended will show when it is next read from.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            sent => sent,
        }
    }

    /// For a process that has ended or must. Gives what it was doing, to be tried again or not.
    fn bury(&mut self) -> Option<Result<Attempt, (Order, Outcome)>> {
        let status = self.process.take().and_then(|mut process| process.end());
        let mut attempt = Attempt { started: Instant::now(), ..self.running.take()? };
        // It has exited for being idle just as the task came.
        if status.is_some_and(|status| status.success()) {
            return Some(Ok(attempt));
        }
        let how = status.map_or("an unknown status".into(), |status| status.to_string());
        let detail = format!("LLVM's process has ended with {how}");
        if std::mem::replace(&mut attempt.has_killed, true) {
            return Some(Err((attempt.order, Err((Fallback::CompilerAborted, detail)))));
        }
        log::note(&format!("jit_provider compiles again, without inlining: {detail}"));
        Fallback::CompilerAborted.count();
        // Damaged bitcode can crash LLVM in any phase, and must only cost its inlining.
        if let Task::Compile(request) = &mut attempt.order.task {
            request.options.inline = false;
        }
        Some(Ok(attempt))
    }
}

fn record(Order { id, keys, origin, .. }: &Order, outcome: &Outcome) {
    match outcome {
        // Code that is made to be shown is not work done for any query.
        Ok(Product::Object(Object { bytes, timings, calls, listing: None })) => {
            store::with(store::PATIENCE * 10, |store| {
                store.publish(keys, *id, bytes, timings.total(), *origin)
            });
            Counter::Compilations.add(keys.len() as u64);
            Counter::CompileMicroseconds.add(timings.total().as_micros() as u64);
            Counter::NativeCalls.add(calls.native);
            Counter::InlinedCalls.add(calls.inlined);
            Counter::PlainCalls.add(calls.plain);
        }
        // The second says nothing about the Programs, and the claims on them will run out.
        Ok(_) | Err((Fallback::NoCompiler, _)) => {}
        Err(_) => drop(store::with(store::PATIENCE * 10, |store| {
            keys.iter().for_each(|&key| store.fail(key))
        })),
    }
}
