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
    case: Case,
}

type Source<'a> = Peekable<Chars<'a>>;
type Ranges = Vec<RangeInclusive<char>>;

impl Translation {
    pub fn new(pattern: &str, case: Case) -> Option<Self> {
        // In PostgreSQL's expressions, a newline is an ordinary character.
        let mut translation =
            Self { text: "(?s)".into(), has_classes: false, has_choice: false, groups: 0, case };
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
                escaped if escaped.is_ascii_punctuation() => self.literal(escaped),
                name => {
                    let ranges = self.class(name.to_ascii_lowercase())?;
                    self.set(ranges, name.is_ascii_uppercase());
                }
            },
            other => self.literal(other),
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
        self.set(ranges, negated);
        Some(())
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

    fn literal(&mut self, character: char) {
        self.set(vec![character..=character], false);
    }

    /// The other case of a letter joins a set before that is negated.
    fn set(&mut self, mut ranges: Ranges, negated: bool) {
        if self.case == Case::Insensitive {
            let has = |letter: char| ranges.iter().any(|range| range.contains(&letter));
            let letters: Vec<char> = ('a'..='z')
                .filter(|&lower| has(lower) || has(lower.to_ascii_uppercase()))
                .collect();
            let both = letters.into_iter().flat_map(|lower| [lower, lower.to_ascii_uppercase()]);
            ranges.extend(both.map(|letter| letter..=letter));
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
