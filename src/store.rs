//! The memory that backends share if the library is preloaded: the code cache and the counters.

use std::sync::RwLock;
use std::time::Duration;

use jit_cache::{Region, Store};

use crate::{pg, settings};

/// The lock is held for microseconds. A holder that is stopped must not stop us.
pub const PATIENCE: Duration = Duration::from_millis(10);

static REGION: RwLock<Option<Region>> = RwLock::new(None);
static SHARED: std::sync::OnceLock<()> = std::sync::OnceLock::new();

/// Has the postmaster put the store in shared memory.
pub fn share() {
    SHARED.get_or_init(|| ());
    pg::shmem::request(settings::cache_size().max(Region::SMALLEST), |memory, size| {
        #[allow(unsafe_code)]
        // SAFETY: the block is ours, and lasts until the postmaster replaces it and all backends.
        let region = unsafe { Region::create(memory, size) };
        REGION.write().into_iter().for_each(|mut slot| *slot = Some(region));
    });
}

pub fn is_shared() -> bool {
    SHARED.get().is_some()
}

/// The first call makes a private store if none is shared.
pub fn region() -> Option<Region> {
    if let Some(region) = *REGION.read().ok()? {
        return Some(region);
    }
    let region = Region::private(settings::cache_size());
    *REGION.write().ok()? = region;
    region
}

/// `None` if the store is busy for longer than `patience`.
pub fn with<T>(patience: Duration, work: impl FnOnce(&mut Store<'_>) -> T) -> Option<T> {
    region()?.with(patience, work)
}
