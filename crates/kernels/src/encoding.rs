//! What the matchers must know of a string's bytes.
//!
//! A string is not always valid in its encoding: a cast from `"char"` can give it a zero byte,
//! at which some of PostgreSQL's functions stop, or half a character.

/// What matters of a database's encoding. In all of them, ASCII bytes are ASCII characters.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Encoding {
    /// No character's bytes occur within other characters.
    Utf8,
    /// Each byte is a character.
    SingleByte,
    /// A search for bytes may find the end of one character and the start of the next.
    Multibyte,
}

/// Whether every byte is `wanted`. It does not stop early, and so is vectorised.
#[inline]
pub(crate) fn has_only(string: &[u8], wanted: impl Fn(u8) -> bool) -> bool {
    string.iter().fold(true, |all, &byte| all & wanted(byte))
}

/// Whether a string is ASCII without a zero byte, which every function reads alike.
#[inline]
pub(crate) fn is_plain(string: &[u8]) -> bool {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let Some(last) = string.last_chunk() else { return has_only(string, |byte| byte as i8 > 0) };
    // A zero byte is the only kind whose high bit a subtraction can set.
    let high_bits = |word: &[u8; 8]| {
        let word = u64::from_ne_bytes(*word);
        word | word.wrapping_sub(ONES)
    };
    let any = string.as_chunks().0.iter().fold(high_bits(last), |any, word| any | high_bits(word));
    any & (ONES << 7) == 0
}

/// Whether a string is valid UTF-8 without a zero byte.
#[inline]
pub(crate) fn is_proper_utf8(string: &[u8]) -> bool {
    is_plain(string) || (str::from_utf8(string).is_ok() && !string.contains(&0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_zero_or_high_byte_anywhere_is_noticed() {
        for length in 0..40 {
            assert!(is_plain(&vec![1; length]) && is_plain(&vec![0x7f; length]));
            for (at, odd) in (0..length).flat_map(|at| [0, 0x80, 0xff].map(|odd| (at, odd))) {
                let mut string = vec![b'a'; length];
                string[at] = odd;
                assert!(!is_plain(&string) && !is_proper_utf8(&string), "{string:?}");
            }
        }
    }
}
