//! Rests a loop for a while when too many of its rows leave it again.

use super::policy::{self, Trial};

#[derive(Clone, Copy)]
pub struct Payoff {
    trial: Trial,
    /// The rows of the current window, and those of them that left the loop.
    rows: usize,
    returned: usize,
    /// The calls that it still has to sit out, and those that its last failure had it sit out.
    rest: usize,
    last_rest: usize,
}

impl Payoff {
    /// A loop that is not `promising` starts with a rest.
    pub fn new(trial: Trial, promising: bool) -> Self {
        let mut payoff = Self { trial, rows: 0, returned: 0, rest: 0, last_rest: 0 };
        if !promising {
            payoff.fail();
        }
        payoff
    }

    /// Whether the loop is to take the next call.
    #[inline]
    pub fn begin_call(&mut self) -> bool {
        self.rest = self.rest.saturating_sub(1);
        self.is_paying()
    }

    #[inline]
    pub fn is_paying(&self) -> bool {
        self.rest == 0
    }

    /// Takes in one run of the loop, which has perhaps returned the last of its rows.
    #[inline]
    pub fn count(&mut self, rows: usize, has_returned: bool) {
        self.rows += rows;
        self.returned += usize::from(has_returned);
        if self.rows >= self.trial.window {
            self.judge();
        }
    }

    #[cold]
    fn judge(&mut self) {
        let share =
            std::mem::take(&mut self.returned) as f64 / std::mem::take(&mut self.rows) as f64;
        if share < self.trial.most_returned { self.rest = 0 } else { self.fail() }
    }

    /// Each rest is twice as long as the last, so trying again takes an ever smaller share.
    fn fail(&mut self) {
        self.last_rest =
            self.last_rest.saturating_mul(2).max(policy::WINDOWS_OF_REST * self.trial.window);
        self.rest = self.last_rest;
    }
}
