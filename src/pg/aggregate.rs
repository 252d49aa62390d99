//! What has to hold before generated code may advance PostgreSQL's aggregate states in place, or
//! leave some of their inputs out.

use jit_program::{Address, Storage};
use pgrx::pg_sys::{self, AggState, AggStatePerTransData, FmgrInfo};

use super::raw::address;
use super::{function, raw, tree};

// The first call of each allocates a little in the current memory context.
unsafe extern "C-unwind" {
    /// Whether this server's states are what `bitcode/aggregate.h` takes them to be.
    #[link_name = "jit_has_known_states"]
    pub safe fn states_match() -> bool;
    /// Whether it rounds the moments of floats where `bitcode/aggregate.c` does.
    #[link_name = "jit_has_known_moments"]
    pub safe fn moments_match() -> bool;
}

/// Has every function that is given a state of `numeric_avg_accum` first settle its subtotal. False
/// if one is not known to us, as in an aggregate of a user's.
///
/// # Safety
/// `node` is a live `AggState` whose aggregates are set up, and has this transition.
pub(super) unsafe fn settle_before_each_call(node: *mut AggState, transition: usize) -> bool {
    // SAFETY: these `FmgrInfo`s belong to this execution alone.
    unsafe {
        let aggregates = std::slice::from_raw_parts_mut((*node).peragg, (*node).numaggs as usize);
        let state = (*node).pertrans.add(transition);
        aggregates.iter_mut().filter(|aggregate| aggregate.transno as usize == transition).all(
            |aggregate| {
                let is_partial = aggregate.finalfn_oid == pg_sys::InvalidOid;
                redirect(if is_partial { &mut (*state).serialfn } else { &mut aggregate.finalfn })
            },
        ) && redirect(&mut (*state).transfn)
    }
}

fn redirect(info: &mut FmgrInfo) -> bool {
    let pairs = [
        [address!(numeric_avg_accum), address!(jit_settled_accum)],
        [address!(numeric_sum), address!(jit_settled_sum)],
        [address!(numeric_avg), address!(jit_settled_avg)],
        [address!(numeric_avg_serialize), address!(jit_settled_serialize)],
    ];
    let current = info.fn_addr.map_or(Address::NULL, |it| (it as *const ()).into());
    let Some([_, settling]) = pairs.into_iter().find(|pair| pair.contains(&current)) else {
        return false;
    };
    // SAFETY: each of ours is a `PGFunction` that ends by calling the one that it replaces.
    info.fn_addr = unsafe { std::mem::transmute::<Address, pg_sys::PGFunction>(settling) };
    true
}

/// The one argument of an aggregate with DISTINCT, if it cannot matter which of two equal values
/// is kept.
///
/// # Safety
/// It belongs to a node whose aggregates are set up.
pub(super) unsafe fn distinct_input(
    transition: &AggStatePerTransData,
) -> Option<(*const pg_sys::Expr, Storage)> {
    // SAFETY: a transition has its aggregate's expression, whose lists have these kinds of node.
    unsafe {
        let call = &*transition.aggref;
        let ([argument], [clause]) = (tree::cells(call.args), tree::cells(call.aggdistinct)) else {
            return None;
        };
        let expr = (*argument.ptr_value.cast::<pg_sys::TargetEntry>()).expr.cast_const();
        function::builtin(raw::get_opcode(
            (*clause.ptr_value.cast::<pg_sys::SortGroupClause>()).eqop,
        ))?;
        let storage = match transition.inputtypeLen {
            size if transition.inputtypeByVal => Storage::ByValue(size as u8),
            size @ 1.. => Storage::Fixed(size as u16),
            _ => Storage::Varlena,
        };
        tree::is_equal_only_if_identical(expr).then_some((expr, storage))
    }
}
