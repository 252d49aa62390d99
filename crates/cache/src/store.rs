//! A set-associative table of Programs, and a ring of their objects.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Key;

/// Entries per set.
pub(crate) const WAYS: usize = 8;
/// After this many seconds, a claim is taken to have been lost.
const CLAIM_SECONDS: u64 = 60;

/// What a compilation is expected to take.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    /// For the Program itself.
    pub own: Duration,
    /// More for starting the compiler, unless it has been given work in the last `idle_seconds`.
    pub start: Duration,
    /// How long the compiler waits for more work.
    pub idle_seconds: u64,
}

/// Who compiled an object, and how.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Origin {
    /// The role's OID.
    pub role: u32,
    /// The database's OID.
    pub database: u32,
    /// Whether the code is optimised.
    pub optimized: bool,
    /// Whether inlining was allowed.
    pub inlined: bool,
}

/// An object in the ring, which may hold the code of several Programs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Code {
    /// Tells this object's symbols from those of any other.
    pub id: u64,
    /// Its bytes.
    pub size: usize,
    /// How many Programs share it.
    pub functions: u32,
    /// What it took to make.
    pub compile_time: Duration,
    /// Who made it.
    pub origin: Origin,
    /// Counted from the first byte ever written.
    position: usize,
}

/// How far a Program has come.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum State {
    /// The entry is free.
    #[default]
    Vacant,
    /// It has not earned its compilation yet.
    Warm,
    /// It has been ordered at this second, of any clock that all processes share.
    Claimed(u64),
    /// It cannot be compiled.
    Failed,
    /// It has code.
    Ready(Code),
}

/// One Program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    /// Which.
    pub key: Key,
    /// How far it has come.
    pub state: State,
    /// How many expressions have run its code.
    pub uses: u64,
    /// How many of those belonged to the role that had it compiled.
    pub own_uses: u64,
    /// What its runs have earned towards its compilation.
    earned: Duration,
    touched: u64,
}

/// What to do with an interpreted expression.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verdict {
    /// Ask again later.
    Wait,
    /// It has earned its price, and the caller has the claim on it.
    Compile,
    /// There is code.
    Use(Code),
    /// Stop asking.
    GiveUp,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Where the next object goes.
    head: usize,
    /// Counts accesses, to order them.
    clock: u64,
    evictions: u64,
    last_claim: u64,
}

/// The store, while its lock is held.
#[derive(Debug)]
pub struct Store<'a> {
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) entries: &'a mut [Entry],
    pub(crate) ring: &'a mut [u8],
}

impl Store<'_> {
    /// The code of a Program, if it has any.
    pub fn code(&mut self, key: Key) -> Option<Code> {
        match self.state(key) {
            State::Ready(code) => Some(code),
            _ => None,
        }
    }

    /// How far a Program has come.
    pub fn state(&mut self, key: Key) -> State {
        self.find(key).map_or(State::Vacant, |entry| entry.state)
    }

    /// Adds to a Program's earnings. Whoever brings them up to its `price` gets a claim, which keeps
    /// others from ordering it too.
    pub fn earn(&mut self, key: Key, earned: Duration, price: Price, now: u64) -> Verdict {
        let is_cold = now.abs_diff(self.ledger.last_claim) >= price.idle_seconds;
        let price = if is_cold { price.own + price.start } else { price.own };
        let entry = self.entry(key);
        entry.earned = entry.earned.saturating_add(earned);
        let verdict;
        (entry.state, verdict) = match entry.state {
            State::Ready(code) => return Verdict::Use(code),
            State::Failed => return Verdict::GiveUp,
            State::Claimed(at) if now.abs_diff(at) < CLAIM_SECONDS => return Verdict::Wait,
            _ if entry.earned < price => (State::Warm, Verdict::Wait),
            _ => (State::Claimed(now), Verdict::Compile),
        };
        if verdict == Verdict::Compile {
            self.ledger.last_claim = now;
        }
        verdict
    }

    /// What a Program has earned so far.
    pub fn earnings(&self, key: Key) -> Duration {
        self.position(key).map_or(Duration::ZERO, |index| self.entries[index].earned)
    }

    /// Records that a Program cannot be compiled.
    pub fn fail(&mut self, key: Key) {
        self.entry(key).state = State::Failed;
    }

    /// Stores an object. One too large for the ring is not kept, and its Programs start cold.
    pub fn publish(
        &mut self,
        keys: &[Key],
        id: u64,
        object: &[u8],
        compile_time: Duration,
        origin: Origin,
    ) {
        let (size, functions) = (object.len(), keys.len() as u32);
        let code = self.append(object).map(|position| Code {
            id,
            size,
            functions,
            compile_time,
            origin,
            position,
        });
        for &key in keys {
            let entry = self.entry(key);
            if !matches!(entry.state, State::Ready(_)) {
                entry.state = code.map_or(State::Vacant, State::Ready);
            }
        }
    }

    /// A copy of an object that was just looked up.
    pub fn object(&self, code: Code) -> Vec<u8> {
        self.ring[code.position % self.ring.len()..][..code.size].to_vec()
    }

    /// Counts one use. An object that is used when it is about to be overwritten is written anew.
    pub fn count_use(&mut self, key: Key, role: u32) {
        let Some(entry) = self.find(key) else { return };
        entry.uses += 1;
        let State::Ready(code) = entry.state else { return };
        entry.own_uses += u64::from(role == code.origin.role);
        if self.ledger.head - code.position > self.ring.len() / 4 * 3
            && code.size <= self.ring.len() / 8
        {
            let object = self.object(code);
            let position = self.reserve(code.size);
            self.codes()
                .filter(|other| other.id == code.id)
                .for_each(|other| other.position = position);
            self.write(position, &object);
        }
    }

    /// Every Program that has code.
    pub fn entries(&self) -> impl Iterator<Item = (&Entry, Code)> {
        self.entries.iter().filter_map(|entry| match entry.state {
            State::Ready(code) => Some((entry, code)),
            _ => None,
        })
    }

    /// How many Programs have lost their code to make room.
    pub fn evictions(&self) -> u64 {
        self.ledger.evictions
    }

    /// Forgets everything.
    pub fn clear(&mut self) {
        *self.ledger = Ledger::default();
        self.entries.fill(Entry::default());
    }

    fn set(&self, key: Key) -> std::ops::Range<usize> {
        let start = key.0[0] as usize % (self.entries.len() / WAYS) * WAYS;
        start..start + WAYS
    }

    fn position(&self, key: Key) -> Option<usize> {
        self.set(key).find(|&index| {
            self.entries[index].key == key && self.entries[index].state != State::Vacant
        })
    }

    fn touch(&mut self, index: usize) -> &mut Entry {
        self.ledger.clock += 1;
        self.entries[index].touched = self.ledger.clock;
        &mut self.entries[index]
    }

    fn find(&mut self, key: Key) -> Option<&mut Entry> {
        self.position(key).map(|index| self.touch(index))
    }

    /// Finds or makes an entry. Programs that are merely warm never push out more than one per
    /// set that has code, because they replace each other first.
    fn entry(&mut self, key: Key) -> &mut Entry {
        let index = self.position(key).unwrap_or_else(|| {
            let worth = |&index: &usize| match self.entries[index].state {
                State::Vacant => (0, 0),
                State::Warm => (1, self.entries[index].touched),
                _ => (2, self.entries[index].touched),
            };
            let victim = self.set(key).min_by_key(worth).expect("a set has ways");
            self.ledger.evictions +=
                u64::from(matches!(self.entries[victim].state, State::Ready(_)));
            self.entries[victim] = Entry { key, ..Entry::default() };
            victim
        });
        self.touch(index)
    }

    fn codes(&mut self) -> impl Iterator<Item = &mut Code> {
        self.entries.iter_mut().filter_map(|entry| match &mut entry.state {
            State::Ready(code) => Some(code),
            _ => None,
        })
    }

    fn append(&mut self, object: &[u8]) -> Option<usize> {
        if object.len() > self.ring.len() {
            return None;
        }
        let position = self.reserve(object.len());
        self.write(position, object);
        Some(position)
    }

    /// An object never wraps around the ring's end.
    fn reserve(&mut self, size: usize) -> usize {
        let (head, capacity) = (self.ledger.head, self.ring.len());
        let position =
            if head % capacity + size > capacity { head.next_multiple_of(capacity) } else { head };
        self.ledger.head = position + size;
        position
    }

    /// Fills what was just reserved, and evicts what lay there.
    fn write(&mut self, position: usize, object: &[u8]) {
        let capacity = self.ring.len();
        self.ring[position % capacity..][..object.len()].copy_from_slice(object);
        let Some(oldest) = self.ledger.head.checked_sub(capacity) else { return };
        for entry in self.entries.iter_mut() {
            if matches!(entry.state, State::Ready(code) if code.position < oldest) {
                *entry = Entry::default();
                self.ledger.evictions += 1;
            }
        }
    }
}
