//! LIKE, ILIKE and regular expressions.

use std::ops::Range;

use jit_kernels::{Encoding, Extraction, Groups, RegexSearch, like};
use jit_program::UNCOVERED;
use jit_program::builtins::{Case, Syntax};

use super::{Shelves, without_panic};
use crate::pg::text::{self, Collation};
use crate::reserve;

pub struct PatternKernel {
    case: Case,
    encoding: Encoding,
    collation: Collation,
    /// Whether the collation compares and folds as we do. `None` until the second call.
    is_exact: Option<bool>,
    has_been_called: bool,
    /// LIKE needs no state.
    regex: Option<RegexSearch>,
    extraction: Extraction,
}

impl PatternKernel {
    pub fn new(shelves: &Shelves, syntax: Syntax, case: Case, collation: Collation) -> Self {
        let (encoding, extraction) = (text::encoding(), Extraction::default());
        let regex =
            (syntax == Syntax::Regex).then(|| RegexSearch::new(&shelves.automata, case, encoding));
        Self {
            case,
            encoding,
            collation,
            is_exact: None,
            has_been_called: false,
            regex,
            extraction,
        }
    }

    /// The first call is PostgreSQL's, which loads the collation or raises the error for it.
    #[cold]
    fn check_collation(&mut self) {
        if std::mem::replace(&mut self.has_been_called, true) {
            let syntax = if self.regex.is_some() { Syntax::Regex } else { Syntax::Like };
            self.is_exact = Some(
                self.collation.is_deterministic_once_loaded()
                    && (self.case == Case::Sensitive || self.collation.folds_ascii(syntax))
                    && reserve::admit(0).is_ok(),
            );
        }
    }

    /// The data of some texts, if this call is for us. Can raise an ERROR.
    ///
    /// # Safety
    /// They are texts that outlive the result.
    #[inline]
    unsafe fn open<'a, const N: usize>(&mut self, texts: [usize; N]) -> Option<[&'a [u8]; N]> {
        if self.is_exact.is_none() {
            self.check_collation();
        }
        // SAFETY: as the caller promises.
        let opened = texts.map(|text| unsafe { text::in_place(text) });
        (self.is_exact == Some(true) && opened.iter().all(Option::is_some))
            .then(|| opened.map(Option::unwrap_or_default))
    }

    /// In a multibyte encoding, ILIKE is LIKE on what `lower` gives. Can raise an ERROR.
    ///
    /// # Safety
    /// Both are texts.
    #[inline(never)]
    unsafe fn matches_in_lower_case(&self, subject: usize, pattern: usize) -> Option<bool> {
        if self.case == Case::Sensitive || self.regex.is_some() || self.encoding != Encoding::Utf8 {
            return None;
        }
        // SAFETY: as the caller promises.
        let (subject, pattern) =
            unsafe { (self.collation.lower(subject)?, self.collation.lower(pattern)?) };
        without_panic(|| like::matches(subject, pattern, Case::Sensitive, Encoding::Utf8))
    }

    /// Asks PostgreSQL's matcher about a pattern's letters, if that is due. Can raise an ERROR.
    #[inline(never)]
    fn learn_cases(&mut self) {
        let (Some(regex), collation) = (&mut self.regex, self.collation) else { return };
        let asked = &mut *regex;
        let Some([letters, others]) = without_panic(move || asked.cases_to_confirm()) else {
            return;
        };
        let matches = |subject: &String| {
            collation.matches_in_any_case(Syntax::Regex, subject.as_bytes(), letters.as_bytes())
        };
        if matches(letters) && matches(others) {
            regex.confirm_cases();
        }
    }

    /// Gives `result` the subject, the groups and the range of those that the function returns.
    ///
    /// # Safety
    /// Both are texts.
    #[inline]
    unsafe fn extract(
        &mut self,
        texts: [usize; 2],
        result: impl FnOnce(&[u8], &Groups, Range<usize>) -> usize,
    ) -> i64 {
        // SAFETY: as the caller promises.
        let Some([subject, pattern]) = (unsafe { self.open(texts) }) else { return UNCOVERED };
        match without_panic(|| self.extraction.find(subject, pattern)) {
            Some((Some(groups), count)) => result(subject, &groups, count.min(1)..count + 1) as i64,
            Some((None, _)) => 0,
            None => UNCOVERED,
        }
    }

    /// # Safety
    /// They are the subject, the pattern and the replacement.
    #[inline]
    unsafe fn replace(&mut self, texts: [usize; 3], all: bool) -> i64 {
        // SAFETY: as the caller promises.
        let Some([subject, pattern, with]) = (unsafe { self.open(texts) }) else {
            return UNCOVERED;
        };
        let extraction = &mut self.extraction;
        let replaced = without_panic(move || extraction.replace(subject, pattern, with, all));
        replaced.map_or(UNCOVERED, |bytes| text::new(bytes) as i64)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_match_pattern(
    subject: usize,
    pattern: usize,
    kernel: &mut PatternKernel,
) -> i64 {
    // SAFETY: both are texts.
    let Some([string, wanted]) = (unsafe { kernel.open([subject, pattern]) }) else {
        return UNCOVERED;
    };
    let matched = without_panic(|| match &mut kernel.regex {
        Some(regex) => regex.matches(string, wanted),
        None => like::matches(string, wanted, kernel.case, kernel.encoding),
    });
    if matched.is_none() && kernel.case == Case::Insensitive {
        kernel.learn_cases();
    }
    // SAFETY: likewise.
    matched
        .or_else(|| unsafe { kernel.matches_in_lower_case(subject, pattern) })
        .map_or(UNCOVERED, i64::from)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_regex_substring(
    subject: usize,
    pattern: usize,
    kernel: &mut PatternKernel,
) -> i64 {
    // SAFETY: both are texts.
    unsafe {
        kernel.extract([subject, pattern], |subject, groups, shown| {
            text::new(&subject[groups[shown.start].clone()])
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_regex_groups(
    subject: usize,
    pattern: usize,
    kernel: &mut PatternKernel,
) -> i64 {
    let as_array = |subject: &[u8], groups: &Groups, shown: Range<usize>| {
        let mut texts = groups.clone().map(|_| 0);
        shown.clone().for_each(|group| texts[group] = text::new(&subject[groups[group].clone()]));
        // SAFETY: each of those is a text now.
        unsafe { text::array_of(&texts[shown]) }
    };
    // SAFETY: both are texts.
    unsafe { kernel.extract([subject, pattern], as_array) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_regex_replace(
    subject: usize,
    pattern: usize,
    with: usize,
    kernel: &mut PatternKernel,
) -> i64 {
    // SAFETY: all are texts.
    unsafe { kernel.replace([subject, pattern, with], false) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_regex_replace_as(
    subject: usize,
    pattern: usize,
    with: usize,
    flags: usize,
    kernel: &mut PatternKernel,
) -> i64 {
    // SAFETY: all are texts.
    unsafe {
        match text::in_place(flags) {
            Some(flags @ (b"" | b"g")) => {
                kernel.replace([subject, pattern, with], !flags.is_empty())
            }
            _ => UNCOVERED,
        }
    }
}
