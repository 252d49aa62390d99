//! The places in which the steps of an expression pass values to each other.

use jit_program::{Address, Datum};
use pgrx::pg_sys::{self, NullableDatum};

/// Where the executor keeps one value and its null flag. The flag's address identifies it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Cell {
    value: *mut pg_sys::Datum,
    null: *mut bool,
}

impl Cell {
    /// # Safety
    /// The pointers belong to a live expression, or are never read through [`Self::contents`].
    pub(super) unsafe fn new(value: *mut pg_sys::Datum, null: *mut bool) -> Self {
        Self { value, null }
    }

    /// # Safety
    /// As for [`Self::new`].
    pub(super) unsafe fn nullable(pair: *mut NullableDatum) -> Self {
        // SAFETY: only addresses are taken.
        unsafe { Self { value: &raw mut (*pair).value, null: &raw mut (*pair).isnull } }
    }

    pub fn value_address(self) -> Address {
        self.value.into()
    }

    pub fn null_address(self) -> Address {
        self.null.into()
    }

    /// What an argument's cell holds now: its Datum, unless it is NULL.
    pub fn contents(self) -> Option<Datum> {
        // SAFETY: the executor zeroes a call's arguments when it allocates them.
        unsafe { (!*self.null).then(|| Datum((*self.value).value())) }
    }
}
