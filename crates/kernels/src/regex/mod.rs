//! Regular expressions: PostgreSQL matches, until enough of its matches have paid for an automaton.

mod automaton;
mod extraction;
mod translation;

use std::rc::Rc;
use std::time::Duration;

use jit_program::builtins::Case;

pub use self::automaton::Automaton;
pub use self::extraction::{Extraction, Groups};
use self::translation::Translation;
use crate::{Encoding, Shelf, Shelved};

/// PostgreSQL recurses on a pattern, and raises an error if that goes too deep.
const LONGEST_PATTERN: usize = 1000;
/// What PostgreSQL takes for an empty subject.
const MATCH_TIME: Duration = Duration::from_nanos(200);
/// A subject of this many bytes takes PostgreSQL twice as long as an empty one.
const BYTES_PER_MATCH: usize = 64;
/// After so many of PostgreSQL's matches, we look whether another expression has the automaton.
const MATCHES_BEFORE_SHARING: usize = 4;
/// After each of these numbers of matches, we try to build one that took no longer than they did.
const MATCHES_BEFORE_BUILDING: [usize; 3] = [256, 2048, 16_384];
const TRANSITIONS_PER_MATCH: usize = 4;
/// Before the first transition, each byte of the pattern has cost as much as this many matches.
const MATCHES_PER_PATTERN_BYTE: usize = 16;

/// One expression's matches with its pattern.
pub struct RegexSearch {
    shelf: Rc<Shelf<Case, Automaton>>,
    case: Case,
    encoding: Encoding,
    /// The last call's, which PostgreSQL has accepted, or it would have raised an error.
    pattern: Vec<u8>,
    /// PostgreSQL's work on this pattern so far.
    matches: usize,
    attempts: usize,
    /// What has been built for earlier patterns, and may not have paid. Each has us wait longer.
    forgotten: usize,
    automaton: Option<Rc<Shelved<Case, Automaton>>>,
    cases: Cases,
}

/// Whether the collation pairs the pattern's letters beyond ASCII as Unicode does.
enum Cases {
    Unknown,
    /// The letters, and their other cases. It stays at this if the server disagrees.
    Asked([String; 2]),
    Agreed,
}

impl RegexSearch {
    /// To ignore case, the collation must pair the ASCII letters in the usual way.
    pub fn new(shelf: &Rc<Shelf<Case, Automaton>>, case: Case, encoding: Encoding) -> Self {
        let (shelf, pattern) = (Rc::clone(shelf), Vec::new());
        Self {
            shelf,
            case,
            encoding,
            pattern,
            matches: 0,
            attempts: 0,
            forgotten: 0,
            automaton: None,
            cases: Cases::Agreed,
        }
    }

    /// `None` for a match that is left to PostgreSQL.
    #[inline]
    pub fn matches(&mut self, subject: &[u8], pattern: &[u8]) -> Option<bool> {
        if self.pattern != pattern {
            if pattern.len() > LONGEST_PATTERN {
                return None;
            }
            pattern.clone_into(&mut self.pattern);
            self.forgotten += usize::from(self.attempts > 1);
            (self.matches, self.attempts, self.automaton) = (0, 0, None);
            let has_pairs = self.case == Case::Insensitive && !pattern.is_ascii();
            self.cases = if has_pairs { Cases::Unknown } else { Cases::Agreed };
        }
        if self.automaton.is_none() {
            if matches!(self.cases, Cases::Agreed) {
                self.build_if_paid_for();
            }
            self.matches += 1 + subject.len() / BYTES_PER_MATCH;
        }
        self.automaton.as_ref()?.matches(subject)
    }

    /// The pattern's letters beyond ASCII and their other cases, once and when they are needed.
    ///
    /// In PostgreSQL a letter matches its lower and its upper case, and nothing else. So if both
    /// strings match the first, it pairs them as we do, and the caller may [`Self::confirm_cases`].
    pub fn cases_to_confirm(&mut self) -> Option<&[String; 2]> {
        if !matches!(self.cases, Cases::Unknown) || !self.has_paid(MATCHES_BEFORE_BUILDING[0]) {
            return None;
        }
        // The question costs PostgreSQL a compilation, and a place in its small cache.
        self.forgotten += 1;
        let pattern =
            str::from_utf8(&self.pattern).ok().filter(|_| self.encoding == Encoding::Utf8);
        let translation = pattern.and_then(|pattern| Translation::new(pattern, self.case));
        let pairs = translation.map(|it| it.pairs).unwrap_or_default();
        self.cases = Cases::Asked(<(String, String)>::from_iter(pairs).into());
        match &self.cases {
            Cases::Asked(strings) if !strings[0].is_empty() => Some(strings),
            _ => None,
        }
    }

    /// Lets the current pattern have an automaton.
    pub fn confirm_cases(&mut self) {
        self.cases = Cases::Agreed;
    }

    fn price(&self, due: usize) -> usize {
        due + MATCHES_PER_PATTERN_BYTE * self.pattern.len()
    }

    fn has_paid(&self, due: usize) -> bool {
        self.matches >= self.price(due) * (1 + self.forgotten.min(8))
    }

    fn build_if_paid_for(&mut self) {
        let Self { shelf, pattern, case, encoding, .. } = &*self;
        self.automaton = match self.attempts.checked_sub(1) {
            None if self.matches >= MATCHES_BEFORE_SHARING => shelf.find(*case, pattern),
            None => return,
            Some(failures) => match MATCHES_BEFORE_BUILDING.get(failures) {
                Some(&due) if !self.has_paid(due) => return,
                Some(&due) if !(shelf.buy)(MATCH_TIME * self.price(due) as u32) => {
                    self.matches -= due;
                    return;
                }
                Some(&due) => shelf.share(*case, pattern, |memory| {
                    Automaton::new(pattern, *case, *encoding, due * TRANSITIONS_PER_MATCH, memory)
                }),
                None => return,
            },
        };
        self.attempts += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Memory;

    /// The matches that PostgreSQL has to make before the first of ours.
    fn calls_left_out(search: &mut RegexSearch, pattern: &str) -> usize {
        (0..20_000).take_while(|_| search.matches(b"subject", pattern.as_bytes()).is_none()).count()
    }

    #[test]
    fn a_larger_automaton_takes_longer_to_earn_and_then_serves_others_too() {
        let shelf = Shelf::new(Memory::on_heap(1 << 20), |_| true);
        let [mut first, mut second] =
            [(); 2].map(|()| RegexSearch::new(&shelf, Case::Sensitive, Encoding::SingleByte));
        assert_eq!(calls_left_out(&mut first, "a.{40}b"), 20_000);
        assert_eq!(calls_left_out(&mut first, "a.{2}b"), 2 * (256 + 96));
        assert_eq!(calls_left_out(&mut first, "a.{8}b"), 3 * (2048 + 96));
        assert_eq!(calls_left_out(&mut second, "a.{8}b"), 4);
    }
}
