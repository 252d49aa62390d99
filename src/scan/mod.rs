//! Compiled scans: one loop over a heap page in place of a Seq Scan's qual, its projection, and
//! the transitions of the Agg node above it, or the first test of a Hash Join.
#![allow(unsafe_code)]

mod driver;
mod grouping;
mod plan;
mod sieve;
mod tally;

use std::collections::HashMap;

use jit_llvm::Options;
use pgrx::pg_sys::{NodeTag, PlanState};

pub use self::driver::{Driver, bridge};
use self::grouping::Grouping;
pub use self::plan::Plan;
use self::sieve::Sieve;
use crate::decode::{self, Features};
use crate::kernels::LazyShelves;
use crate::pg::agg_node::Agg;
use crate::pg::hash_join::HashJoin;
use crate::pg::scan::{Feed, SeqScan};
use crate::run::{Decoded, Run};
use crate::stats::Fallback;

/// The scans of one executor run. Generated code and the executor hold addresses in these, so
/// each is allocated by itself, and reached only through its pointer.
#[derive(Default)]
pub struct Scans {
    /// By plan node number.
    drivers: Vec<Option<*mut Driver>>,
    sinks: Vec<Sink>,
    /// The nodes whose scans have not been looked for yet.
    unexamined: Vec<Parent>,
    consumers: HashMap<SeqScan, Consumer>,
}

/// A node that the scans below it can do some work for.
#[derive(Clone, Copy)]
pub enum Parent {
    Agg(Agg),
    Join(HashJoin),
}

impl Parent {
    pub fn scans(self) -> Vec<Feed> {
        match self {
            Self::Agg(node) => node.scans(),
            Self::Join(node) => node.scans(),
        }
    }
}

/// Such a node, with what its scans share.
#[derive(Clone, Copy)]
enum Sink {
    Agg(Agg, *mut Grouping),
    Join(HashJoin, *mut Sieve),
}

/// Where a scan's rows go.
#[derive(Clone)]
struct Consumer {
    sink: Sink,
    appends: Vec<*mut PlanState>,
}

impl Scans {
    /// A node does not know its parent, so each parent is noted as it is initialised.
    pub fn note(&mut self, parent: Parent) {
        self.unexamined.push(parent);
    }

    fn consumer(&mut self, scan: SeqScan, shelves: &LazyShelves) -> Option<Consumer> {
        for parent in std::mem::take(&mut self.unexamined) {
            let feeds = parent.scans();
            if !feeds.is_empty() {
                let sink = match parent {
                    Parent::Agg(node) => match Grouping::new(node, &shelves.memory) {
                        Some(grouping) => Sink::Agg(node, Box::into_raw(Box::new(grouping))),
                        None => continue,
                    },
                    Parent::Join(node) => {
                        Sink::Join(node, Box::into_raw(Box::new(Sieve::new(node, &shelves.memory))))
                    }
                };
                self.sinks.push(sink);
                let consumer = |Feed { scan, appends }| (scan, Consumer { sink, appends });
                self.consumers.extend(feeds.into_iter().map(consumer));
            }
        }
        self.consumers.get(&scan).cloned()
    }

    /// A scan's driver, unless it already has one, or another extension has wrapped it.
    pub fn adopt(&mut self, scan: SeqScan) -> Option<*mut Driver> {
        let number = scan.number();
        self.drivers.resize(self.drivers.len().max(number + 1), None);
        let vacant = &mut self.drivers[number];
        (vacant.is_none() && scan.is_stock())
            .then(|| *vacant.insert(Box::into_raw(Box::new(Driver::new(scan)))))
    }

    /// The driver of a scan that was adopted.
    #[inline]
    pub fn driver(&self, number: usize) -> Option<*mut Driver> {
        *self.drivers.get(number)?
    }
}

impl Drop for Scans {
    fn drop(&mut self) {
        // SAFETY: each came from a Box, and the executor runs no more.
        unsafe {
            self.drivers.iter().flatten().for_each(|&driver| drop(Box::from_raw(driver)));
            self.sinks.iter().for_each(|&sink| match sink {
                Sink::Agg(_, grouping) => drop(Box::from_raw(grouping)),
                Sink::Join(_, sieve) => drop(Box::from_raw(sieve)),
            });
        }
    }
}

/// Decides what goes into a scan's loop, and decodes that into the run if there is anything.
pub fn add(
    run: &mut Run,
    driver: &mut Driver,
    options: Options,
) -> (Plan, Option<Result<Decoded, Fallback>>) {
    let consumer = run.scans.consumer(driver.scan, &run.shelves);
    let plan = Plan::new(driver.scan, consumer.as_ref().map(|consumer| consumer.sink));
    let decoded = plan.pipeline.as_ref().map(|pipeline| {
        driver.prepare(pipeline, consumer);
        let features = Features { deform: true, symbols: options.inline };
        run.add(NodeTag::T_SeqScan, options, |shelves| {
            Ok(decode::scan::decode(pipeline, &raw mut *driver as usize, features, shelves))
        })
    });
    (plan, decoded)
}
