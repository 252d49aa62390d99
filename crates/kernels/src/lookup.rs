//! Finds a value among many, for IN lists and for CASE.

use std::hash::Hash;
use std::rc::Rc;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use crate::strings::Strings;
use crate::{Buffer, Memory, Shelf, Shelved};

/// Integers index a table if that takes at most this many entries, and so many more per integer.
const FREE_ENTRIES: u64 = 1024;
const ENTRIES_PER_INTEGER: u64 = 16;
/// Hashing a longer string would lose to comparisons, which mostly end at its first bytes.
const LONGEST_STRING: usize = 256;
const ABSENT: u32 = u32::MAX;

/// The types whose equality is that of their bits.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Element {
    /// 16 bits.
    Int2,
    /// 32 bits.
    Int4,
    /// 64 bits.
    Int8,
    /// A string.
    Text,
    /// A string whose trailing spaces do not count.
    Padded,
    /// 16 bytes.
    Uuid,
}

impl Element {
    /// The key for a string's data.
    #[inline]
    pub fn key(self, mut string: &[u8]) -> Key<'_> {
        while let (Self::Padded, [unpadded @ .., b' ']) = (self, string) {
            string = unpadded;
        }
        Key::Bytes(string)
    }
}

/// A value to look for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key<'a> {
    /// Of any width.
    Integer(i64),
    /// What [`Element::key`] makes of a string.
    Bytes(&'a [u8]),
}

type Positions<K> = HashMap<K, u32, FxBuildHasher, Memory>;

/// The position at which each of some values first occurs.
pub struct Lookup {
    /// For integers that lie close together, from `lowest` on.
    table: Buffer<u32>,
    lowest: i64,
    integers: Positions<i64>,
    /// The strings that are short enough to be [`packed`].
    short_strings: Positions<u128>,
    long_strings: Strings<u32>,
    longest: usize,
}

impl Lookup {
    /// The keys are all integers or all strings. `None` if a string is long, or there is no room.
    pub fn shared(shelf: &Shelf<(), Self>, keys: &[Key<'_>]) -> Option<Rc<Shelved<(), Self>>> {
        let mut operand = Vec::new();
        for key in keys {
            let (word, bytes) = match *key {
                Key::Integer(value) => (value, None),
                Key::Bytes(bytes) => (bytes.len() as i64, Some(bytes)),
            };
            operand.push(u8::from(bytes.is_some()));
            operand.extend(word.to_le_bytes().iter().chain(bytes.unwrap_or_default()));
        }
        shelf.share((), &operand, |memory| Self::new(keys, memory))
    }

    /// Likewise, for one user.
    pub fn new(keys: &[Key<'_>], memory: &Memory) -> Option<Self> {
        let mut lookup = Self {
            table: Buffer::new_in(memory.clone()),
            lowest: 0,
            integers: Positions::with_hasher_in(FxBuildHasher, memory.clone()),
            short_strings: Positions::with_hasher_in(FxBuildHasher, memory.clone()),
            long_strings: Strings::new(memory),
            longest: 0,
        };
        let integers = keys
            .iter()
            .filter_map(|key| if let Key::Integer(value) = key { Some(*value) } else { None });
        if let Some((lowest, highest)) = integers.clone().min().zip(integers.max()) {
            let range = highest.abs_diff(lowest);
            // The last entry stands for everything out of range.
            if range < FREE_ENTRIES + ENTRIES_PER_INTEGER * keys.len() as u64
                && let Some(table) = memory.filled(ABSENT, range as usize + 2)
            {
                (lookup.table, lookup.lowest) = (table, lowest);
            } else {
                lookup.integers.try_reserve(keys.len()).ok()?;
            }
        }
        for (position, &key) in (0..).zip(keys) {
            if lookup.find(key).is_none() {
                lookup.insert(key, position)?;
            }
        }
        Some(lookup)
    }

    fn insert(&mut self, key: Key<'_>, position: u32) -> Option<()> {
        fn add<K: Eq + Hash>(positions: &mut Positions<K>, key: K, position: u32) -> Option<()> {
            positions.try_reserve(1).ok()?;
            positions.insert(key, position);
            Some(())
        }
        match key {
            Key::Integer(value) if self.table.is_empty() => {
                add(&mut self.integers, value, position)
            }
            Key::Integer(value) => {
                self.table[value.abs_diff(self.lowest) as usize] = position;
                Some(())
            }
            Key::Bytes(bytes) => match packed(bytes) {
                Some(word) => add(&mut self.short_strings, word, position),
                None if bytes.len() > LONGEST_STRING => None,
                None => {
                    self.longest = self.longest.max(bytes.len());
                    self.long_strings.insert(bytes, position)
                }
            },
        }
    }

    /// The first position of a value.
    #[inline]
    pub fn find(&self, key: Key<'_>) -> Option<u32> {
        match key {
            Key::Integer(value) if self.table.is_empty() => self.integers.get(&value).copied(),
            Key::Integer(value) => {
                let index = (value.wrapping_sub(self.lowest) as usize).min(self.table.len() - 1);
                Some(self.table[index]).filter(|&position| position != ABSENT)
            }
            Key::Bytes(bytes) => match packed(bytes) {
                Some(word) => self.short_strings.get(&word).copied(),
                None if bytes.len() > self.longest => None,
                None => self.long_strings.get(bytes),
            },
        }
    }
}

/// A string of up to 12 bytes, as its length and three pieces that overlap as they must. Lengths
/// vary from row to row, and this branches on them less than copying would.
#[inline]
fn packed(bytes: &[u8]) -> Option<u128> {
    let length = bytes.len();
    let pieces = match length {
        0 => [0; 3],
        1..4 => [0, length / 2, length - 1].map(|at| bytes[at].into()),
        4..=12 => [0, length / 2 - 2, length - 4]
            .map(|at| bytes[at..].first_chunk().map_or(0, |piece| u32::from_le_bytes(*piece))),
        _ => return None,
    };
    Some(pieces.into_iter().fold(length as u128, |word, piece| word << 32 | u128::from(piece)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(keys: &[Key<'_>]) -> Lookup {
        Lookup::new(keys, &Memory::on_heap(1000)).unwrap()
    }

    #[test]
    fn every_byte_of_a_string_counts() {
        for length in 0..20 {
            let string = vec![b'a'; length];
            let lookup = lookup(&[Key::Bytes(b"other"), Key::Bytes(&string)]);
            assert_eq!(lookup.find(Key::Bytes(&string)), Some(1));
            assert_eq!(lookup.find(Key::Bytes(&vec![b'a'; length + 1])), None);
            for changed in 0..length {
                let mut other = string.clone();
                other[changed] = b'b';
                assert_eq!(lookup.find(Key::Bytes(&other)), None);
            }
        }
    }

    #[test]
    fn the_first_of_equal_integers_is_found_in_a_narrow_and_a_wide_range() {
        for far in [9, 16_000, i64::MAX] {
            let lookup = lookup(&[-3, far, -3].map(Key::Integer));
            assert_eq!(
                [-3, far, -4, 0, 10, i64::MIN].map(|value| lookup.find(Key::Integer(value))),
                [Some(0), Some(1), None, None, None, None]
            );
        }
    }
}
