//! Chooses how a pattern is matched, and for which subjects that is exact.

use jit_program::builtins::{Case, Syntax};
use regex_automata::Input;
use regex_automata::meta::{self, Regex};

use crate::like::{self, Like};
use crate::regex::Translation;

/// PostgreSQL recurses on a pattern, and raises an error if that goes too deep.
const LONGEST_PATTERN: usize = 1000;
/// A longer subject is PostgreSQL's, whose matchers can be cancelled.
const LONGEST_SUBJECT: usize = 64 << 10;
const LARGEST_AUTOMATON: usize = 256 << 10;

/// What matters of a database's encoding. In all of them, ASCII bytes are ASCII characters.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Encoding {
    /// No character's bytes occur within other characters.
    Utf8,
    /// Each byte is a character.
    SingleByte,
    /// A search for bytes may find the end of one character and the start of the next.
    Multibyte,
}

/// A compiled LIKE pattern or regular expression.
#[derive(Debug)]
pub struct Pattern {
    matcher: Matcher,
    subjects: Subjects,
}

#[derive(Debug)]
enum Matcher {
    Like(Like),
    /// With room for the subject in lower case.
    FoldedLike(Like, Vec<u8>),
    Regex(Regex, Box<meta::Cache>),
}

#[derive(Clone, Copy, Debug)]
enum Subjects {
    Any,
    Ascii,
    /// Without the separators 0x1C to 0x1F, which only ICU takes for spaces.
    PlainAscii,
}

impl Pattern {
    /// `None` for a pattern that is left to PostgreSQL. To ignore case, the collation must pair
    /// the ASCII letters in the usual way, which Turkish does not.
    pub fn new(pattern: &[u8], syntax: Syntax, case: Case, encoding: Encoding) -> Option<Self> {
        let folds = case == Case::Insensitive;
        (pattern.len() <= LONGEST_PATTERN && (pattern.is_ascii() || !folds)).then_some(())?;
        let is_unicode = pattern.is_ascii() || encoding == Encoding::Utf8;
        let translation = match syntax {
            Syntax::Like => {
                let tokens = like::tokens(&if folds {
                    pattern.to_ascii_lowercase()
                } else {
                    pattern.into()
                })?;
                match Like::new(&tokens) {
                    Some(like) if folds => {
                        return Some(Self {
                            matcher: Matcher::FoldedLike(like, Vec::new()),
                            subjects: Subjects::Ascii,
                        });
                    }
                    Some(like) if is_unicode || encoding == Encoding::SingleByte => {
                        return Some(Self {
                            matcher: Matcher::Like(like),
                            subjects: Subjects::Any,
                        });
                    }
                    _ => Translation::of_like(&tokens, case),
                }
            }
            Syntax::Regex => Translation::of_regex(str::from_utf8(pattern).ok()?, case),
        };
        let translation = translation.filter(|_| is_unicode)?;
        let subjects = match (translation.has_classes, folds, encoding) {
            (true, ..) => Subjects::PlainAscii,
            (false, false, Encoding::Utf8) => Subjects::Any,
            _ => Subjects::Ascii,
        };
        let config = meta::Config::new()
            .nfa_size_limit(Some(LARGEST_AUTOMATON))
            .hybrid_cache_capacity(LARGEST_AUTOMATON);
        let regex = Regex::builder().configure(config).build(&translation.text).ok()?;
        let cache = Box::new(regex.create_cache());
        Some(Self { matcher: Matcher::Regex(regex, cache), subjects })
    }

    /// Whether building it takes as long as hundreds of PostgreSQL's matches.
    pub fn is_costly(pattern: &[u8], syntax: Syntax) -> bool {
        syntax == Syntax::Regex || pattern.contains(&b'_')
    }

    /// `None` for a subject that is left to PostgreSQL.
    #[inline]
    pub fn matches(&mut self, subject: &[u8]) -> Option<bool> {
        let covered = match self.subjects {
            _ if subject.len() > LONGEST_SUBJECT => false,
            Subjects::Any => true,
            Subjects::Ascii => subject.is_ascii(),
            Subjects::PlainAscii => {
                subject.iter().fold(true, |all, byte| all & !matches!(byte, 0x1c..=0x1f | 0x80..))
            }
        };
        covered.then(|| match &mut self.matcher {
            Matcher::Like(like) => like.matches(subject),
            Matcher::FoldedLike(like, folded) => {
                folded.clear();
                folded.extend(subject.iter().map(u8::to_ascii_lowercase));
                like.matches(folded)
            }
            Matcher::Regex(regex, cache) => {
                regex.search_half_with(cache, &Input::new(subject).earliest(true)).is_some()
            }
        })
    }
}
