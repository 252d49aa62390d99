//! Takes a query's rows as a client would see them, and keeps only their hashes.

use std::ffi::{CStr, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};

use pgrx::pg_guard;
use pgrx::pg_sys::{self, DestReceiver, FmgrInfo, MemoryContext, TupleDesc, TupleTableSlot};

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Digest {
    pub rows: u64,
    pub in_any_order: u64,
    pub in_order: u64,
}

#[repr(C)]
pub struct Receiver {
    callbacks: DestReceiver,
    outputs: Vec<FmgrInfo>,
    row_memory: MemoryContext,
    pub digest: Digest,
}

impl Receiver {
    pub fn new() -> Self {
        let callbacks = DestReceiver {
            rStartup: Some(start),
            receiveSlot: Some(receive),
            rShutdown: Some(end),
            ..DestReceiver::default()
        };
        Self {
            callbacks,
            outputs: Vec::new(),
            row_memory: std::ptr::null_mut(),
            digest: Digest::default(),
        }
    }

    pub fn as_server_type(&mut self) -> *mut DestReceiver {
        std::ptr::from_mut(self).cast()
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn start(
    receiver: *mut DestReceiver,
    _operation: c_int,
    columns: TupleDesc,
) {
    // SAFETY: the executor passes our receiver, in memory that lasts as long as its run.
    unsafe {
        let receiver = &mut *receiver.cast::<Receiver>();
        let name = c"jit_provider digest".as_ptr();
        receiver.row_memory = pg_sys::AllocSetContextCreateInternal(
            pg_sys::CurrentMemoryContext,
            name,
            0,
            8 << 10,
            8 << 20,
        );
        receiver.outputs = vec![FmgrInfo::default(); (*columns).natts as usize];
        for (number, output) in (1..).zip(&mut receiver.outputs) {
            let (mut function, mut is_varlena) = (pg_sys::InvalidOid, false);
            pg_sys::getTypeOutputInfo(
                pg_sys::SPI_gettypeid(columns, number),
                &mut function,
                &mut is_varlena,
            );
            pg_sys::fmgr_info(function, output);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn receive(
    slot: *mut TupleTableSlot,
    receiver: *mut DestReceiver,
) -> bool {
    // SAFETY: as in `start`, and the slot has the columns that were given there.
    unsafe {
        let Receiver { outputs, row_memory, digest, .. } = &mut *receiver.cast::<Receiver>();
        pg_sys::slot_getallattrs(slot);
        let (before, mut hasher) =
            (pg_sys::MemoryContextSwitchTo(*row_memory), DefaultHasher::new());
        for (index, output) in outputs.iter_mut().enumerate() {
            let text = || {
                CStr::from_ptr(pg_sys::OutputFunctionCall(output, *(*slot).tts_values.add(index)))
            };
            (!*(*slot).tts_isnull.add(index)).then(text).hash(&mut hasher);
        }
        pg_sys::MemoryContextSwitchTo(before);
        pg_sys::MemoryContextReset(*row_memory);

        digest.rows += 1;
        digest.in_any_order = digest.in_any_order.wrapping_add(hasher.finish());
        hasher.write_u64(digest.in_order);
        digest.in_order = hasher.finish();
    }
    true
}

extern "C-unwind" fn end(_: *mut DestReceiver) {}
