//! Owns a value that generated code points to.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use jit_program::Address;

/// Like a `Box`, but it makes no claim to be the only way to its value: moving it leaves every
/// pointer valid, and so does using it while generated code has the address.
pub struct Stable<T: ?Sized>(NonNull<T>);

impl<T> Stable<T> {
    pub fn new(value: T) -> Self {
        Box::new(value).into()
    }
}

impl<T: ?Sized> From<Box<T>> for Stable<T> {
    fn from(value: Box<T>) -> Self {
        Self(NonNull::from(Box::leak(value)))
    }
}

impl<T: ?Sized> Stable<T> {
    /// Valid until this is dropped. A reference that is made from it must end before any code runs
    /// that has the address.
    #[inline]
    pub fn pointer(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub fn address(&self) -> Address {
        self.pointer().cast::<u8>().into()
    }
}

impl<T: ?Sized> Drop for Stable<T> {
    fn drop(&mut self) {
        // SAFETY: it came from a Box, and its owner outlasts the code that was given the address.
        drop(unsafe { Box::from_raw(self.pointer()) });
    }
}
