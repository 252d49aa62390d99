//! What has to hold before generated code may advance PostgreSQL's aggregate states in place.

use std::cell::Cell;

use jit_program::Address;
use pgrx::pg_sys::{self, AggState, FmgrInfo};

use super::raw::address;

/// Whether this server's states and arithmetic are what `bitcode/aggregate.h` takes them to be.
pub fn states_match() -> bool {
    unsafe extern "C-unwind" {
        fn jit_states_match() -> bool;
    }
    thread_local! {
        static MATCH: Cell<Option<bool>> = const { Cell::new(None) };
    }
    // SAFETY: it only allocates a little in the current memory context.
    let verdict = MATCH.get().unwrap_or_else(|| unsafe { jit_states_match() });
    MATCH.set(Some(verdict));
    verdict
}

/// Has every function that reads a state of `numeric_avg_accum` first settle its subtotal. False
/// if one is not known to us, as in an aggregate of a user's.
///
/// # Safety
/// `node` is a live `AggState` whose aggregates are set up, and has this transition.
pub(super) unsafe fn settle_before_reading(node: *mut AggState, transition: usize) -> bool {
    // SAFETY: these `FmgrInfo`s belong to this execution alone.
    unsafe {
        let aggregates = std::slice::from_raw_parts_mut((*node).peragg, (*node).numaggs as usize);
        let state = (*node).pertrans.add(transition);
        aggregates.iter_mut().filter(|aggregate| aggregate.transno as usize == transition).all(
            |aggregate| {
                let is_partial = aggregate.finalfn_oid == pg_sys::InvalidOid;
                redirect(if is_partial { &mut (*state).serialfn } else { &mut aggregate.finalfn })
            },
        )
    }
}

fn redirect(reader: &mut FmgrInfo) -> bool {
    let pairs = [
        [address!(numeric_sum), address!(jit_settled_sum)],
        [address!(numeric_avg), address!(jit_settled_avg)],
        [address!(numeric_avg_serialize), address!(jit_settled_serialize)],
    ];
    let current = reader.fn_addr.map_or(Address::NULL, |it| (it as *const ()).into());
    let Some([_, settling]) = pairs.into_iter().find(|pair| pair.contains(&current)) else {
        return false;
    };
    // SAFETY: each of ours is a `PGFunction` that ends by calling the one that it replaces.
    reader.fn_addr = unsafe { std::mem::transmute::<Address, pg_sys::PGFunction>(settling) };
    true
}
