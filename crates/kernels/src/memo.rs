//! Builds something from an operand once that has proved to repeat.

/// Copying and comparing a larger operand for each row would cost more than it could save.
const LARGEST_VARYING: usize = 1 << 20;
/// After this many changes, an operand that changes every few rows is no longer followed.
const CHANGES_TOLERATED: u64 = 64;

/// What was built from a pattern or an array.
///
/// The first call with an operand is always left to PostgreSQL, which raises the error if it is
/// malformed.
#[derive(Debug)]
pub struct Memo<T> {
    /// The operand, unless it is known never to change.
    operand: Option<Vec<u8>>,
    stage: Stage<T>,
    calls: u64,
    changes: u64,
}

#[derive(Debug)]
enum Stage<T> {
    Seen(usize),
    Built(Option<T>),
}

impl<T> Memo<T> {
    /// `fixed` promises the same operand in every call.
    pub fn new(fixed: bool) -> Self {
        Self { operand: (!fixed).then(Vec::new), stage: Stage::Seen(0), calls: 0, changes: 0 }
    }

    /// What was built, if the operand is fixed and that has happened.
    #[inline]
    pub fn settled(&mut self) -> Option<&mut T> {
        match (&self.operand, &mut self.stage) {
            (None, Stage::Built(built)) => built.as_mut(),
            _ => None,
        }
    }

    /// `build` runs once the operand has been seen `repeats` times in a row, and at least once.
    pub fn get(
        &mut self,
        operand: &[u8],
        repeats: usize,
        build: impl FnOnce() -> Option<T>,
    ) -> Option<&mut T> {
        if let Some(known) = &mut self.operand {
            self.calls += 1;
            let restless = self.changes > CHANGES_TOLERATED && self.changes * 8 > self.calls;
            if restless || operand.len() > LARGEST_VARYING {
                return None;
            }
            if known != operand {
                operand.clone_into(known);
                self.changes += 1;
                self.stage = Stage::Seen(0);
            }
        }
        match self.stage {
            Stage::Seen(times) if times < repeats.max(1) => self.stage = Stage::Seen(times + 1),
            Stage::Seen(_) => self.stage = Stage::Built(build()),
            Stage::Built(_) => {}
        }
        match &mut self.stage {
            Stage::Built(built) => built.as_mut(),
            Stage::Seen(_) => None,
        }
    }

    /// Whether the operand is known never to change.
    pub fn is_fixed(&self) -> bool {
        self.operand.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_built_follows_the_operand() {
        let mut memo = Memo::new(false);
        let seen: Vec<_> =
            b"aaabba".iter().map(|&byte| memo.get(&[byte], 1, || Some(byte)).copied()).collect();
        assert_eq!(seen, [None, Some(b'a'), Some(b'a'), None, Some(b'b'), None]);
    }
}
