//! Executable memory, which is mapped a chunk at a time and handed out in whole pages.
//!
//! A page is writable while it is free, and executable while it is not. No two functions
//! share one, so code that may be running never changes its protection.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::ptr;
use std::rc::Rc;

use libc::{PROT_EXEC, PROT_READ, PROT_WRITE, c_int};

/// The parts of a chunk: pages, or several each for a function that would not fit otherwise.
const PARTS: usize = u64::BITS as usize;

#[cfg(target_arch = "aarch64")]
unsafe extern "C" {
    /// The instruction cache may still have the code that was here before.
    fn __clear_cache(start: *mut u8, end: *mut u8);
}

/// The memory of one thread's code.
#[derive(Debug, Default)]
pub struct Pool {
    chunks: Vec<Rc<Chunk>>,
}

#[derive(Debug)]
struct Chunk {
    start: *mut u8,
    part: usize,
    /// A bit per part.
    used: Cell<u64>,
}

/// A function in memory. Dropping it frees the code.
#[derive(Debug)]
pub struct Code {
    chunk: Rc<Chunk>,
    parts: u64,
}

impl Pool {
    /// Copies position-independent code to where it can run.
    pub fn install(&mut self, bytes: &[u8]) -> io::Result<Code> {
        let code = match self.chunks.iter().find_map(|chunk| chunk.take(bytes.len())) {
            Some(code) => code,
            None => {
                self.chunks.push(Rc::new(Chunk::map(bytes.len())?));
                self.chunks
                    .last()
                    .and_then(|chunk| chunk.take(bytes.len()))
                    .expect("it was made to fit")
            }
        };
        self.chunks.retain(|chunk| chunk.used.get() != 0);
        // SAFETY: these parts are ours alone, large enough, and still writable.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), code.start(), bytes.len());
            #[cfg(target_arch = "aarch64")]
            __clear_cache(code.start(), code.start().add(bytes.len()));
        }
        code.protect(PROT_READ | PROT_EXEC)?;
        Ok(code)
    }
}

impl Chunk {
    fn map(least: usize) -> io::Result<Self> {
        // SAFETY: it only reads a constant of the system's.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let part = least.div_ceil(PARTS).next_multiple_of(page);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping, wherever the kernel has room.
        match unsafe {
            libc::mmap(ptr::null_mut(), PARTS * part, PROT_READ | PROT_WRITE, flags, -1, 0)
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), part, used: Cell::new(0) }),
        }
    }

    fn take(self: &Rc<Self>, size: usize) -> Option<Code> {
        let spare = PARTS.checked_sub(size.div_ceil(self.part))?;
        let parts = (0..=spare)
            .map(|first| u64::MAX >> spare << first)
            .find(|parts| parts & self.used.get() == 0)?;
        self.used.set(self.used.get() | parts);
        Some(Code { chunk: Rc::clone(self), parts })
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: each function in it would hold a reference.
        unsafe { libc::munmap(self.start.cast(), PARTS * self.part) };
    }
}

impl Code {
    /// Where it is entered, until it is dropped.
    pub fn address(&self) -> usize {
        self.start() as usize
    }

    fn start(&self) -> *mut u8 {
        self.chunk.start.wrapping_add(self.parts.trailing_zeros() as usize * self.chunk.part)
    }

    fn protect(&self, protection: c_int) -> io::Result<()> {
        let size = self.parts.count_ones() as usize * self.chunk.part;
        // SAFETY: these pages are ours alone, and nothing runs in them.
        match unsafe { libc::mprotect(self.start().cast(), size, protection) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // Pages that cannot be made writable again are merely lost.
        if self.protect(PROT_READ | PROT_WRITE).is_ok() {
            self.chunk.used.set(self.chunk.used.get() & !self.parts);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_pages_are_used_again_and_empty_chunks_unmapped() {
        let mut pool = Pool::default();
        let mut many: Vec<Code> = (0..3 * PARTS).map(|_| pool.install(&[1]).unwrap()).collect();
        assert_eq!(pool.chunks.len(), 3);
        let freed = many.swap_remove(5).address();
        assert_eq!(pool.install(&[2]).unwrap().address(), freed);
        many.clear();
        let _large = pool.install(&vec![3; 5 << 20]).unwrap();
        assert_eq!(pool.chunks.len(), 1);
    }
}
