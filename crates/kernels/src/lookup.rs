//! Finds a value among many, for IN lists and for CASE.

use rustc_hash::FxHashMap;

use crate::array;

/// Building from a larger array would take memory that `work_mem` knows nothing of.
const LARGEST_ARRAY: usize = 8 << 20;
/// Integers within a range of this size index a table.
const WIDEST_TABLE: u64 = 1 << 14;
const ABSENT: u32 = u32::MAX;

/// The types whose equality is that of their bits.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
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
}

/// A value to look for.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    /// Of any width.
    Integer(i64),
    /// A string's data.
    Bytes(&'a [u8]),
}

/// The position at which each of some values first occurs.
#[derive(Debug)]
pub struct Lookup {
    element: Element,
    /// For integers in a small range, from `lowest` on.
    table: Vec<u32>,
    lowest: i64,
    /// Other integers, and strings that are short enough to be packed into one.
    words: FxHashMap<u128, u32>,
    strings: FxHashMap<Box<[u8]>, u32>,
}

impl Lookup {
    /// The keys must suit `element`.
    pub fn new(element: Element, keys: &[Key<'_>]) -> Self {
        let mut lookup = Self {
            element,
            table: Vec::new(),
            lowest: 0,
            words: FxHashMap::default(),
            strings: FxHashMap::default(),
        };
        let integers = || {
            keys.iter()
                .filter_map(|key| if let Key::Integer(value) = key { Some(*value) } else { None })
        };
        if let Some((lowest, highest)) = integers().min().zip(integers().max())
            && highest.abs_diff(lowest) < WIDEST_TABLE
        {
            // One entry more, for everything out of range.
            (lookup.table, lookup.lowest) =
                (vec![ABSENT; highest.abs_diff(lowest) as usize + 2], lowest);
        }
        for (position, &key) in keys.iter().enumerate().rev() {
            match lookup.place(key) {
                Place::Table(index) => lookup.table[index] = position as u32,
                Place::Word(word) => _ = lookup.words.insert(word, position as u32),
                Place::String(bytes) => _ = lookup.strings.insert(bytes.into(), position as u32),
            }
        }
        lookup
    }

    /// What it was built for.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The first position of a value, or -1.
    #[inline]
    pub fn find(&self, key: Key<'_>) -> i32 {
        let position = match self.place(key) {
            Place::Table(index) => Some(&self.table[index]),
            Place::Word(word) => self.words.get(&word),
            Place::String(bytes) => self.strings.get(bytes),
        };
        position.map_or(ABSENT, |position| *position) as i32
    }

    #[inline]
    fn place<'a>(&self, key: Key<'a>) -> Place<'a> {
        match key {
            Key::Integer(value) if self.table.is_empty() => Place::Word(value as u128),
            Key::Integer(value) => {
                Place::Table((value.wrapping_sub(self.lowest) as usize).min(self.table.len() - 1))
            }
            Key::Bytes(mut bytes) => {
                while let (Element::Padded, [unpadded @ .., b' ']) = (self.element, bytes) {
                    bytes = unpadded;
                }
                packed(bytes).map_or(Place::String(bytes), Place::Word)
            }
        }
    }
}

enum Place<'a> {
    Table(usize),
    Word(u128),
    String(&'a [u8]),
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

/// The elements of an array.
#[derive(Debug)]
pub struct List {
    lookup: Lookup,
    has_null: bool,
    is_empty: bool,
}

impl List {
    /// From the data of an array. `None` if that is too large, or not an array of `element`.
    pub fn new(element: Element, data: &[u8]) -> Option<Self> {
        (data.len() <= LARGEST_ARRAY).then_some(())?;
        let (mut keys, mut has_null) = (Vec::new(), false);
        array::for_each(data, element, |key| {
            has_null |= key.is_none();
            keys.extend(key);
        })?;
        Some(Self {
            lookup: Lookup::new(element, &keys),
            has_null,
            is_empty: keys.is_empty() && !has_null,
        })
    }

    /// SQL's `key = ANY (array)`, in which `None` is NULL.
    #[inline]
    pub fn contains(&self, key: Option<Key<'_>>) -> Option<bool> {
        let Some(key) = key else { return self.is_empty.then_some(false) };
        let found = self.lookup.find(key) >= 0;
        (found | !self.has_null).then_some(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_string_counts() {
        for length in 0..20 {
            let string = vec![b'a'; length];
            let lookup = Lookup::new(Element::Text, &[Key::Bytes(b"other"), Key::Bytes(&string)]);
            assert_eq!(lookup.find(Key::Bytes(&string)), 1);
            assert_eq!(lookup.find(Key::Bytes(&vec![b'a'; length + 1])), -1);
            for changed in 0..length {
                let mut other = string.clone();
                other[changed] = b'b';
                assert_eq!(lookup.find(Key::Bytes(&other)), -1);
            }
        }
    }

    #[test]
    fn the_first_of_equal_integers_is_found_in_a_narrow_and_a_wide_range() {
        for far in [9, i64::MAX] {
            let lookup = Lookup::new(Element::Int8, &[-3, far, -3].map(Key::Integer));
            assert_eq!(
                [-3, far, -4, 0, 10, i64::MIN].map(|value| lookup.find(Key::Integer(value))),
                [0, 1, -1, -1, -1, -1]
            );
        }
    }
}
