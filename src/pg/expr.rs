//! An `ExprState` that the executor has offered to us.

use std::ffi::c_void;

use pgrx::pg_sys::{self, Datum, EState, ExprContext, ExprState};

use super::agg_node::Agg;
use super::hash_join::HashJoin;
use super::scan::SeqScan;
use super::step::{Cell, Kind, Steps};
use super::{raw, read_step};

/// A bit of a plan's `jitFlags` that the server does not use. Unlike a global, it does not reach
/// the queries that planning and starting the statement may run.
pub(super) const ONLY_SHOWN: i32 = 1 << 30;

/// `ExprStateEvalFunc`.
pub type Evaluate =
    unsafe extern "C-unwind" fn(*mut ExprState, *mut ExprContext, *mut bool) -> Datum;

/// An `evalfunc`, and what it expects in `evalfunc_private`.
pub type Route = (Evaluate, *mut c_void);

/// The second half of an expression's [`Route`].
///
/// # Safety
/// `state` is the first argument of the route's function.
#[inline]
pub unsafe fn private<T>(state: *mut ExprState) -> *mut T {
    // SAFETY: as the caller promises.
    unsafe { (*state).evalfunc_private.cast() }
}

/// An expression that is set up for the interpreter, and so can always go back to it.
#[derive(Clone, Copy, Debug)]
pub struct Expr {
    state: *mut ExprState,
    /// Known only for one that we saw being readied.
    interpreter: Option<Evaluate>,
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state
    }
}

impl Expr {
    /// # Safety
    /// `state` is fully built, has a parent, and outlives the result.
    pub unsafe fn ready(state: *mut ExprState) -> Self {
        // SAFETY: this leaves the interpreter proper in `evalfunc_private`.
        unsafe {
            raw::ExecReadyInterpretedExpr(state);
            let interpreter =
                std::mem::transmute::<*mut c_void, Evaluate>((*state).evalfunc_private);
            Self { state, interpreter: Some(interpreter) }
        }
    }

    /// An expression of a plan node, to be read but not run.
    ///
    /// # Safety
    /// `state` is null, or as for [`Self::ready`] and already readied.
    pub(super) unsafe fn of_node(state: *mut ExprState) -> Option<Self> {
        (!state.is_null()).then_some(Self { state, interpreter: None })
    }

    pub fn interpreter(&self) -> Evaluate {
        self.interpreter.expect("the expression was offered to us")
    }

    /// Its node, if that is a scan that can be compiled. The node must be initialised.
    pub fn scan(&self) -> Option<SeqScan> {
        // SAFETY: an expression's parent outlives it.
        unsafe { SeqScan::new(self.state().parent) }
    }

    /// Whether it is of a kind that a scan's loop can take in.
    pub fn may_join_scan(&self) -> bool {
        self.scan().is_some() || self.aggregation().is_some()
    }

    /// Its node, if these are the transitions of an aggregation that a scan can take over.
    pub fn aggregation(&self) -> Option<Agg> {
        let state = self.state();
        // SAFETY: only transitions have their Agg node in the place of an expression tree, and
        // the node builds them last.
        (state.expr.cast() == state.parent).then(|| unsafe { Agg::new(state.parent.cast()) })?
    }

    /// Its node, if that is a join for which scans could leave rows out.
    #[inline]
    pub fn hash_join(&self) -> Option<HashJoin> {
        // SAFETY: an expression's parent outlives it, and a join initialises its children first.
        unsafe { HashJoin::new(self.state().parent) }
    }

    /// Likewise, if this is the one expression that compares the join's keys.
    pub fn hash_clauses_of(&self) -> Option<HashJoin> {
        self.hash_join().filter(|node| self.state().expr.cast() == node.hash_clauses())
    }

    fn state(&self) -> &ExprState {
        // SAFETY: as promised to `ready`.
        unsafe { &*self.state }
    }

    pub fn executor(&self) -> *mut EState {
        // SAFETY: an expression's parent outlives it.
        unsafe { (*self.state().parent).state }
    }

    /// The `plan_node_id` and the tag of its plan node.
    pub fn node(&self) -> (i32, pg_sys::NodeTag) {
        // SAFETY: a node's state points to its plan.
        let plan = unsafe { &*(*self.state().parent).plan };
        (plan.plan_node_id, plan.type_)
    }

    /// Whether its executor is the one that `jit_provider.explain()` has started.
    #[inline]
    pub fn is_only_shown(&self) -> bool {
        // SAFETY: an expression's executor outlives it.
        unsafe { (*self.executor()).es_jit_flags & ONLY_SHOWN != 0 }
    }

    /// Whether `jit_tuple_deforming` was on when it was planned.
    pub fn may_deform(&self) -> bool {
        // SAFETY: an expression's executor outlives it.
        unsafe { (*self.executor()).es_jit_flags as u32 & pg_sys::PGJIT_DEFORM != 0 }
    }

    pub fn step_count(&self) -> usize {
        self.state().steps_len as usize
    }

    /// Whether the interpreter has a function for just this shape, which compiled code can beat
    /// only by deforming.
    pub fn is_trivial(&self) -> bool {
        const FEW_COLUMNS: usize = 3;
        if u32::from(self.state().flags) & pg_sys::EEO_FLAG_DIRECT_THREADED != 0 {
            return false;
        }
        // SAFETY: every expression has a step.
        let first = unsafe { read_step::read(self.state, self.state().steps) };
        !first.is_some_and(
            |step| matches!(step.kind, Kind::Fetch { count, .. } if count > FEW_COLUMNS),
        )
    }

    /// `None` if a step is unknown.
    pub fn steps(&self) -> Option<Steps> {
        let state = self.state;
        // SAFETY: the steps are this ready expression's own.
        unsafe {
            let steps = (0..self.step_count())
                .map(|index| read_step::read(state, (*state).steps.add(index)));
            Some(Steps {
                steps: steps.collect::<Option<_>>()?,
                result: Cell::new(&raw mut (*state).resvalue, &raw mut (*state).resnull),
                node: (*state).parent as usize,
                state: state as usize,
                interpreter: self.interpreter.map_or(0, |function| function as usize),
            })
        }
    }

    /// Has the next calls go another way, and gives the way that they went.
    ///
    /// # Safety
    /// The route lasts as long as the executor.
    pub unsafe fn route(&self, (function, private): Route) -> Route {
        // SAFETY: a ready expression has a function, which the executor reads afresh for each call.
        unsafe {
            let before = (*self.state).evalfunc.replace(function).unwrap_unchecked();
            (before, std::mem::replace(&mut (*self.state).evalfunc_private, private))
        }
    }
}
