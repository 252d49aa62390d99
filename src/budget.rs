//! This backend's [`Account`], which earns from its CPU time and pays for all its optional work.

use std::cell::Cell;
use std::time::Duration;

use jit_budget::Account;
use rustix::time::{ClockId, clock_gettime};

use crate::pg::server;
use crate::settings;

#[derive(Clone, Copy)]
struct Books {
    account: Account,
    /// The CPU time that has earned already, and when the statement of that moment arrived.
    worked: Duration,
    statement: i64,
}

thread_local! {
    static BOOKS: Cell<Books> =
        const { Cell::new(Books { account: Account::OPENING, worked: Duration::ZERO, statement: 0 }) };
}

/// Unlike the wall clock, it stands still while other processes have the processor.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn with_books<T>(work: impl FnOnce(&mut Books) -> T) -> T {
    let mut books = BOOKS.get();
    let result = work(&mut books);
    BOOKS.set(books);
    result
}

/// Whether something may be bought now, given the work that is known to lie `ahead`.
pub fn covers(price: Duration, ahead: Duration) -> bool {
    with_books(|Books { account, worked, statement }| {
        let before = std::mem::replace(worked, cpu_time());
        account.earn(worked.saturating_sub(before), Duration::ZERO);
        if std::mem::replace(statement, server::statement_start()) != *statement {
            account.begin_statement();
        }
        account.covers(price, ahead)
    })
}

/// Runs `work`, and pays what it takes.
pub fn pay_for<T>(work: impl FnOnce() -> T) -> T {
    let started = cpu_time();
    let result = work();
    with_books(|books| books.account.pay(cpu_time() - started));
    result
}

/// Pays for something if it may be bought now. The modes that ask for code ask no price.
pub fn buy(price: Duration) -> bool {
    if !settings::spends_only_earnings() {
        return true;
    }
    let is_covered = covers(price, Duration::ZERO);
    if is_covered {
        with_books(|books| books.account.pay(price));
    }
    is_covered
}

/// Takes in time that compiled code has been measured to save.
pub fn note_saving(saved: Duration) {
    with_books(|books| books.account.earn(Duration::ZERO, saved));
}
