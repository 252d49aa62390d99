//! LIKE and ILIKE, straight from the pattern's text. There is nothing to set up, so a pattern may
//! change with each row.
//!
//! The `%`s cut a pattern into parts. The first occurrence of each part leaves the most room for
//! the rest, so nothing is ever taken back. Parts are searched for 16 places at a time.

use jit_program::builtins::Case;
use wide::u8x16;

use crate::Encoding;
use crate::encoding::is_plain;

/// PostgreSQL recurses on a pattern, and raises an error if that goes too deep.
const LONGEST_PATTERN: usize = 1000;
/// A match takes at most the product of the two lengths in steps, and cannot be cancelled.
const MOST_STEPS: usize = 8 << 20;
/// Where PostgreSQL may stop at the first byte, we look through no more to see that all are ASCII.
const LONGEST_CHECKED_SUBJECT: usize = 512;

const LANES: usize = 16;
/// Setting the search up takes as long as PostgreSQL takes to look at a few bytes. So a part is
/// first tried at this many places, or everywhere in a subject that is shorter than the lanes.
const NEAR_PLACES: usize = 2;
/// The search goes by no more of a part than this many of its first characters.
const LONGEST_OUTLINE: usize = 12;

/// `None` for a match that is left to PostgreSQL. To ignore case, the collation must pair the
/// ASCII letters in the usual way, which Turkish does not.
#[inline]
pub fn matches(subject: &[u8], pattern: &[u8], case: Case, encoding: Encoding) -> Option<bool> {
    // An escape character at the end is an error, but only if the match gets that far.
    if pattern.len() > LONGEST_PATTERN
        || pattern.len() * subject.len() > MOST_STEPS
        || pattern.last() == Some(&b'\\')
    {
        return None;
    }
    let is_short = subject.len() <= LONGEST_CHECKED_SUBJECT;
    match (case, encoding) {
        (Case::Sensitive, Encoding::Utf8) => Matcher::<false, true>::matches(subject, pattern),
        (Case::Sensitive, Encoding::SingleByte) => {
            Matcher::<false, false>::matches(subject, pattern)
        }
        (Case::Sensitive, Encoding::Multibyte) if is_short && is_plain(subject) => {
            Matcher::<false, false>::matches(subject, pattern)
        }
        // In a multibyte encoding PostgreSQL folds the whole subject first.
        (Case::Insensitive, _)
            if (is_short || encoding != Encoding::SingleByte)
                && is_plain(subject)
                && is_plain(pattern) =>
        {
            Matcher::<true, false>::matches(subject, pattern)
        }
        _ => None,
    }
}

/// `FOLDS` ignores the case of ASCII letters. Without `UTF8`, each byte is a character.
struct Matcher<const FOLDS: bool, const UTF8: bool>;

/// What is left of the subject and of the pattern.
type Rest<'a> = (&'a [u8], &'a [u8]);

/// What it takes to search for a part that starts with a literal byte.
struct Outline {
    first: u8,
    /// The last byte that lies at a fixed distance from the first.
    second: u8,
    distance: usize,
    /// The bytes that the outline matches if each character has one.
    width: usize,
    has_underscore: bool,
    ends_pattern: bool,
}

impl<const FOLDS: bool, const UTF8: bool> Matcher<FOLDS, UTF8> {
    /// Setting this bit merges the two cases of a letter, and some other pairs that do no harm.
    const CASE_BIT: u8 = if FOLDS { 0x20 } else { 0 };

    #[inline]
    fn matches(subject: &[u8], pattern: &[u8]) -> Option<bool> {
        match Self::strip_part(subject, pattern) {
            Some((subject, pattern)) => Self::search(subject, pattern),
            None => Some(false),
        }
    }

    /// Matches the rest of a pattern, which follows a `%` or starts with one.
    fn search<'a>(mut subject: &'a [u8], mut pattern: &'a [u8]) -> Option<bool> {
        loop {
            match pattern {
                // `strip_part` has seen the end of the subject, or else the last token was a `%`.
                [] => return Some(true),
                [b'%', rest @ ..] => pattern = rest,
                [b'_', ..] if subject.is_empty() => return Some(false),
                [b'_', rest @ ..] => (subject, pattern) = (Self::skip_character(subject), rest),
                _ => {
                    let first = pattern[usize::from(pattern[0] == b'\\')];
                    // PostgreSQL looks for a part only where a character starts.
                    if UTF8 && continues_character(first) {
                        return None;
                    }
                    match Self::find_part(subject, pattern, first) {
                        Some(rest) => (subject, pattern) = rest,
                        None => return Some(false),
                    }
                }
            }
        }
    }

    /// The first place at which [`Self::strip_part`] succeeds, for a part that starts with `first`.
    #[inline]
    fn find_part<'a>(subject: &'a [u8], pattern: &'a [u8], first: u8) -> Option<Rest<'a>> {
        let near = if subject.len() < LANES { subject.len() } else { NEAR_PLACES };
        let found = (0..near)
            .filter(|&start| subject[start] | Self::CASE_BIT == first | Self::CASE_BIT)
            .find_map(|start| Self::strip_part(&subject[start..], pattern));
        if found.is_some() || near == subject.len() {
            return found;
        }
        let (subject, outline) = (&subject[near..], Self::outline(pattern, first));
        // Where each character is one byte, a `_` does not hide the bytes behind it.
        if UTF8 && outline.has_underscore && subject.len() <= 8 * LANES && subject.is_ascii() {
            let outline = Matcher::<FOLDS, false>::outline(pattern, first);
            return Matcher::<FOLDS, false>::find_outline(subject, pattern, &outline);
        }
        Self::find_outline(subject, pattern, &outline)
    }

    /// Matches the pattern up to its next `%` with the start of the subject. Without a `%`, it
    /// must match all of the subject.
    #[inline]
    fn strip_part<'a>(mut subject: &'a [u8], mut pattern: &'a [u8]) -> Option<Rest<'a>> {
        loop {
            (subject, pattern) = match (subject, pattern) {
                (_, [b'%', ..]) | ([], []) => return Some((subject, pattern)),
                ([_, ..], [b'_', rest @ ..]) => (Self::skip_character(subject), rest),
                ([byte, later @ ..], [b'\\', wanted, rest @ ..] | [wanted, rest @ ..]) => {
                    if byte != wanted && !(FOLDS && byte.eq_ignore_ascii_case(wanted)) {
                        return None;
                    }
                    (later, rest)
                }
                _ => return None,
            };
        }
    }

    /// Like PostgreSQL, it goes by the continuation bytes that follow, and not by the first byte.
    #[inline]
    fn skip_character(subject: &[u8]) -> &[u8] {
        let mut rest = &subject[1..];
        while UTF8 && rest.first().is_some_and(|&byte| continues_character(byte)) {
            rest = &rest[1..];
        }
        rest
    }

    #[inline]
    fn outline(part: &[u8], first: u8) -> Outline {
        // In the general loop each byte waits for the one before it, which could be an escape.
        let is_literal = |byte: &&u8| !matches!(byte, b'%' | b'_' | b'\\');
        let mut width = part.iter().take(LONGEST_OUTLINE).take_while(is_literal).count();
        let (literal, mut part) = part.split_at(width);
        let (mut second, mut distance) = literal.last().map_or((first, 0), |&end| (end, width - 1));
        let mut has_underscore = false;
        loop {
            part = match part {
                _ if matches!(part, [] | [b'%', ..]) || width == LONGEST_OUTLINE => {
                    let ends_pattern = part.is_empty();
                    return Outline {
                        first,
                        second,
                        distance,
                        width,
                        has_underscore,
                        ends_pattern,
                    };
                }
                [b'_', rest @ ..] => {
                    has_underscore = true;
                    rest
                }
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                    if !(UTF8 && has_underscore) {
                        (second, distance) = (*byte, width);
                    }
                    rest
                }
                [] => part,
            };
            width += 1;
        }
    }

    /// Like [`Self::find_part`], but tries only the places that have the outline's two bytes.
    #[inline]
    fn find_outline<'a>(subject: &'a [u8], pattern: &'a [u8], part: &Outline) -> Option<Rest<'a>> {
        let last_start = subject.len().checked_sub(part.width)?;
        let try_at = |start: usize| Self::strip_part(&subject[start..], pattern);
        if part.ends_pattern && (!UTF8 || !part.has_underscore || subject[last_start..].is_ascii())
        {
            return try_at(last_start);
        }

        // Stepping through an inclusive range takes several more instructions.
        let starts = 0..last_start + 1;
        let (first, second) = (part.first | Self::CASE_BIT, part.second | Self::CASE_BIT);
        let Some(last_window) = subject.len().checked_sub(part.distance + LANES) else {
            let is_candidate = |&start: &usize| {
                (subject[start] | Self::CASE_BIT == first)
                    & (subject[start + part.distance] | Self::CASE_BIT == second)
            };
            return starts.filter(is_candidate).find_map(try_at);
        };
        let places_of = |byte: u8, window: usize| {
            let bytes = subject[window..].first_chunk().map_or(u8x16::ZERO, |&bytes| bytes.into());
            (bytes | u8x16::splat(Self::CASE_BIT)).simd_eq(u8x16::splat(byte))
        };
        for start in starts.step_by(LANES) {
            let window = start.min(last_window);
            let both = places_of(first, window) & places_of(second, window + part.distance);
            let mut candidates = both.to_bitmask() >> (start - window);
            while candidates != 0 {
                if let Some(rest) = try_at(start + candidates.trailing_zeros() as usize) {
                    return Some(rest);
                }
                candidates &= candidates - 1;
            }
        }
        None
    }
}

#[inline]
fn continues_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// The definition of LIKE, which tries every length for a `%`.
    fn by_definition(subject: &[u8], pattern: &[u8], case: Case, encoding: Encoding) -> bool {
        let recurse = |subject, pattern| by_definition(subject, pattern, case, encoding);
        let is_within = |byte: &&u8| encoding == Encoding::Utf8 && continues_character(**byte);
        let next = || &subject[1 + subject[1..].iter().take_while(is_within).count()..];
        match pattern {
            [] => subject.is_empty(),
            [b'%', rest @ ..] => {
                recurse(subject, rest) || (!subject.is_empty() && recurse(next(), pattern))
            }
            _ if subject.is_empty() => false,
            [b'_', rest @ ..] => recurse(next(), rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                let folds = case == Case::Insensitive && byte.eq_ignore_ascii_case(&subject[0]);
                (*byte == subject[0] || folds) && recurse(&subject[1..], rest)
            }
        }
    }

    #[test]
    fn matches_are_those_of_the_definition_also_in_broken_strings() {
        let letters: [&[u8]; 10] =
            [b"a", b"a", b"b", b"A", b"!", b"%", b"ab", "é".as_bytes(), b"\xa9", b"\0"];
        let tokens: [&[u8]; 10] =
            [b"%", b"%", b"%", b"_", b"a", b"b", b"A", br"\%", "é".as_bytes(), b"\xa9"];
        let (mut rng, mut outcomes) = (Rng::with_seed(1), [0; 2]);
        for _ in 0..200_000 {
            let mut string = |parts: &[&[u8]], longest: usize| -> Vec<u8> {
                let (kinds, length) = (rng.usize(6..=parts.len()), rng.usize(..=longest));
                (0..length).flat_map(|_| parts[rng.usize(..kinds)]).copied().collect()
            };
            let (subject, pattern) = (string(&letters, 40), string(&tokens, 6));
            // Some parts are longer than an outline.
            let stretch = vec![b'_'; if rng.u8(..8) == 0 { rng.usize(8..16) } else { 0 }];
            let pattern = [pattern, stretch].concat();
            let case = [Case::Sensitive, Case::Insensitive][rng.usize(..2)];
            let encoding = [Encoding::Utf8, Encoding::SingleByte][rng.usize(..2)];
            if let Some(matched) = matches(&subject, &pattern, case, encoding) {
                let expected = by_definition(&subject, &pattern, case, encoding);
                assert_eq!(matched, expected, "{subject:?} {pattern:?} {case:?} {encoding:?}");
                outcomes[usize::from(matched)] += 1;
            }
        }
        assert!(outcomes.iter().all(|&count| count > 10_000), "{outcomes:?}");
    }

    #[test]
    fn a_match_that_could_take_long_is_left_to_postgresql() {
        let pattern = format!("%{}b%", "a".repeat(900));
        let subject = vec![b'a'; 60_000];
        assert_eq!(matches(&subject, pattern.as_bytes(), Case::Sensitive, Encoding::Utf8), None);
    }
}
