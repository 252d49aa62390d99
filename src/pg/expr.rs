//! An `ExprState` that the executor has offered to us.

use std::ffi::c_void;

use jit_program::Address;
use pgrx::pg_sys::{self, Datum, ExprContext, ExprState, PlanState};

use super::cell::Cell;
use super::context::Executor;
use super::step::{Kind, Steps};
use super::{raw, read_step};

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

    fn state(&self) -> &ExprState {
        // SAFETY: as promised to `ready`.
        unsafe { &*self.state }
    }

    pub fn address(self) -> Address {
        self.state.into()
    }

    /// Its plan node, which is not fully initialised yet when the expression is offered.
    pub fn parent(&self) -> *mut PlanState {
        self.state().parent
    }

    #[inline]
    pub fn executor(&self) -> Executor {
        // SAFETY: an expression's parent outlives it.
        unsafe { Executor::new((*self.parent()).state) }
    }

    /// Memory that lasts as long as it does. An Agg node has some expressions among its groups, where
    /// one byte of ours could make it spill earlier. Can raise an ERROR.
    ///
    /// # Safety
    /// The current memory context is its own.
    #[inline]
    pub unsafe fn allocate(&self, size: usize) -> *mut c_void {
        // SAFETY: an expression's parent outlives it.
        unsafe {
            match (*self.parent()).type_ {
                pg_sys::NodeTag::T_AggState => {
                    raw::MemoryContextAllocZero((*(*self.parent()).state).es_query_cxt, size)
                }
                _ => raw::palloc(size),
            }
        }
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
                node: (*state).parent,
                state: state.into(),
                interpreter: self.interpreter.map_or(Address::NULL, |it| (it as *const ()).into()),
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
