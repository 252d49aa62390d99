//! Where a regular expression and its groups match, for those that leave no choice.
//!
//! Such a pattern is a row of sets of characters, each repeated greedily, with groups around some.
//! A set that may repeat has no character in common with what may follow it. So from any start there
//! is one longest match, with one way to divide it, and taking all that fits finds that.

use std::ops::Range;

use jit_program::builtins::Case;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::LONGEST_PATTERN;
use super::translation::Translation;
use crate::encoding::{has_only, is_plain};

/// The whole match, and the groups that a replacement can name.
const MOST_GROUPS: usize = 10;
/// Matching cannot be cancelled.
const LONGEST_SUBJECT: usize = 1 << 16;
const LONGEST_RESULT: usize = 1 << 20;
/// Each start may read the rest of the subject. PostgreSQL takes over if many do.
const STEPS_PER_BYTE: usize = 4;
/// PostgreSQL's matches take as long as our set-up after so many.
const MATCHES_BEFORE_BUILDING: usize = 64;

/// The place of the whole match, and then of each group.
pub type Groups = [Range<usize>; MOST_GROUPS];

#[derive(Clone, Copy)]
enum Piece {
    /// A bit for each ASCII character.
    Run {
        set: u128,
        least: usize,
        most: usize,
    },
    Open(usize),
    Close(usize),
    Start,
    End,
}

/// One expression's matches with its pattern, which PostgreSQL makes until it has come often enough.
#[derive(Default)]
pub struct Extraction {
    pattern: Vec<u8>,
    matches: usize,
    /// Those since there have been pieces that ran out of steps, or are still running.
    wasted: usize,
    pieces: Option<Vec<Piece>>,
    groups: usize,
    result: Vec<u8>,
}

/// Each gives `None` for a match that is left to PostgreSQL.
impl Extraction {
    /// The first match if there is one, and the number of groups in the pattern.
    pub fn find(&mut self, subject: &[u8], pattern: &[u8]) -> Option<(Option<Groups>, usize)> {
        let mut steps = self.prepare(subject, pattern)?;
        let found = search(self.pieces.as_ref()?, subject, 0, &mut steps)?;
        self.wasted -= 1;
        Some((found, self.groups))
    }

    /// The subject with the first match replaced, or with all.
    pub fn replace(
        &mut self,
        subject: &[u8],
        pattern: &[u8],
        with: &[u8],
        all: bool,
    ) -> Option<&[u8]> {
        let mut steps = self.prepare(subject, pattern)?;
        let (pieces, mut copied, mut from) = (self.pieces.as_ref()?, 0, 0);
        self.result.clear();
        while let Some(groups) = search(pieces, subject, from, &mut steps)? {
            if self.result.len() + with.len() * groups[0].len().max(1) > LONGEST_RESULT {
                return None;
            }
            self.result.extend(&subject[copied..groups[0].start]);
            expand(with, subject, &groups, &mut self.result);
            (copied, from) = (groups[0].end, groups[0].end + usize::from(groups[0].is_empty()));
            if !all {
                break;
            }
        }
        self.result.extend(&subject[copied..]);
        self.wasted -= 1;
        Some(&self.result)
    }

    /// Gives the steps that the subject may take.
    fn prepare(&mut self, subject: &[u8], pattern: &[u8]) -> Option<usize> {
        if self.pattern != pattern {
            pattern
                .get(..LONGEST_PATTERN)
                .is_none()
                .then(|| pattern.clone_into(&mut self.pattern))?;
            (self.matches, self.wasted, self.pieces) = (0, 0, None);
        }
        self.matches += 1;
        if self.matches == MATCHES_BEFORE_BUILDING
            && let Some((pieces, groups)) = parse(pattern)
        {
            (self.pieces, self.groups) = (Some(pieces), groups);
        }
        // ICU counts the four separators as spaces.
        let is_suited = self.pieces.is_some()
            && self.wasted <= self.matches / 8
            && subject.len() <= LONGEST_SUBJECT
            && has_only(subject, |byte| !matches!(byte, 0 | 0x1c..=0x1f | 0x80..));
        self.wasted += usize::from(is_suited);
        is_suited.then_some((subject.len() + 8) * STEPS_PER_BYTE)
    }
}

fn parse(pattern: &[u8]) -> Option<(Vec<Piece>, usize)> {
    let pattern = str::from_utf8(pattern).ok().filter(|_| is_plain(pattern))?;
    let translation = Translation::new(pattern, Case::Sensitive).filter(|it| !it.has_choice)?;
    let mut pieces = Vec::new();
    flatten(&regex_syntax::parse(&translation.text).ok()?, &mut pieces)?;
    let groups = pieces.iter().filter(|piece| matches!(piece, Piece::Open(_))).count();
    let is_decided = |index: usize| match pieces[index] {
        Piece::Run { set, least, most } if least < most => {
            set & first_of(&pieces[index + 1..]) == 0
        }
        Piece::Start => pieces[..index].iter().all(|piece| matches!(piece, Piece::Open(_))),
        _ => true,
    };
    let is_suited = groups == translation.groups && groups < MOST_GROUPS;
    (is_suited && (0..pieces.len()).all(is_decided)).then_some((pieces, groups))
}

/// The characters with which a match of these can begin.
fn first_of(pieces: &[Piece]) -> u128 {
    let mut all = 0;
    for &piece in pieces {
        if let Piece::Run { set, least, .. } = piece {
            all |= set;
            if least > 0 {
                break;
            }
        }
    }
    all
}

fn flatten(hir: &Hir, pieces: &mut Vec<Piece>) -> Option<()> {
    match hir.kind() {
        HirKind::Empty => {}
        HirKind::Literal(bytes) => {
            pieces.extend(bytes.0.iter().map(|&byte| Piece::Run {
                set: 1 << byte,
                least: 1,
                most: 1,
            }));
        }
        HirKind::Class(_) => pieces.push(Piece::Run { set: set_of(hir)?, least: 1, most: 1 }),
        HirKind::Repetition(it) => pieces.push(Piece::Run {
            set: set_of(&it.sub)?,
            least: it.min as usize,
            most: it.max.map_or(usize::MAX, |most| most as usize),
        }),
        HirKind::Look(Look::Start) => pieces.push(Piece::Start),
        HirKind::Look(Look::End) => pieces.push(Piece::End),
        HirKind::Capture(group) => {
            pieces.push(Piece::Open(group.index as usize));
            flatten(&group.sub, pieces)?;
            pieces.push(Piece::Close(group.index as usize));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| flatten(part, pieces))?,
        HirKind::Look(_) | HirKind::Alternation(_) => return None,
    }
    Some(())
}

fn set_of(hir: &Hir) -> Option<u128> {
    match hir.kind() {
        HirKind::Literal(bytes) if bytes.0.len() == 1 => Some(1 << bytes.0[0]),
        HirKind::Class(Class::Unicode(class)) => {
            let codes =
                class.iter().flat_map(|it| u32::from(it.start())..=u32::from(it.end()).min(127));
            Some(codes.fold(0, |set, code| set | 1 << code))
        }
        _ => None,
    }
}

/// `None` once the steps are used up.
fn search(
    pieces: &[Piece],
    subject: &[u8],
    from: usize,
    steps: &mut usize,
) -> Option<Option<Groups>> {
    let mut groups = Groups::default();
    let is_anchored = pieces.iter().any(|piece| matches!(piece, Piece::Start));
    let mut start = from;
    while start <= if is_anchored { 0 } else { subject.len() } {
        let (mut at, mut next_start) = (start, None);
        let matches = pieces.iter().all(|&piece| {
            match piece {
                Piece::Run { set, least, most } => {
                    let fitting =
                        subject[at..].iter().take(most).take_while(|&&it| set >> it & 1 == 1);
                    let count = fitting.count();
                    at += count;
                    // Each start within a first run without a limit comes to the same place.
                    next_start.get_or_insert(if most == usize::MAX { at } else { start });
                    return count >= least;
                }
                Piece::Open(group) => groups[group].start = at,
                Piece::Close(group) => groups[group].end = at,
                Piece::Start => {}
                Piece::End => return at == subject.len(),
            }
            true
        });
        *steps = steps.checked_sub(at - start + 1)?;
        if matches {
            groups[0] = start..at;
            return Some(Some(groups));
        }
        start = next_start.unwrap_or(start).max(start + 1);
    }
    Some(None)
}

/// In a replacement, a backslash comes before a group's number, `&` for the match, or itself.
fn expand(mut with: &[u8], subject: &[u8], groups: &Groups, result: &mut Vec<u8>) {
    loop {
        let (text, rest) = match with {
            [] => return,
            [b'\\', digit @ b'1'..=b'9', rest @ ..] => {
                (&subject[groups[usize::from(digit - b'0')].clone()], rest)
            }
            [b'\\', b'&', rest @ ..] => (&subject[groups[0].clone()], rest),
            [b'\\', b'\\', rest @ ..] | [_, rest @ ..] => (&with[..1], rest),
        };
        result.extend(text);
        with = rest;
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use regex_automata::nfa::thompson::pikevm::PikeVM;

    use super::*;

    /// Where there is no choice, an engine that prefers the first way finds the longest too.
    #[test]
    fn a_pattern_that_is_taken_has_the_groups_of_a_general_engine() {
        let (mut rng, mut taken) = (Rng::with_seed(1), 0);
        let parts =
            ["a", "b+", "[ab]*", "(a*)", "([^a]+)", "c?", "(.)", "^", "$", "(b{1,2}c)", "(a|b)"];
        for _ in 0..3000 {
            let pattern: String =
                (0..rng.usize(1..5)).map(|_| parts[rng.usize(..parts.len())]).collect();
            let Some((pieces, count)) = parse(pattern.as_bytes()) else { continue };
            let engine = PikeVM::new(&pattern).unwrap();
            let (mut cache, mut found) = (engine.create_cache(), engine.create_captures());
            for _ in 0..20 {
                let subject = Vec::from_iter((0..rng.usize(..7)).map(|_| rng.u8(b'a'..=b'c')));
                engine.captures(&mut cache, &subject, &mut found);
                let ours = search(&pieces, &subject, 0, &mut { usize::MAX }).unwrap();
                for group in 0..=count {
                    let expected = found.get_group(group).map(|span| span.range());
                    assert_eq!(ours.as_ref().map(|it| it[group].clone()), expected, "{pattern}");
                }
            }
            taken += 1;
        }
        assert!(taken > 1000);
    }
}
