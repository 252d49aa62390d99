//! A map from strings, whose bytes all lie in one buffer.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::{Buffer, Memory};

pub(crate) struct Strings<T> {
    bytes: Buffer<u8>,
    entries: HashTable<Entry<T>, Memory>,
}

struct Entry<T> {
    start: u32,
    end: u32,
    value: T,
}

impl<T> Entry<T> {
    #[inline]
    fn string<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

impl<T: Copy> Strings<T> {
    pub fn new(memory: &Memory) -> Self {
        Self { bytes: Buffer::new_in(memory.clone()), entries: HashTable::new_in(memory.clone()) }
    }

    #[inline]
    pub fn get(&self, string: &[u8]) -> Option<T> {
        let is_it = |entry: &Entry<T>| entry.string(&self.bytes) == string;
        self.entries.find(FxBuildHasher.hash_one(string), is_it).map(|entry| entry.value)
    }

    /// Adds a string that is not there yet. `None` if there is no room.
    pub fn insert(&mut self, string: &[u8], value: T) -> Option<()> {
        let Self { bytes, entries } = self;
        let (start, end) = (bytes.len() as u32, u32::try_from(bytes.len() + string.len()).ok()?);
        bytes.try_reserve(string.len()).ok()?;
        bytes.extend_from_slice(string);
        let hash = |entry: &Entry<T>| FxBuildHasher.hash_one(entry.string(bytes));
        entries.try_reserve(1, hash).ok()?;
        entries.insert_unique(FxBuildHasher.hash_one(string), Entry { start, end, value }, hash);
        Some(())
    }

    pub fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }
}
