//! What has been done for each node of a plan in this process, for `EXPLAIN (JIT_PROVIDER)`.

use rustc_hash::FxHashMap;

use super::query::{self, Query};
use crate::pg::context::Executor;
use crate::pg::node::Node;
use crate::plan::Site;
use crate::tier::Policy;

pub type Report = FxHashMap<Node, Share>;

#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Tier {
    #[default]
    Interpreter,
    StandIn,
    Stencils,
    Llvm,
}

#[derive(Default)]
pub struct Share {
    /// Counted from one. A sink may have several.
    pub pipelines: Vec<usize>,
    /// The best that has taken rows.
    pub tier: Tier,
    pub rows: u64,
}

impl Share {
    /// A stand-in returns the rows of a node that a pipeline may have filled, and counts only without one.
    fn add(&mut self, tier: Tier, rows: u64) {
        if rows > 0 && (tier > Tier::StandIn || self.rows == 0) {
            self.tier = self.tier.max(tier);
            self.rows += rows;
        }
    }
}

/// # Safety
/// `root` is the topmost node of an executor whose JIT provider is this one, and that is not running.
pub unsafe fn of_plan(root: Node) -> Report {
    let mut report = Report::default();
    // SAFETY: as the caller promises.
    let executor = unsafe { Executor::new(root.executor()) };
    // SAFETY: the executor outlasts this call.
    let query = executor.has_jit().then(|| unsafe { Query::of(executor) });
    let Some((drivers, stand_ins)) = query.and_then(Query::running) else {
        // A run that is short is over before its plan is walked.
        let sites = query::walk(root).sites;
        number(&mut report, sites.iter().filter(|site| query::gets_loop(site, Policy::current())));
        return report;
    };
    number(&mut report, drivers.iter().map(|driver| driver.site()));
    for leg in drivers.iter().flat_map(|driver| driver.legs()) {
        let Some((code, rows)) = leg.work() else { continue };
        let tier = if code.is_stitched { Tier::Stencils } else { Tier::Llvm };
        rows.for_each(|(node, rows)| report.entry(node).or_default().add(tier, rows as u64));
    }
    for (node, rows) in stand_ins.rows() {
        report.entry(node).or_default().add(Tier::StandIn, rows);
    }
    report
}

fn number<'a>(report: &mut Report, sites: impl Iterator<Item = &'a Site>) {
    for (number, site) in (1..).zip(sites) {
        site.members().for_each(|node| report.entry(node).or_default().pipelines.push(number));
    }
}
