//! Tells the values that have come before. It may forget any, so a value that it calls new need not be.

use hashbrown::HashSet;
use rustc_hash::FxBuildHasher;

use crate::strings::Strings;
use crate::{Key, Memory};

/// Longer strings are always called new.
const LONGEST: usize = 120;
/// Once it has so many values, it gives up unless a share of the calls have brought known ones.
const TRIAL_VALUES: usize = 1 << 16;
const LEAST_REPEATS_PER_VALUE: f32 = 0.1;

/// A set of values, each within a scope such as a group.
pub struct Seen {
    integers: HashSet<(usize, i64), FxBuildHasher, Memory>,
    strings: Strings<()>,
    values: usize,
    repeats: usize,
    has_given_up: bool,
}

impl Seen {
    /// It takes no more values once `memory` has no more room.
    pub fn new(memory: &Memory) -> Self {
        let integers = HashSet::with_hasher_in(FxBuildHasher, memory.clone());
        Self { integers, strings: Strings::new(memory), values: 0, repeats: 0, has_given_up: false }
    }

    /// Forgets all values, in no longer than it took to learn them.
    pub fn clear(&mut self) {
        if self.values < self.integers.capacity().max(self.strings.capacity()) / 8 {
            *self = Self::new(&self.integers.allocator().clone());
        }
        self.integers.clear();
        self.strings.clear();
        (self.values, self.repeats, self.has_given_up) = (0, 0, false);
    }

    /// True only if it has been given this value in this scope before.
    #[inline]
    pub fn repeats(&mut self, scope: usize, key: Key<'_>) -> bool {
        if self.has_given_up {
            return false;
        }
        let is_known = match key {
            Key::Integer(value) => match self.integers.try_reserve(1) {
                Ok(()) => !self.integers.insert((scope, value)),
                Err(_) => self.integers.contains(&(scope, value)),
            },
            Key::Bytes(bytes) => bytes.len() <= LONGEST && self.repeats_string(scope, bytes),
        };
        *if is_known { &mut self.repeats } else { &mut self.values } += 1;
        if self.values == TRIAL_VALUES
            && (self.repeats as f32) < self.values as f32 * LEAST_REPEATS_PER_VALUE
        {
            *self = Self { has_given_up: true, ..Self::new(&self.integers.allocator().clone()) };
        }
        is_known
    }

    fn repeats_string(&mut self, scope: usize, bytes: &[u8]) -> bool {
        let mut room = [0; size_of::<usize>() + LONGEST];
        let (head, rest) = room.split_at_mut(size_of::<usize>());
        head.copy_from_slice(&scope.to_ne_bytes());
        rest[..bytes.len()].copy_from_slice(bytes);
        let string = &room[..size_of::<usize>() + bytes.len()];
        let is_known = self.strings.get(string).is_some();
        if !is_known {
            self.strings.insert(string, ());
        }
        is_known
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn it_knows_just_what_it_has_seen_if_there_is_room_and_never_more() {
        for budget in [2000, 1 << 22] {
            let (mut rng, mut seen) = (Rng::with_seed(1), Seen::new(&Memory::on_heap(budget)));
            let mut model = std::collections::HashSet::new();
            for _ in 0..20_000 {
                if rng.u16(..3000) == 0 {
                    seen.clear();
                    model.clear();
                }
                let (scope, number, is_string) =
                    (rng.usize(..4), rng.i64(..300).rem_euclid(300), rng.bool());
                let text = number.to_string();
                let key =
                    if is_string { Key::Bytes(text.as_bytes()) } else { Key::Integer(number) };
                let (repeats, is_new) =
                    (seen.repeats(scope, key), model.insert((scope, number, is_string)));
                assert!(if budget > 2000 { repeats != is_new } else { !(repeats && is_new) });
            }
        }
    }
}
