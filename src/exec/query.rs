//! All that we keep for one executor run. Its `JitContext` owns it.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use pgrx::pg_sys::{PlanState, TupleTableSlot};

use super::driver::Driver;
use super::stand_in::StandIns;
use super::workshop::Workshop;
use crate::code::Decoded;
use crate::pg::context::Executor;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::node::stand_in::StandIn;
use crate::plan::{self, Findings, Site};
use crate::settings;
use crate::stats::Fallback;
use crate::tier::{Policy, policy};

#[derive(Default)]
pub struct Query {
    pub workshop: Rc<Workshop>,
    /// Set by the one walk of the plan.
    pipelines: OnceCell<Pipelines>,
    /// The expressions that were decoded as they were offered, in eager mode or for `explain()`.
    pub offered: RefCell<Vec<(Expr, Result<Decoded, Fallback>)>>,
}

#[derive(Default)]
struct Pipelines {
    drivers: Vec<Rc<Driver>>,
    /// By the number of its node: each port's driver, and its position there.
    ports: Vec<Option<(Rc<Driver>, usize)>>,
    stand_ins: StandIns,
}

impl Query {
    /// Can raise an ERROR.
    ///
    /// # Safety
    /// The executor outlives the result.
    #[inline]
    pub unsafe fn of<'a>(executor: Executor) -> &'a Self {
        // SAFETY: as the caller promises, and we give an executor no other payload.
        unsafe { executor.payload() }
    }

    /// Walks the plan, unless that has been done, and has each site watched.
    ///
    /// # Safety
    /// The executor is running, and no expression that has compiled code is being evaluated.
    pub unsafe fn watch_sites(&self, executor: Executor, policy: Policy) {
        if self.pipelines.get().is_some() {
            return;
        }
        // Before its run, an executor evaluates only what prunes partitions.
        let Some(root) = executor.root() else { return };
        let found = self.workshop.guarded(executor, |programs| {
            // SAFETY: the executor has started.
            let pipelines = self.find(walk(unsafe { Node::new(root) }), policy);
            for (expr, decoded) in self.offered.take() {
                if let (Ok(decoded), true) =
                    (decoded, self.workshop.covered.borrow().contains(&expr.address()))
                {
                    programs.remove_from_batch(decoded);
                }
            }
            Ok(pipelines)
        });
        let pipelines = found.map_err(Fallback::count).unwrap_or_default();
        let pipelines = self.pipelines.get_or_init(|| pipelines);
        // SAFETY: the query keeps both, where the two entries find them. A driver takes a stand-in
        // for the node's own function.
        unsafe {
            pipelines.stand_ins.route(jit_stand_in_row);
            pipelines.drivers.iter().for_each(|driver| driver.watch());
        }
    }

    /// What the walk has set up, if there has been one.
    #[cfg(since_pg18)]
    pub fn running(&self) -> Option<(&[Rc<Driver>], &StandIns)> {
        self.pipelines.get().map(|pipelines| (&pipelines.drivers[..], &pipelines.stand_ins))
    }

    fn find(&self, Findings { sites, stand_ins }: Findings, policy: Policy) -> Pipelines {
        let mut pipelines = Pipelines { stand_ins: StandIns::new(stand_ins), ..Default::default() };
        for site in sites {
            site.left.iter().for_each(|(_, refusal)| refusal.count());
            if !gets_loop(&site, policy) {
                continue;
            }
            self.workshop.covered.borrow_mut().extend(site.expressions().map(Expr::address));
            let driver = Rc::new(Driver::new(site, Rc::clone(&self.workshop), policy, next_row));
            for (position, node) in driver.ports() {
                pipelines.ports.resize(pipelines.ports.len().max(node.number() + 1), None);
                pipelines.ports[node.number()] = Some((Rc::clone(&driver), position));
            }
            pipelines.drivers.push(driver);
        }
        pipelines
    }
}

pub fn allows_pipelines(node: Node) -> bool {
    // SAFETY: a node's executor outlives it.
    settings::compile_scans() && unsafe { Executor::new(node.executor()) }.may_deform()
}

/// Leaving a loop for each row costs more than the scan's own function. Its projection still gets code.
pub fn gets_loop(site: &Site, policy: Policy) -> bool {
    site.is_open() && !(policy == Policy::Adaptive && site.returns_every_row())
}

pub fn walk(root: Node) -> Findings {
    if allows_pipelines(root) { plan::walk(root) } else { Findings::default() }
}

/// Runs as an executor is about to. Can raise an ERROR.
///
/// # Safety
/// `root` is the executor's topmost node.
pub unsafe fn before_run(root: *mut PlanState) {
    // SAFETY: as the caller promises.
    unsafe {
        let (node, policy) = (Node::new(root), Policy::current());
        let executor = Executor::new(node.executor());
        if policy.walks_at_start(node.estimated_cost()) && policy::is_stack_shallow() {
            let query = Query::of(executor);
            executor.set_root(root);
            query.watch_sites(executor, policy);
        } else {
            executor.set_root(root);
        }
    }
}

/// # Safety
/// The node has been routed by its query, which outlasts the result.
#[inline]
unsafe fn pipelines_of<'a>(node: Node) -> &'a Pipelines {
    // SAFETY: as the caller promises.
    unsafe {
        let query = Executor::new(node.executor()).existing_payload::<Query>();
        query.pipelines.get().unwrap_unchecked()
    }
}

unsafe extern "C-unwind" fn next_row(node: *mut PlanState) -> *mut TupleTableSlot {
    // SAFETY: only a driver of this node's query routes it here.
    unsafe {
        let node = Node::new(node);
        let (driver, position) =
            pipelines_of(node).ports.get_unchecked(node.number()).as_ref().unwrap_unchecked();
        driver.next_row(*position)
    }
}

/// `Node::is_stock` knows it by its name.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_stand_in_row(node: *mut PlanState) -> *mut TupleTableSlot {
    // SAFETY: only the nodes that have a stand-in are routed here.
    unsafe { StandIn::next_row(jit_stand_in_of(node)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_stand_in_of(node: *mut PlanState) -> *mut StandIn {
    // SAFETY: it is asked only for a node that has one.
    unsafe {
        let node = Node::new(node);
        pipelines_of(node).stand_ins.of(node)
    }
}
