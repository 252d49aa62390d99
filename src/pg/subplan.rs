//! A subplan whose rows, of one column, PostgreSQL keeps in a hash table.

use jit_program::builtins::Builtin;
use pgrx::pg_sys::{self, MinimalTupleData, SubPlanState};

use super::function;
use super::text::Collation;
use super::watch::ResetWatch;

#[derive(Clone, Copy, Debug)]
pub struct HashedSubplan(*mut SubPlanState);

#[derive(Clone, Copy)]
pub struct Table {
    /// Those that are not NULL.
    pub rows: usize,
    pub has_null: bool,
}

impl HashedSubplan {
    /// `None` for any other subplan.
    ///
    /// # Safety
    /// `state` is initialised, and outlives the result.
    pub(super) unsafe fn new(state: *mut SubPlanState) -> Option<Self> {
        // SAFETY: as the caller promises.
        unsafe {
            ((*(*state).subplan).useHashTable && (*state).numCols == 1).then_some(Self(state))
        }
    }

    #[inline]
    fn state(&self) -> &SubPlanState {
        // SAFETY: as promised to `new`.
        unsafe { &*self.0 }
    }

    /// The function that compares a value with a row, if it has a lowering that loads no collation.
    pub fn equality(self) -> Option<&'static Builtin> {
        // SAFETY: both arrays have an element for the one column.
        let (function, collation) = unsafe {
            ((*self.state().cur_eq_funcs).fn_oid, Collation(*self.state().tab_collations))
        };
        function::lowering(function::builtin(function)?.0, collation)
            .filter(|_| !collation.has_to_be_loaded())
    }

    /// `None` if PostgreSQL's next look-up would first build it, or it has no row.
    #[inline]
    pub fn table(self) -> Option<Table> {
        let state = self.state();
        // SAFETY: the subplan owns its plan and its table.
        unsafe {
            let is_current = state.havehashrows && (*state.planstate).chgParam.is_null();
            let rows = (*state.hashtable.as_ref().filter(|_| is_current)?.hashtab).members as usize;
            Some(Table { rows, has_null: state.havenullrows })
        }
    }

    /// For [`Self::has_rebuilt`]. Can raise an ERROR.
    pub fn watch(self) -> ResetWatch {
        // SAFETY: the query's memory outlasts that of the table.
        unsafe { ResetWatch::new((*self.state().planstate).state) }
    }

    /// True if the table has been built again since the last call, and on the first call.
    #[inline]
    pub fn has_rebuilt(self, watch: &mut ResetWatch) -> bool {
        let has_rebuilt = !watch.is_watching();
        if has_rebuilt {
            // SAFETY: building the table starts by resetting this context.
            unsafe { watch.watch(self.state().hashtablecxt) };
        }
        has_rebuilt
    }

    /// Where the value of each row is stored.
    ///
    /// # Safety
    /// There is a [`Self::table`], which outlasts the result.
    pub unsafe fn values(self) -> impl Iterator<Item = *const u8> {
        /// `MINIMAL_TUPLE_OFFSET`: `t_hoff` counts from where a heap tuple would start.
        const OFFSET: usize = 8;
        // SAFETY: the table has so many entries, and each that is in use has a tuple without NULLs.
        unsafe {
            let table = &*(*self.state().hashtable).hashtab;
            let entries = std::slice::from_raw_parts(table.data, table.size as usize).iter();
            let in_use = entries
                .filter(|entry| entry.status == pg_sys::tuplehash_status::tuplehash_SH_IN_USE);
            let data = |tuple: *mut MinimalTupleData| {
                tuple.cast::<u8>().add(usize::from((*tuple).t_hoff) - OFFSET).cast_const()
            };
            in_use.map(move |entry| data(entry.firstTuple))
        }
    }
}
