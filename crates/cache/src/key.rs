//! What a Program is filed under.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher13;

/// The keyed hash of a Program and of how it is compiled.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Key(pub [u64; 2]);

impl Key {
    pub(crate) fn of(value: impl Hash, [first, second]: [u64; 2]) -> Self {
        let mut bytes = Compact(Vec::with_capacity(4096));
        value.hash(&mut bytes);
        Self(SipHasher13::new_with_keys(first, second).hash(&bytes.0).as_u64().into())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

/// Collects what a value hashes. That is mostly words with small numbers in them, and they take
/// one byte each here. No two sequences of words give the same bytes.
struct Compact(Vec<u8>);

impl Hasher for Compact {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0.push(word.min(u8::MAX.into()) as u8);
        if word >= u8::MAX.into() {
            self.write(&word.to_le_bytes());
        }
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are wanted")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn words_around_the_escape_byte_keep_their_keys_apart() {
        let words = [0, 1, 254, 255, 256, 0xffff, u64::MAX];
        let pairs = words.into_iter().flat_map(|a| words.map(|b| (a, b)));
        let keys: HashSet<Key> = pairs.map(|pair| Key::of(pair, [1, 2])).collect();
        assert_eq!(keys.len(), words.len().pow(2));
    }
}
