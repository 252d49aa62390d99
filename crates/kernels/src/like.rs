//! LIKE, as searches for the parts between the `%`s.

use memchr::memmem::Finder;

/// One position of a pattern.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Token {
    Byte(u8),
    /// `_`
    Character,
    /// `%`
    Anything,
}

/// `None` for a pattern that ends in its escape character, which is an error only sometimes.
pub(crate) fn tokens(pattern: &[u8]) -> Option<Vec<Token>> {
    let mut bytes = pattern.iter().copied();
    let next = || {
        Some(match bytes.next()? {
            b'\\' => bytes.next().map(Token::Byte),
            b'_' => Some(Token::Character),
            b'%' => Some(Token::Anything),
            byte => Some(Token::Byte(byte)),
        })
    };
    std::iter::from_fn(next).collect()
}

#[derive(Debug)]
pub(crate) enum Like {
    Exact(Vec<u8>),
    Parts { prefix: Vec<u8>, middle: Vec<Finder<'static>>, suffix: Vec<u8> },
}

impl Like {
    /// `None` for a pattern with `_`, which has to know what a character is.
    pub fn new(tokens: &[Token]) -> Option<Self> {
        let bytes = |part: &[Token]| -> Option<Vec<u8>> {
            part.iter()
                .map(|token| if let Token::Byte(byte) = token { Some(*byte) } else { None })
                .collect()
        };
        let parts: Vec<Vec<u8>> =
            tokens.split(|&token| token == Token::Anything).map(bytes).collect::<Option<_>>()?;
        Some(match &parts[..] {
            [prefix, middle @ .., suffix] => Self::Parts {
                prefix: prefix.clone(),
                middle: middle.iter().map(|part| Finder::new(part).into_owned()).collect(),
                suffix: suffix.clone(),
            },
            _ => Self::Exact(parts.concat()),
        })
    }

    /// Taking the first occurrence of each part leaves the most room for the rest.
    #[inline]
    pub fn matches(&self, subject: &[u8]) -> bool {
        match self {
            Self::Exact(bytes) => subject == bytes,
            Self::Parts { prefix, middle, suffix } => {
                // Comparing nothing would still be a call.
                let rest = if prefix.is_empty() {
                    Some(subject)
                } else {
                    subject.strip_prefix(&prefix[..])
                };
                let rest = if suffix.is_empty() {
                    rest
                } else {
                    rest.and_then(|rest| rest.strip_suffix(&suffix[..]))
                };
                let mut parts = middle.iter();
                rest.and_then(|rest| {
                    parts.try_fold(rest, |rest, part| {
                        Some(&rest[part.find(rest)? + part.needle().len()..])
                    })
                })
                .is_some()
            }
        }
    }
}
