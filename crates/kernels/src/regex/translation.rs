//! Translates the regular expressions on which PostgreSQL's engine and the regex crates agree.
//!
//! Without back references and lookaround, both decide the same regular language, and how greedy
//! they are does not bear on whether there is a match. PostgreSQL has already accepted the
//! pattern. Anything that is not known to mean the same in both is refused.

use std::fmt::Write;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

use jit_program::builtins::Case;

/// A pattern in the syntax of the regex crates, in which every character is written as its code.
#[derive(Debug)]
pub(super) struct Translation {
    pub text: String,
    /// Whether it has `\d`, `\s` or `\w`, to which locales add characters.
    pub has_classes: bool,
    /// Whether it has `|` or a quantifier that is not greedy, which bear on where a match lies.
    pub has_choice: bool,
    /// Those that capture.
    pub groups: usize,
    /// Where case is ignored: each character beyond ASCII, and what Unicode has for its other case.
    pub pairs: Vec<(char, char)>,
    case: Case,
}

/// The server has to compile them all, to confirm them.
const MOST_PAIRS: usize = 200;

type Source<'a> = Peekable<Chars<'a>>;
type Ranges = Vec<RangeInclusive<char>>;

impl Translation {
    pub fn new(pattern: &str, case: Case) -> Option<Self> {
        // In PostgreSQL's expressions, a newline is an ordinary character.
        let (text, pairs) = ("(?s)".into(), Vec::new());
        let mut translation =
            Self { text, has_classes: false, has_choice: false, groups: 0, pairs, case };
        let mut source = pattern.chars().peekable();
        while let Some(next) = source.next() {
            if translation.item(next, &mut source)? {
                translation.quantifier(&mut source)?;
            }
        }
        Some(translation)
    }

    /// Gives whether a quantifier may follow.
    fn item(&mut self, first: char, source: &mut Source<'_>) -> Option<bool> {
        match first {
            '(' if source.next_if_eq(&'?').is_some() => {
                source.next_if_eq(&':')?;
                self.text.push_str("(?:");
            }
            '(' => {
                self.groups += 1;
                self.text.push('(');
            }
            '^' => self.text.push_str(r"\A"),
            '$' => self.text.push_str(r"\z"),
            '|' | ')' | '.' => self.text.push(first),
            '*' | '+' | '?' | '{' => return None,
            '[' => self.bracket(source)?,
            '\\' => match source.next()? {
                escaped if escaped.is_ascii_punctuation() => self.literal(escaped)?,
                name => {
                    let ranges = self.class(name.to_ascii_lowercase())?;
                    self.set(ranges, name.is_ascii_uppercase())?;
                }
            },
            other => self.literal(other)?,
        }
        self.has_choice |= first == '|';
        Some(!matches!(first, '(' | '^' | '$' | '|'))
    }

    fn quantifier(&mut self, source: &mut Source<'_>) -> Option<()> {
        let Some(first) = source.next_if(|next| "*+?{".contains(*next)) else { return Some(()) };
        self.text.push(first);
        if first == '{' {
            source.peek().filter(|next| next.is_ascii_digit())?;
            self.text.extend(std::iter::from_fn(|| {
                source.next_if(|next| next.is_ascii_digit() || *next == ',')
            }));
            self.text.push(source.next_if_eq(&'}')?);
        }
        self.has_choice |= source.next_if_eq(&'?').is_some();
        Some(())
    }

    fn bracket(&mut self, source: &mut Source<'_>) -> Option<()> {
        let negated = source.next_if_eq(&'^').is_some();
        let mut ranges = Ranges::new();
        loop {
            let low = match source.next()? {
                ']' if !ranges.is_empty() => break,
                '[' | ']' => return None,
                // Only at either end is a hyphen sure to be itself.
                '-' if source.peek() == Some(&']')
                    || (ranges.is_empty() && source.peek() != Some(&'-')) =>
                {
                    '-'
                }
                '-' => return None,
                '\\' if source.peek()?.is_ascii_punctuation() => source.next()?,
                '\\' => {
                    ranges.extend(self.class(source.next()?)?);
                    continue;
                }
                other => other,
            };
            let mut ahead = source.clone();
            let high = match (ahead.next()?, ahead.next()) {
                ('-', Some('[' | '\\' | '-')) => return None,
                ('-', Some(high)) if high != ']' => source.nth(1)?,
                _ => low,
            };
            ranges.push(low..=high);
        }
        self.set(ranges, negated)
    }

    fn class(&mut self, name: char) -> Option<Ranges> {
        self.has_classes = true;
        match name {
            'd' => Some(vec!['0'..='9']),
            's' => Some(vec!['\t'..='\r', ' '..=' ']),
            'w' => Some(vec!['0'..='9', 'A'..='Z', '_'..='_', 'a'..='z']),
            _ => None,
        }
    }

    fn literal(&mut self, character: char) -> Option<()> {
        self.set(vec![character..=character], false)
    }

    /// The other case of a letter joins a set before that is negated.
    fn set(&mut self, mut ranges: Ranges, negated: bool) -> Option<()> {
        if self.case == Case::Insensitive {
            for character in ranges.clone().into_iter().flatten() {
                let other = other_case(character)?;
                ranges.extend((other != character).then_some(other..=other));
                if !character.is_ascii() {
                    (self.pairs.len() < MOST_PAIRS).then(|| self.pairs.push((character, other)))?;
                }
            }
        }
        self.text.push_str(if negated { "[^" } else { "[" });
        for range in ranges {
            let _ = write!(
                self.text,
                r"\x{{{:x}}}-\x{{{:x}}}",
                u32::from(*range.start()),
                u32::from(*range.end())
            );
        }
        self.text.push(']');
        Some(())
    }
}

/// Itself if it has none. `None` if there are two, or if one is more than a character.
fn other_case(character: char) -> Option<char> {
    let (mut lower, mut upper) = (character.to_lowercase(), character.to_uppercase());
    (lower.len() == 1 && upper.len() == 1).then_some(())?;
    match (lower.next()?, upper.next()?) {
        (other, same) | (same, other) if same == character => Some(other),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_differ_between_the_engines_is_refused() {
        let refused = [
            r"(a)\1",
            "(?=a)",
            "(?i)a",
            "***=a",
            r"\ma",
            r"\b",
            "[[:alpha:]]",
            "[]a]",
            "a{,2}",
            "a{x",
            "a**",
            "^*",
            r"[\D]",
            "[a-c-e]",
        ];
        for pattern in refused {
            assert!(Translation::new(pattern, Case::Sensitive).is_none(), "{pattern}");
        }
        for pattern in [r"^(?:a|b)+?\.\d{2,}$", "[-a-c^]", r"[^\w-]", "a}]"] {
            assert!(Translation::new(pattern, Case::Sensitive).is_some(), "{pattern}");
        }
    }
}
