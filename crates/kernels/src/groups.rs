//! Remembers where PostgreSQL keeps the aggregate states of the groups seen so far.
//!
//! Keys are compared by their bits. That is enough for any type, because this is only a cache:
//! equal values with other bits, such as 1.0 and 1.00, get two entries for the same states.

use jit_program::{GroupTable, LONGEST_KEY};

use crate::strings::Strings;
use crate::{Buffer, Memory};

const KEY_OFFSET: usize = GroupTable::HEAD_WORDS;

const FEWEST_ENTRIES: usize = 64;
/// While the table is as small as a processor's cache, it is kept emptier, so that the first
/// probe, which generated code makes itself, nearly always decides.
const SPARSE_BYTES: usize = 256 << 10;

/// A [`GroupTable`], which comes first so that generated code can take this for one.
#[repr(C)]
pub struct Groups {
    /// What generated code reads.
    pub table: GroupTable,
    probe_hash: usize,
    entries: Buffer<usize>,
    stride: usize,
    used: usize,
    strings: Strings<i64>,
    /// Never reused, so a key with a forgotten string matches nothing that is learnt later.
    next_string: i64,
}

impl Groups {
    /// It starts afresh whenever `memory` has no more room. `None` if there is too little to start.
    pub fn new(key_words: usize, memory: &Memory) -> Option<Self> {
        let (stride, capacity) =
            (KEY_OFFSET + key_words, if key_words == 0 { 2 } else { FEWEST_ENTRIES });
        let entries = memory.filled(0, capacity * stride)?;
        Some(Self {
            table: GroupTable {
                entries: entries.as_ptr().into(),
                mask: capacity - 1,
                is_on: false,
                is_large: false,
                probe: [0; LONGEST_KEY],
            },
            probe_hash: 0,
            entries,
            stride,
            used: 0,
            strings: Strings::new(memory),
            next_string: 0,
        })
    }

    /// Forgets every group.
    pub fn clear(&mut self) {
        // A rescan should take no longer to clear the table than it took to fill it.
        let is_oversized = self.table.mask >= FEWEST_ENTRIES && self.used < self.table.mask / 64;
        if !is_oversized || self.resize(FEWEST_ENTRIES).is_none() {
            self.entries.fill(0);
            self.used = 0;
        }
        self.strings.clear();
    }

    /// The states of the group whose key has been put in the probe, or zero.
    #[inline]
    pub fn find(&mut self, hash: usize) -> usize {
        self.probe_hash = hash;
        self.entries[self.place(hash, &self.table.probe[..self.stride - KEY_OFFSET])]
    }

    /// Records the states of the group that was last looked for in vain.
    pub fn learn(&mut self, states: usize) {
        let (capacity, bytes) = (self.table.mask + 1, size_of_val(&self.entries[..]));
        if self.used >= capacity.div_ceil(if bytes < SPARSE_BYTES { 8 } else { 2 }) {
            if let Some(old) = self.resize(2 * capacity) {
                for entry in old.chunks_exact(self.stride).filter(|entry| entry[0] != 0) {
                    self.insert(entry[0], entry[1], &entry[KEY_OFFSET..]);
                }
            } else {
                self.entries.fill(0);
                self.used = 0;
            }
        }
        let probe = self.table.probe;
        self.insert(states, self.probe_hash, &probe[..self.stride - KEY_OFFSET]);
    }

    /// A number that stands for these bytes in a key.
    pub fn intern(&mut self, bytes: &[u8]) -> i64 {
        if let Some(number) = self.strings.get(bytes) {
            return number;
        }
        let number = self.unknown_string();
        if self.strings.insert(bytes, number).is_none() {
            self.strings.clear();
        }
        number
    }

    /// A number that no string has had, so that a key with it finds no group.
    pub fn unknown_string(&mut self) -> i64 {
        self.next_string += 1;
        self.next_string
    }

    /// Gives the old entries, unless there is no room for the new.
    fn resize(&mut self, capacity: usize) -> Option<Buffer<usize>> {
        let new = self.entries.allocator().filled(0, capacity * self.stride)?;
        (self.table.entries, self.table.mask, self.used) = (new.as_ptr().into(), capacity - 1, 0);
        Some(std::mem::replace(&mut self.entries, new))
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
        let mut starts =
            (0..).map(|step| (hash.wrapping_add(step) & self.table.mask) * self.stride);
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
    fn a_key_finds_its_own_states_or_none_whatever_the_budget() {
        let mut groups = Groups::new(1, &Memory::on_heap(1 << 20)).unwrap();
        let mut found = 0;
        // Pairs of keys have one hash, and most keys come a second time soon after.
        for key in (1..200_000).flat_map(|n| [n, n - n % 7 + 1]) {
            groups.table.probe[0] = key;
            match groups.find(key / 2 * 5) {
                0 => groups.learn(key * 8),
                states => {
                    assert_eq!(states, key * 8);
                    found += 1;
                }
            }
        }
        assert!(found > 199_000);
        groups.clear();
        assert_eq!(groups.find(groups.probe_hash), 0);
    }

    #[test]
    fn a_forgotten_strings_number_is_not_given_to_another() {
        let mut groups = Groups::new(1, &Memory::on_heap(3000)).unwrap();
        let numbers: Vec<_> = (0..100u8).map(|n| groups.intern(&[n; 40])).collect();
        assert!(numbers.is_sorted_by(|a, b| a < b));
        assert!(groups.intern(&[0; 40]) > numbers[99], "the budget holds fewer strings");
        assert_eq!(groups.intern(&[100; 40]), groups.intern(&[100; 40]));
    }
}
