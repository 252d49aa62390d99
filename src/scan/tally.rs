//! The share of some rows that a loop had to return, which decides whether it pays.

pub struct Tally {
    window: usize,
    rows: usize,
    returned: usize,
}

impl Tally {
    pub fn new(window: usize) -> Self {
        Self { window, rows: 0, returned: 0 }
    }

    /// Gives the share at the end of each window.
    #[inline]
    pub fn count(&mut self, kept_back: usize, returned: bool) -> Option<f64> {
        self.rows += kept_back + usize::from(returned);
        self.returned += usize::from(returned);
        (self.rows >= self.window).then(|| {
            std::mem::take(&mut self.returned) as f64 / std::mem::take(&mut self.rows) as f64
        })
    }
}
