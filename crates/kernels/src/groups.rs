//! Remembers where PostgreSQL keeps the aggregate states of the groups seen so far.
//!
//! Keys are compared by their bits. That is enough for any type, because this is only a cache:
//! equal values with other bits, such as 1.0 and 1.00, get two entries for the same states.

use rustc_hash::FxHashMap;

use crate::has_room;

/// An entry holds the states' address, which is zero if it is free, the hash, and then the key.
pub const KEY_OFFSET: usize = 2;
/// The most words in a key.
pub const LONGEST_KEY: usize = 33;
/// Where in [`Groups`], in words, generated code puts the key that it could not find at once.
pub const PROBE_OFFSET: usize = 2;

const FEWEST_ENTRIES: usize = 512;
/// While the table is as small as a processor's cache, it is kept emptier, so that the first
/// probe, which generated code makes itself, nearly always decides.
const SPARSE_BYTES: usize = 256 << 10;
/// What the map spends on a string beside its bytes.
const STRING_OVERHEAD: usize = 64;

/// An open-addressing table. Generated code reads its first members.
#[derive(Debug)]
#[repr(C)]
pub struct Groups {
    address: usize,
    mask: usize,
    probe: [usize; LONGEST_KEY],
    probe_hash: usize,
    entries: Vec<usize>,
    stride: usize,
    used: usize,
    strings: FxHashMap<Box<[u8]>, i64>,
    string_bytes: usize,
    /// Never reused, so a key with a forgotten string matches nothing that is learnt later.
    next_string: i64,
    limit: usize,
}

impl Groups {
    /// It starts afresh whenever it would take more than about `limit` bytes.
    pub fn new(key_words: usize, limit: usize) -> Self {
        Self {
            address: 0,
            mask: 0,
            probe: [0; LONGEST_KEY],
            probe_hash: 0,
            entries: Vec::new(),
            stride: KEY_OFFSET + key_words,
            used: 0,
            strings: FxHashMap::default(),
            string_bytes: 0,
            next_string: 0,
            limit,
        }
    }

    /// Forgets every group. Generated code may use the table only after the first call.
    pub fn clear(&mut self) {
        self.resize(if self.stride == KEY_OFFSET { 1 } else { FEWEST_ENTRIES });
        self.forget_strings();
    }

    /// The states of the group whose key has been put in the probe, or zero.
    #[inline]
    pub fn find(&mut self, hash: usize) -> usize {
        self.probe_hash = hash;
        self.entries[self.place(hash, &self.probe[..self.stride - KEY_OFFSET])]
    }

    /// Records the states of the group that was last looked for in vain.
    pub fn learn(&mut self, states: usize) {
        let (capacity, bytes) = (self.mask + 1, size_of_val(&self.entries[..]));
        if self.used >= capacity.div_ceil(if bytes < SPARSE_BYTES { 8 } else { 2 }) {
            // The old entries and the new are both there while it grows.
            if 3 * bytes + self.string_bytes <= self.limit && has_room(2 * bytes) {
                let old = self.resize(2 * capacity);
                for entry in old.chunks_exact(self.stride).filter(|entry| entry[0] != 0) {
                    self.insert(entry[0], entry[1], &entry[KEY_OFFSET..]);
                }
            } else {
                self.entries.fill(0);
                self.used = 0;
            }
        }
        let probe = self.probe;
        self.insert(states, self.probe_hash, &probe[..self.stride - KEY_OFFSET]);
    }

    /// A number that stands for these bytes in a key.
    pub fn intern(&mut self, bytes: &[u8]) -> i64 {
        if let Some(&number) = self.strings.get(bytes) {
            return number;
        }
        let size = bytes.len() + STRING_OVERHEAD;
        let doubles =
            (self.string_bytes + size).leading_zeros() < self.string_bytes.leading_zeros();
        if doubles && !has_room(2 * (self.string_bytes + size)) {
            self.limit = self.string_bytes;
        }
        if self.string_bytes + size > self.limit / 2 {
            self.forget_strings();
        }
        self.next_string += 1;
        if size <= self.limit / 2 {
            self.string_bytes += size;
            self.strings.insert(bytes.into(), self.next_string);
        }
        self.next_string
    }

    fn forget_strings(&mut self) {
        (self.strings, self.string_bytes) = Default::default();
    }

    /// Gives the old entries.
    fn resize(&mut self, capacity: usize) -> Vec<usize> {
        let old = std::mem::replace(&mut self.entries, vec![0; capacity * self.stride]);
        (self.address, self.mask, self.used) = (self.entries.as_ptr() as usize, capacity - 1, 0);
        old
    }

    fn insert(&mut self, states: usize, hash: usize, key: &[usize]) {
        let start = self.place(hash, key);
        let entry = &mut self.entries[start..][..self.stride];
        (entry[0], entry[1]) = (states, hash);
        entry[KEY_OFFSET..].copy_from_slice(key);
        self.used += 1;
    }

    /// The start of the entry with this key, or of the free one where it belongs.
    #[inline]
    fn place(&self, hash: usize, key: &[usize]) -> usize {
        let mut starts = (0..).map(|step| (hash.wrapping_add(step) & self.mask) * self.stride);
        let ends_search = |&start: &usize| {
            let entry = &self.entries[start..][..self.stride];
            entry[0] == 0 || (entry[1] == hash && entry[KEY_OFFSET..].iter().eq(key))
        };
        starts.find(ends_search).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_finds_its_own_states_or_none_and_the_limit_holds() {
        let mut groups = Groups::new(1, 1 << 20);
        groups.clear();
        let mut found = 0;
        for key in (1..200_000).flat_map(|n| [n, n - n % 7 + 1]) {
            groups.probe[0] = key;
            match groups.find(key / 2 * 5) {
                0 => groups.learn(key * 8),
                states => found += usize::from(states == key * 8) - usize::from(states != key * 8),
            }
            assert!(size_of_val(&groups.entries[..]) <= 1 << 20);
        }
        assert!(found > 199_000);
    }

    #[test]
    fn a_forgotten_strings_number_is_not_given_to_another() {
        let mut groups = Groups::new(1, 1000);
        let numbers: Vec<_> = (0..100u8).map(|n| groups.intern(&[n; 40])).collect();
        assert!(numbers.is_sorted_by(|a, b| a < b));
        assert_eq!(groups.intern(&[99; 40]), numbers[99]);
    }
}
