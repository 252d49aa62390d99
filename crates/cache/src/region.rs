//! The block of memory that a store lives in, and its lock.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, Hash, RandomState};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};
use std::{alloc, slice};

use crate::Key;
use crate::store::{Entry, Ledger, Store, WAYS};

/// How many counters a region keeps for its user.
pub const COUNTERS: usize = 128;
/// About what the object of one Program takes, which sets the table's share of the memory.
const BYTES_PER_ENTRY: usize = 2048;

#[repr(C)]
struct Header {
    lock: libc::pthread_mutex_t,
    /// Keys are keyed hashes, so that nobody can craft a Program with the key of another's.
    secret: [u64; 2],
    counters: [AtomicU64; COUNTERS],
    ledger: Ledger,
}

/// A handle on a store's memory, which is never freed: a header, the table, then the ring.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    header: NonNull<Header>,
    entries: usize,
    ring: usize,
}

// SAFETY: what is not atomic or constant is reached only under the lock.
unsafe impl Send for Region {}
// SAFETY: likewise.
unsafe impl Sync for Region {}

impl Region {
    /// The least size. It has room for a few Programs' earnings, and none for code.
    pub const SMALLEST: usize = size_of::<Header>() + 8 * WAYS * size_of::<Entry>();

    /// A region of this process's own. `None` if there is no memory for it.
    pub fn private(size: usize) -> Option<Self> {
        let size = size.max(Self::SMALLEST);
        let layout = alloc::Layout::from_size_align(size, align_of::<Header>()).ok()?;
        // SAFETY: the size is not zero, and the allocation is handed over for good.
        unsafe {
            NonNull::new(alloc::alloc_zeroed(layout)).map(|memory| Self::create(memory, size))
        }
    }

    /// Sets a store up. Processes forked afterwards share it if they share the memory.
    ///
    /// # Safety
    /// `memory` is `size` initialised bytes, at least [`Self::SMALLEST`], aligned for a word and
    /// used by nothing else for as long as any copy of the result is.
    pub unsafe fn create(memory: NonNull<u8>, size: usize) -> Self {
        let entries = (size / BYTES_PER_ENTRY / WAYS).max(8) * WAYS;
        let ring = size - size_of::<Header>() - entries * size_of::<Entry>();
        let region = Self { header: memory.cast(), entries, ring };
        let random = RandomState::new();
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: the header and the table fit. The attributes are initialised before their use.
        unsafe {
            region.header.write(Header {
                lock: libc::PTHREAD_MUTEX_INITIALIZER,
                secret: [random.hash_one(0), random.hash_one(1)],
                counters: [const { AtomicU64::new(0) }; COUNTERS],
                ledger: Ledger::default(),
            });
            (0..entries).for_each(|index| region.table().add(index).write(Entry::default()));
            libc::pthread_mutexattr_init(attributes.as_mut_ptr());
            libc::pthread_mutexattr_setpshared(
                attributes.as_mut_ptr(),
                libc::PTHREAD_PROCESS_SHARED,
            );
            // A process may be killed while it holds the lock.
            libc::pthread_mutexattr_setrobust(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(region.lock(), attributes.as_ptr());
        }
        region
    }

    /// The key under which this store files a value.
    pub fn key(&self, value: impl Hash) -> Key {
        // SAFETY: the secret never changes.
        Key::of(value, unsafe { (*self.header.as_ptr()).secret })
    }

    /// Counters that are as widely shared as the store.
    pub fn counters(&self) -> &'static [AtomicU64; COUNTERS] {
        // SAFETY: the memory is never freed, and these are only ever accessed atomically.
        unsafe { &(*self.header.as_ptr()).counters }
    }

    /// Runs `work` under the lock, unless that cannot be had within `patience`.
    pub fn with<T>(&self, patience: Duration, work: impl FnOnce(&mut Store<'_>) -> T) -> Option<T> {
        let deadline =
            (SystemTime::now() + patience).duration_since(SystemTime::UNIX_EPOCH).ok()?;
        let deadline = libc::timespec {
            tv_sec: deadline.as_secs() as _,
            tv_nsec: deadline.subsec_nanos().into(),
        };
        // SAFETY: the lock was initialised by `create`.
        let status = unsafe { libc::pthread_mutex_timedlock(self.lock(), &deadline) };
        if status != 0 && status != libc::EOWNERDEAD {
            return None;
        }
        let _held = Held(self.lock());
        // SAFETY: we hold the lock, and the three parts do not overlap. After its holder's death,
        // entries may be half written, and are replaced before any is read.
        let mut store = unsafe {
            let ledger = &mut (*self.header.as_ptr()).ledger;
            if status == libc::EOWNERDEAD {
                (0..self.entries).for_each(|index| self.table().add(index).write(Entry::default()));
                libc::pthread_mutex_consistent(self.lock());
            }
            Store {
                ledger,
                entries: slice::from_raw_parts_mut(self.table(), self.entries),
                ring: slice::from_raw_parts_mut(self.table().add(self.entries).cast(), self.ring),
            }
        };
        Some(work(&mut store))
    }

    fn lock(&self) -> *mut libc::pthread_mutex_t {
        // SAFETY: the header is live, and only an address is taken.
        unsafe { &raw mut (*self.header.as_ptr()).lock }
    }

    fn table(&self) -> *mut Entry {
        self.header.as_ptr().wrapping_add(1).cast()
    }
}

struct Held(*mut libc::pthread_mutex_t);

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: this thread holds the lock.
        unsafe { libc::pthread_mutex_unlock(self.0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Origin;

    #[test]
    fn a_holder_that_dies_leaves_an_empty_store_and_a_free_lock() {
        let region = Region::private(1 << 16).unwrap();
        let key = region.key("program");
        region.with(Duration::ZERO, |store| {
            store.publish(&[key], 1, b"code", Duration::ZERO, Origin::default())
        });
        let die_holding = move || {
            // SAFETY: the lock is initialised.
            assert_eq!(unsafe { libc::pthread_mutex_lock(region.lock()) }, 0);
        };
        std::thread::spawn(die_holding).join().unwrap();
        assert_eq!(region.with(Duration::from_secs(5), |store| store.code(key)), Some(None));
        assert_eq!(region.with(Duration::ZERO, |_| ()), Some(()));
    }
}
