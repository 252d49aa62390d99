//! The inputs that an aggregate with DISTINCT has had. One that comes again need not be sorted.

use jit_kernels::{Key, Seen};
use jit_program::{Address, Storage};

use super::{Shelves, without_panic};
use crate::pg::text;
use crate::pg::watch::ContextWatch;
use crate::stats::Path;

pub struct DistinctKernel {
    seen: Seen,
    storage: Storage,
    /// On the memory of the states, which is reset before the next group.
    watch: ContextWatch,
    repeats: u64,
}

impl DistinctKernel {
    /// Can raise an ERROR.
    ///
    /// # Safety
    /// `states` is the `ExprContext` of the aggregate's states, and its inputs are stored in this way.
    pub unsafe fn new(shelves: &Shelves, storage: Storage, states: Address) -> Self {
        // SAFETY: as the caller promises.
        let watch = unsafe { ContextWatch::new(states) };
        Self { seen: Seen::new(&shelves.memory), storage, watch, repeats: 0 }
    }
}

impl Drop for DistinctKernel {
    fn drop(&mut self) {
        Path::Repeated.add(self.repeats);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jit_is_repeated(
    kernel: &mut DistinctKernel,
    group: usize,
    value: usize,
    is_null: usize,
) -> usize {
    let is_new_group = kernel.watch.has_been_reset();
    let repeats = without_panic(|| {
        if is_new_group {
            kernel.seen.clear();
        }
        // SAFETY: as promised to `new`.
        let key = unsafe {
            match kernel.storage {
                _ if is_null != 0 => Key::Integer(0),
                Storage::ByValue(_) => Key::Integer(value as i64),
                Storage::Fixed(size) => {
                    Key::Bytes(std::slice::from_raw_parts(value as *const u8, size.into()))
                }
                Storage::Varlena => Key::Bytes(text::in_place(value)?),
                Storage::CString => return None,
            }
        };
        // The address of a group's states is even.
        Some(kernel.seen.repeats(group | is_null, key))
    });
    kernel.repeats += u64::from(repeats == Some(true));
    usize::from(repeats == Some(true))
}
