//! What a process may spend.

use std::time::Duration;

/// What a statement may spend beyond its own earnings, out of those of earlier ones.
const MOST_CARRIED: Duration = Duration::from_micros(600);
/// How far the account may be overdrawn for work that is known to lie ahead.
const MOST_ADVANCED: Duration = Duration::from_millis(2);

/// The rule: a fortieth of the time that has been worked, and half of what has been saved, may be
/// spent on work that PostgreSQL would not have done.
pub fn earnings(worked: Duration, saved: Duration) -> Duration {
    worked / 40 + saved / 2
}

/// Earnings that have not been spent.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    credit: Duration,
    /// One of the two is zero.
    debt: Duration,
}

impl Account {
    /// That of a new process, which is what an old one starts a statement with.
    pub const OPENING: Self = Self { credit: MOST_CARRIED, debt: Duration::ZERO };

    /// Adds the [`earnings`] of some time.
    pub fn earn(&mut self, worked: Duration, saved: Duration) {
        self.settle(self.credit + earnings(worked, saved), self.debt);
    }

    /// Takes off what something has really cost.
    pub fn pay(&mut self, cost: Duration) {
        self.settle(self.credit, self.debt + cost);
    }

    /// Keeps one statement from being slow at the expense of many earlier ones.
    pub fn begin_statement(&mut self) {
        self.credit = self.credit.min(MOST_CARRIED);
    }

    /// Whether something may be bought. The work that lies `ahead` counts as done, up to a bound,
    /// since a LIMIT may never let it happen.
    pub fn covers(&self, price: Duration, ahead: Duration) -> bool {
        self.credit + earnings(ahead, Duration::ZERO).min(MOST_ADVANCED) >= price + self.debt
    }

    fn settle(&mut self, credit: Duration, debt: Duration) {
        (self.credit, self.debt) = (credit.saturating_sub(debt), debt.saturating_sub(credit));
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn no_statement_spends_more_than_its_earnings_and_a_fixed_allowance() {
        let mut rng = Rng::with_seed(1);
        let mut micros = |most: u64| Duration::from_micros(rng.u64(..most));
        let mut account = Account::OPENING;
        let (mut all_earned, mut all_spent) = (Duration::ZERO, Duration::ZERO);
        for _ in 0..2000 {
            account.begin_statement();
            let (mut earned, mut spent) = (Duration::ZERO, Duration::ZERO);
            for _ in 0..20 {
                let (worked, saved, price) = (micros(2000), micros(20), micros(900));
                account.earn(worked, saved);
                earned += earnings(worked, saved);
                if account.covers(price, micros(200_000)) {
                    account.pay(price);
                    spent += price;
                }
            }
            assert!(spent <= earned + MOST_CARRIED + MOST_ADVANCED);
            (all_earned, all_spent) = (all_earned + earned, all_spent + spent);
        }
        assert!(all_spent <= all_earned + MOST_CARRIED + MOST_ADVANCED);
        assert!(all_spent > all_earned / 10 * 9, "what is earned can be spent");
    }

    #[test]
    fn a_price_that_was_too_low_is_made_up_for() {
        let (mut account, price) = (Account::OPENING, Duration::from_micros(100));
        account.pay(MOST_CARRIED + price);
        account.begin_statement();
        account.earn(price * 79, Duration::ZERO);
        assert!(!account.covers(price, Duration::ZERO));
        account.earn(Duration::ZERO, price);
        assert!(account.covers(price, Duration::ZERO));
    }
}
