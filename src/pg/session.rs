//! The session's settings, transaction and privileges, as the SQL functions need them.

use std::ffi::CStr;
use std::panic::UnwindSafe;
use std::ptr;

use pgrx::pg_sys::{self, ResetPlanCache};

fn set(name: &CStr, value: &CStr, action: pg_sys::GucAction::Type) {
    let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
    // SAFETY: the server copies both strings.
    unsafe {
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            context,
            source,
            action,
            true,
            0,
            false,
        )
    };
}

/// `SET LOCAL`. Needs pgrx's guard.
pub fn set_locally(name: &CStr, value: &CStr) {
    set(name, value, pg_sys::GucAction::GUC_ACTION_LOCAL);
}

/// Sets a setting until `work` is over or has failed. Needs pgrx's guard.
pub fn with_setting<T>(name: &CStr, value: &CStr, work: impl FnOnce() -> T) -> T {
    // SAFETY: an abort unwinds the nesting level by itself.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        set(name, value, pg_sys::GucAction::GUC_ACTION_SAVE);
        let result = work();
        pg_sys::AtEOXact_GUC(true, level);
        result
    }
}

/// Runs `work` as a `REFRESH` runs the code of a view's owner: with that role's privileges, and
/// with no means to change the session. Needs pgrx's guard.
pub fn as_owner<T>(owner: pg_sys::Oid, work: impl FnOnce() -> T) -> T {
    let (mut caller, mut context) = (pg_sys::InvalidOid, 0);
    // SAFETY: an abort restores the role and the settings by itself.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut caller, &mut context);
        pg_sys::SetUserIdAndSecContext(
            owner,
            context | pg_sys::SECURITY_RESTRICTED_OPERATION as i32,
        );
        let level = pg_sys::NewGUCNestLevel();
        #[cfg(since_pg17)]
        pg_sys::RestrictSearchPath();
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(caller, context);
        result
    }
}

/// Runs `work` in a read-only subtransaction, which is then rolled back. A cached plan keeps the
/// JIT settings under which it was made, so none is used on both sides of either end. Needs pgrx's guard.
pub fn read_only_and_undone<T>(work: impl FnOnce() -> T + UnwindSafe) -> T {
    // SAFETY: the rollback frees the subtransaction's memory, and makes the transaction what it was.
    unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(ptr::null());
        pg_sys::XactReadOnly = true;
        ResetPlanCache();
        let undo = || {
            ResetPlanCache();
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
            (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner);
        };
        pgrx::PgTryBuilder::new(work).finally(undo).execute()
    }
}

/// Whether the current role may see other roles' statistics. Needs pgrx's guard.
pub fn reads_all_stats() -> bool {
    // SAFETY: SQL functions run in a transaction.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), pg_sys::ROLE_PG_READ_ALL_STATS.into()) }
}

/// Whether the current role may see the server's paths and private settings. Needs pgrx's guard.
pub fn reads_all_settings() -> bool {
    let role = pg_sys::ROLE_PG_READ_ALL_SETTINGS.into();
    // SAFETY: SQL functions run in a transaction.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), role) }
}
