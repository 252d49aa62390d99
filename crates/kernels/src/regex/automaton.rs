//! A regular expression as a complete table of transitions.
//!
//! A match then takes one step per byte whatever the pattern, and needs no memory. A pattern whose
//! table would be large is left to PostgreSQL, whose engine can be cancelled.

use jit_program::builtins::Case;
use regex_automata::Input;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use rustc_hash::FxHashMap;

use super::translation::Translation;
use crate::encoding::{has_only, is_plain, is_proper_utf8};
use crate::{Buffer, Encoding, Memory};

/// A longer subject would delay a cancel.
const LONGEST_SUBJECT: usize = 4 << 20;
/// Finding a transition may visit every state of the NFA. More such visits would delay a cancel.
const MOST_VISITS: usize = 4 << 20;
/// The memory that building may take for a while, per transition that it may make.
const SCRATCH_BYTES_PER_TRANSITION: usize = 64;

/// A state is the index of its row in the table. The first two have none, and end the match.
type State = u16;
const REJECT: State = 0;
const ACCEPT: State = 1;
const START: State = 2;

/// A deterministic automaton that decides whether a subject has a match.
pub struct Automaton {
    subjects: Subjects,
    /// For each byte, its column. Bytes that the pattern cannot tell apart have the same.
    columns: Buffer<u8>,
    /// The column for the end of the subject.
    end_column: usize,
    table: Buffer<State>,
    /// The bytes that lead away from the start, if they are few enough to be searched for.
    openers: Option<[u8; 3]>,
}

/// The subjects on which it agrees with PostgreSQL.
#[derive(Clone, Copy, PartialEq)]
enum Subjects {
    Utf8,
    Ascii,
    /// Without the separators 0x1C to 0x1F, which only ICU takes for spaces.
    AsciiWithoutSeparators,
}

impl Automaton {
    /// `None` for a pattern that is left to PostgreSQL, or that has too many transitions.
    pub(super) fn new(
        pattern: &[u8],
        case: Case,
        encoding: Encoding,
        most_transitions: usize,
        memory: &Memory,
    ) -> Option<Self> {
        let reads_utf8 = encoding == Encoding::Utf8;
        if !(if reads_utf8 { is_proper_utf8(pattern) } else { is_plain(pattern) }) {
            return None;
        }
        let translation = Translation::new(str::from_utf8(pattern).ok()?, case)?;
        let subjects = match (translation.has_classes, reads_utf8) {
            (true, _) => Subjects::AsciiWithoutSeparators,
            (false, true) => Subjects::Utf8,
            (false, false) => Subjects::Ascii,
        };
        let scratch_bytes = SCRATCH_BYTES_PER_TRANSITION * most_transitions;
        let nfa = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(scratch_bytes));
        let dfa = DFA::config().cache_capacity(scratch_bytes).minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().thompson(nfa).configure(dfa).build(&translation.text).ok()?;
        let most_transitions = most_transitions.min(MOST_VISITS / dfa.get_nfa().states().len());
        Self::tabulate(&dfa, subjects, most_transitions, memory)
    }

    /// Asks a lazy automaton for every transition that can come before the first match.
    fn tabulate(
        dfa: &DFA,
        subjects: Subjects,
        most_transitions: usize,
        memory: &Memory,
    ) -> Option<Self> {
        let bytes = 0..=if subjects == Subjects::Utf8 { u8::MAX } else { 0x7f };
        let columns: Vec<u8> = bytes.clone().map(|byte| dfa.byte_classes().get(byte)).collect();
        let mut samples: Vec<u8> = bytes.clone().collect();
        samples.dedup_by_key(|byte| columns[usize::from(*byte)]);
        let row_length = samples.len() + 1;

        let mut cache = dfa.create_cache();
        let mut reached = vec![dfa.start_state_forward(&mut cache, &Input::new("")).ok()?];
        let mut rows = FxHashMap::from_iter([(reached[0], usize::from(START))]);
        let mut table = vec![REJECT; START.into()];
        while let Some(&state) = reached.get((table.len() - usize::from(START)) / row_length) {
            if reached.len() * row_length > most_transitions {
                return None;
            }
            for &byte in &samples {
                let next = dfa.next_state(&mut cache, state, byte).ok()?;
                table.push(match (next.is_match(), next.is_dead()) {
                    (true, _) => ACCEPT,
                    (_, true) => REJECT,
                    _ => State::try_from(*rows.entry(next).or_insert_with(|| {
                        reached.push(next);
                        usize::from(START) + (reached.len() - 1) * row_length
                    }))
                    .ok()?,
                });
            }
            let at_end = dfa.next_eoi_state(&mut cache, state).ok()?;
            table.push(if at_end.is_match() { ACCEPT } else { REJECT });
        }

        let first_step =
            |byte: u8| table[usize::from(START) + usize::from(columns[usize::from(byte)])];
        let openers = match Vec::from_iter(bytes.filter(|&byte| first_step(byte) != START))[..] {
            [a] => Some([a, a, a]),
            [a, b] => Some([a, b, b]),
            [a, b, c] => Some([a, b, c]),
            _ => None,
        };
        let (columns, table) = (memory.copied(&columns)?, memory.copied(&table)?);
        Some(Self { subjects, columns, end_column: samples.len(), table, openers })
    }

    /// `None` for a subject that is left to PostgreSQL, which also reads all of it first.
    #[inline]
    pub(super) fn matches(&self, subject: &[u8]) -> Option<bool> {
        let is_covered = match self.subjects {
            _ if subject.len() > LONGEST_SUBJECT => false,
            Subjects::Utf8 => is_proper_utf8(subject),
            Subjects::Ascii => is_plain(subject),
            Subjects::AsciiWithoutSeparators => {
                has_only(subject, |byte| !matches!(byte, 0 | 0x1c..=0x1f | 0x80..))
            }
        };
        is_covered.then(|| self.run(subject) == ACCEPT)
    }

    #[inline]
    fn run(&self, subject: &[u8]) -> State {
        let last_special = if self.openers.is_some() { START } else { ACCEPT };
        let (mut state, mut at) = (START, 0);
        loop {
            if state <= last_special {
                let (START, Some([a, b, c])) = (state, self.openers) else { return state };
                at += memchr::memchr3(a, b, c, &subject[at..]).unwrap_or(subject.len() - at);
            }
            let Some(&byte) = subject.get(at) else {
                return self.table[usize::from(state) + self.end_column];
            };
            state = self.table[usize::from(state) + usize::from(self.columns[usize::from(byte)])];
            at += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use regex_automata::nfa::thompson::pikevm::PikeVM;

    use super::*;

    fn automaton(pattern: &str) -> Option<Automaton> {
        let memory = Memory::on_heap(1 << 20);
        Automaton::new(pattern.as_bytes(), Case::Sensitive, Encoding::Utf8, 1 << 16, &memory)
    }

    #[test]
    fn the_table_decides_as_a_simulation_of_the_nfa_does() {
        let pieces = ["a", "b+", "é", ".", "^", "$", "|", "(a|b)*", "[^a]", "c?", "a{2}", r"\d"];
        let (mut rng, mut outcomes) = (Rng::with_seed(1), [0; 2]);
        for _ in 0..1000 {
            let mut string = |parts: &[&str], longest: usize| -> String {
                (0..rng.usize(..=longest)).map(|_| parts[rng.usize(..parts.len())]).collect()
            };
            let pattern = string(&pieces, 5);
            let (automaton, simulation) =
                (automaton(&pattern).unwrap(), Translation::new(&pattern, Case::Sensitive));
            let simulation = PikeVM::new(&simulation.unwrap().text).unwrap();
            for _ in 0..30 {
                let subject = string(&["a", "a", "b", "c", "é", "7", "\n"], 6);
                if let Some(matched) = automaton.matches(subject.as_bytes()) {
                    let expected = simulation.is_match(&mut simulation.create_cache(), &subject);
                    assert_eq!(matched, expected, "{subject:?} ~ {pattern}");
                    outcomes[usize::from(matched)] += 1;
                }
            }
        }
        assert!(outcomes.iter().all(|&count| count > 5000), "{outcomes:?}");
    }

    #[test]
    fn broken_strings_and_large_tables_are_left_to_postgresql() {
        assert!(automaton("a\0").is_none() && automaton("^x|a([ac]{250}){12}[bd]").is_none());
        for subject in [&b"\0b"[..], b"\xe9b"] {
            assert_eq!(automaton("b").unwrap().matches(subject), None);
        }
    }
}
