//! Where the kernels keep what they build: in the host's memory, and within a budget.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use allocator_api2::alloc::{AllocError, Allocator};

/// A vector in such memory. It must only grow through `try_reserve`, which can fail.
pub type Buffer<T> = allocator_api2::vec::Vec<T, Memory>;

/// An allocator that fails once its budget is used up. Its clones share that budget.
#[derive(Clone)]
pub struct Memory(Rc<Account>);

struct Account {
    source: Rc<dyn Allocator>,
    bytes_left: Cell<usize>,
}

impl Memory {
    /// Takes at most `budget` bytes from `source` at a time.
    pub fn new(source: Rc<dyn Allocator>, budget: usize) -> Self {
        Self(Rc::new(Account { source, bytes_left: Cell::new(budget) }))
    }

    /// The same source, with a budget of its own.
    pub fn with_budget(&self, budget: usize) -> Self {
        Self::new(Rc::clone(&self.0.source), budget)
    }

    /// So many copies of a value, if there is room.
    pub fn filled<T: Clone>(&self, value: T, count: usize) -> Option<Buffer<T>> {
        let mut buffer = self.reserved(count)?;
        buffer.resize(count, value);
        Some(buffer)
    }

    /// A copy of some values, if there is room.
    pub fn copied<T: Copy>(&self, values: &[T]) -> Option<Buffer<T>> {
        let mut buffer = self.reserved(values.len())?;
        buffer.extend_from_slice(values);
        Some(buffer)
    }

    fn reserved<T>(&self, count: usize) -> Option<Buffer<T>> {
        let mut buffer = Buffer::new_in(self.clone());
        buffer.try_reserve_exact(count).ok()?;
        Some(buffer)
    }

    #[cfg(test)]
    pub(crate) fn on_heap(budget: usize) -> Self {
        Self::new(Rc::new(allocator_api2::alloc::Global), budget)
    }
}

// SAFETY: every block is one of the source's, which each clone keeps alive.
unsafe impl Allocator for Memory {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let bytes_left = self.0.bytes_left.get().checked_sub(layout.size()).ok_or(AllocError)?;
        let block = self.0.source.allocate(layout)?;
        self.0.bytes_left.set(bytes_left);
        Ok(block)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        self.0.bytes_left.update(|bytes| bytes + layout.size());
        // SAFETY: the caller had the block from `allocate`, and so from the source.
        unsafe { self.0.source.deallocate(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_bounds_what_is_held_at_a_time() {
        let memory = Memory::on_heap(100);
        let held = memory.filled(0u8, 60).unwrap();
        assert!(memory.filled(0u8, 41).is_none());
        assert!(memory.with_budget(100).filled(0u8, 100).is_some());
        drop(held);
        assert!(memory.filled(0u8, 100).is_some());
    }
}
