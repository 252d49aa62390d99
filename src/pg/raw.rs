//! The server's functions, declared without pgrx's guard. An ERROR in one jumps straight over
//! the Rust frames above it, so those must hold no lock and no borrow of a global. What they own
//! leaks, and so they own nothing where an ERROR is usual: in an expression, or on a cancel.

use std::ffi::{c_char, c_int, c_void};

use jit_program::Address;
use pgrx::pg_sys::{
    self, Datum, ExprContext, ExprEvalOp, ExprEvalStep, ExprState, MemoryContext, Oid,
    ResourceOwner, TupleTableSlot,
};

/// `ExecProcNodeMtd`.
pub type Produce = unsafe extern "C-unwind" fn(*mut pg_sys::PlanState) -> *mut TupleTableSlot;

/// An entry of `fmgr_builtins`, which pgrx leaves out.
#[repr(C)]
pub struct FmgrBuiltin {
    oid: Oid,
    arguments: i16,
    strict: bool,
    returns_set: bool,
    pub name: *const c_char,
    pub function: Address,
}

unsafe extern "C-unwind" {
    pub static fmgr_builtins: [FmgrBuiltin; 0];
    pub static fmgr_builtin_oid_index: [u16; 0];
    pub static fmgr_last_builtin_oid: Oid;

    pub fn ExecReadyInterpretedExpr(state: *mut ExprState);
    pub fn CheckExprStillValid(state: *mut ExprState, context: *mut ExprContext);
    pub fn ExecEvalStepOp(state: *mut ExprState, step: *mut ExprEvalStep) -> ExprEvalOp::Type;
    pub fn GetUserId() -> Oid;
    #[cfg_attr(not(since_pg17), link_name = "RangeVarCallbackOwnsTable")]
    #[cfg_attr(since_pg17, link_name = "RangeVarCallbackMaintainsTable")]
    pub fn may_refresh(name: *const pg_sys::RangeVar, view: Oid, before: Oid, _: *mut c_void);
    pub fn ProcessInterrupts();
    pub fn on_proc_exit(callback: unsafe extern "C-unwind" fn(c_int, Datum), argument: usize);
    pub fn PGSharedMemoryDetach();
    pub fn init_ps_display(title: *const c_char);
    pub fn GetCurrentTimestamp() -> i64;
    pub fn GetCurrentStatementStartTimestamp() -> i64;
    pub fn palloc(size: usize) -> *mut c_void;
    pub fn MemoryContextAllocZero(context: MemoryContext, size: usize) -> *mut c_void;

    pub fn pfree(chunk: *mut c_void);
    pub fn get_hash_memory_limit() -> usize;
    pub fn set_stack_base() -> usize;
    pub fn restore_stack_base(base: usize);

    pub fn AllocSetContextCreateInternal(
        parent: MemoryContext,
        name: *const c_char,
        least_size: usize,
        first_block: usize,
        largest_block: usize,
    ) -> MemoryContext;
    pub fn MemoryContextAllocExtended(
        context: MemoryContext,
        size: usize,
        flags: c_int,
    ) -> *mut c_void;
    pub fn MemoryContextDelete(context: MemoryContext);
    pub fn MemoryContextReset(context: MemoryContext);
    pub fn MemoryContextRegisterResetCallback(
        context: MemoryContext,
        callback: *mut pg_sys::MemoryContextCallback,
    );

    pub fn RegisterExprContextCallback(
        context: *mut ExprContext,
        callback: unsafe extern "C-unwind" fn(*mut bool),
        argument: *mut bool,
    );
    pub fn bms_is_member(member: c_int, set: *const pg_sys::Bitmapset) -> bool;
    pub fn ExecSetExecProcNode(node: *mut pg_sys::PlanState, function: Produce);
    pub fn standard_ExecutorRun(
        query: *mut pg_sys::QueryDesc,
        direction: pg_sys::ScanDirection::Type,
        count: u64,
        #[cfg(not(since_pg18))] once: bool,
    );
    #[cfg_attr(since_pg16, link_name = "planstate_tree_walker_impl")]
    pub fn planstate_tree_walker(
        node: *mut pg_sys::PlanState,
        visit: unsafe extern "C-unwind" fn(*mut pg_sys::PlanState, *mut c_void) -> bool,
        argument: *mut c_void,
    ) -> bool;
    pub fn ExecGetResultSlotOps(
        node: *mut pg_sys::PlanState,
        is_fixed: &mut bool,
    ) -> *const pg_sys::TupleTableSlotOps;
    pub fn InstrStartNode(instrumentation: *mut pg_sys::Instrumentation);
    pub fn InstrStopNode(instrumentation: *mut pg_sys::Instrumentation, rows: f64);
    pub fn heap_beginscan(
        table: pg_sys::Relation,
        snapshot: pg_sys::Snapshot,
        key_count: c_int,
        keys: pg_sys::ScanKey,
        parallel: pg_sys::ParallelTableScanDesc,
        options: u32,
    ) -> pg_sys::TableScanDesc;
    pub fn ExecStoreBufferHeapTuple(
        tuple: pg_sys::HeapTuple,
        slot: *mut TupleTableSlot,
        buffer: pg_sys::Buffer,
    ) -> *mut TupleTableSlot;
    pub fn GetHeapamTableAmRoutine() -> *const pg_sys::TableAmRoutine;
    pub fn heap_getnextslot(
        scan: pg_sys::TableScanDesc,
        direction: pg_sys::ScanDirection::Type,
        slot: *mut TupleTableSlot,
    ) -> bool;
    pub fn getmissingattr(descriptor: pg_sys::TupleDesc, number: c_int, null: &mut bool) -> usize;

    pub fn cstring_to_text(string: *const c_char) -> usize;
    pub fn cstring_to_text_with_len(string: *const c_char, length: c_int) -> usize;
    pub fn construct_array(
        elements: *const usize,
        count: c_int,
        of: Oid,
        size: c_int,
        is_by_value: bool,
        align: c_char,
    ) -> usize;
    pub fn pg_md5_hash(
        data: *const c_char,
        size: usize,
        digits: *mut c_char,
        problem: &mut *const c_char,
    ) -> bool;
    pub fn DirectFunctionCall1Coll(function: Address, collation: Oid, a: usize) -> usize;
    pub fn DirectFunctionCall2Coll(function: Address, collation: Oid, a: usize, b: usize) -> usize;
    pub fn get_op_hash_functions(operator: Oid, left: &mut Oid, right: &mut Oid) -> bool;
    pub fn get_opcode(operator: Oid) -> Oid;
    pub fn type_is_enum(type_id: Oid) -> bool;
    pub fn exprType(expr: *const pg_sys::Expr) -> Oid;
    pub fn exprTypmod(expr: *const pg_sys::Expr) -> i32;
    pub fn exprCollation(expr: *const pg_sys::Expr) -> Oid;
    pub fn pull_var_clause(node: *mut pg_sys::Node, flags: c_int) -> *mut pg_sys::List;
    pub fn slot_getsomeattrs_int(slot: *mut TupleTableSlot, count: c_int);
    pub fn op_strict(operator: Oid) -> bool;
    pub fn fmgr_info_cxt(function: Oid, info: *mut pg_sys::FmgrInfo, memory: MemoryContext);
    pub fn GetDatabaseEncoding() -> c_int;
    pub fn pg_database_encoding_max_length() -> c_int;

    pub fn errstart(level: c_int, domain: *const c_char) -> bool;
    pub fn errmsg_internal(format: *const c_char, ...) -> c_int;
    pub fn errhint(format: *const c_char, ...) -> c_int;
    pub fn errhidestmt(hide: bool) -> c_int;
    pub fn errhidecontext(hide: bool) -> c_int;
    pub fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

#[cfg(not(since_pg17))]
unsafe extern "C-unwind" {
    pub fn ResourceOwnerEnlargeJIT(owner: ResourceOwner);
    pub fn ResourceOwnerRememberJIT(owner: ResourceOwner, context: Datum);
}

#[cfg(since_pg17)]
unsafe extern "C-unwind" {
    pub fn jit_release_context(context: *mut pg_sys::JitContext);
    pub fn ResourceOwnerEnlarge(owner: ResourceOwner);
    pub fn ResourceOwnerRemember(
        owner: ResourceOwner,
        value: Datum,
        kind: *const pg_sys::ResourceOwnerDesc,
    );
    pub fn ResourceOwnerForget(
        owner: ResourceOwner,
        value: Datum,
        kind: *const pg_sys::ResourceOwnerDesc,
    );
}

/// The start of `pg_locale_struct`, whose header needs those of ICU.
#[repr(C)]
pub struct Locale {
    provider: c_char,
    pub deterministic: bool,
    #[cfg(since_pg18)]
    pub collate_is_c: bool,
}

unsafe extern "C-unwind" {
    #[cfg(not(since_pg18))]
    pub fn lc_collate_is_c(collation: Oid) -> bool;
    #[cfg(not(since_pg18))]
    pub fn lc_ctype_is_c(collation: Oid) -> bool;
    pub fn pg_newlocale_from_collation(collation: Oid) -> *const Locale;
}

/// The address of a C function that only generated code calls. Never that of a variable.
macro_rules! address {
    ($name:ident) => {{
        unsafe extern "C" {
            fn $name();
        }
        jit_program::Address::from($name as *const ())
    }};
}
pub(crate) use address;
