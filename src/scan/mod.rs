//! Compiled scans: one loop over a heap page in place of a Seq Scan's qual, its projection, and
//! the transitions of the Agg node above it.
#![allow(unsafe_code)]

mod driver;
mod grouping;
mod plan;
mod tally;

use std::collections::HashMap;

use jit_llvm::Options;
use pgrx::pg_sys::{NodeTag, PlanState};

pub use self::driver::{Driver, bridge};
use self::grouping::Grouping;
pub use self::plan::Plan;
use crate::decode::{self, Features};
use crate::pg::agg_node::Agg;
use crate::pg::scan::SeqScan;
use crate::run::{Decoded, Run};
use crate::stats::Fallback;

/// The scans of one executor run. Generated code and the executor hold addresses in these, so
/// each is allocated by itself, and reached only through its pointer.
#[derive(Default)]
pub struct Scans {
    /// By plan node number.
    drivers: Vec<Option<*mut Driver>>,
    groupings: Vec<*mut Grouping>,
    /// The Agg nodes whose scans have not been looked for yet.
    unexamined: Vec<Agg>,
    consumers: HashMap<SeqScan, Consumer>,
}

/// The Agg node that takes a scan's rows.
#[derive(Clone)]
struct Consumer {
    node: Agg,
    grouping: *mut Grouping,
    appends: Vec<*mut PlanState>,
}

impl Scans {
    /// A node does not know its parent, so each Agg node is noted as it is initialised.
    pub fn note(&mut self, node: Agg) {
        self.unexamined.push(node);
    }

    fn consumer(&mut self, scan: SeqScan) -> Option<Consumer> {
        for node in std::mem::take(&mut self.unexamined) {
            let scans = node.scans();
            if !scans.is_empty() {
                let grouping = Box::into_raw(Box::new(Grouping::new(node)));
                self.groupings.push(grouping);
                self.consumers.extend(
                    scans
                        .into_iter()
                        .map(|(scan, appends)| (scan, Consumer { node, grouping, appends })),
                );
            }
        }
        self.consumers.get(&scan).cloned()
    }

    /// A scan's driver, unless it already has one.
    pub fn adopt(&mut self, scan: SeqScan) -> Option<*mut Driver> {
        let number = scan.number();
        self.drivers.resize(self.drivers.len().max(number + 1), None);
        let vacant = &mut self.drivers[number];
        vacant.is_none().then(|| *vacant.insert(Box::into_raw(Box::new(Driver::new(scan)))))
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
            self.groupings.iter().for_each(|&grouping| drop(Box::from_raw(grouping)));
        }
    }
}

/// Decides what goes into a scan's loop, and decodes that into the run if there is anything.
pub fn add(
    run: &mut Run,
    driver: &mut Driver,
    options: Options,
) -> (Plan, Option<Result<Decoded, Fallback>>) {
    let consumer = run.scans.consumer(driver.scan);
    let plan = Plan::new(driver.scan, consumer.as_ref());
    let decoded = plan.pipeline.as_ref().map(|pipeline| {
        driver.prepare(pipeline, consumer);
        let features = Features { deform: true, symbols: options.inline };
        run.add(NodeTag::T_SeqScan, options, || {
            Ok(decode::scan::decode(pipeline, &raw mut *driver as usize, features))
        })
    });
    (plan, decoded)
}
