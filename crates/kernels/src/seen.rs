//! Tells the values that have come before. It may forget any, so a value that it calls new need not be.

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use crate::strings::Strings;
use crate::{Key, Memory};

/// Longer strings are always called new.
const LONGEST: usize = 120;
/// With so many values, and then at each doubling, it gives up unless enough have come again.
const FIRST_TRIAL: usize = 1 << 16;
/// The first `n` values that are drawn from `d` bring about `n² / 2d` repeats. So few repeats are
/// still promising early on, if they point to no more different values than this.
const MOST_EXPECTED_VALUES: usize = 1 << 21;
const MOST_VALUES_PER_REPEAT: usize = 5;

/// A set of values, each within a scope such as a group.
pub struct Seen {
    /// A bit for each of 64 neighbours, since identifiers tend to be dense.
    integers: HashMap<(usize, i64), u64, FxBuildHasher, Memory>,
    strings: Strings<()>,
    values: usize,
    repeats: usize,
    has_given_up: bool,
}

impl Seen {
    /// It takes no more values once `memory` has no more room.
    pub fn new(memory: &Memory) -> Self {
        let integers = HashMap::with_hasher_in(FxBuildHasher, memory.clone());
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
            Key::Integer(value) => self.repeats_integer(scope, value),
            Key::Bytes(bytes) => bytes.len() <= LONGEST && self.repeats_string(scope, bytes),
        };
        *if is_known { &mut self.repeats } else { &mut self.values } += 1;
        if self.values >= FIRST_TRIAL && self.values.is_power_of_two() && !self.is_promising() {
            *self = Self { has_given_up: true, ..Self::new(&self.integers.allocator().clone()) };
        }
        is_known
    }

    fn is_promising(&self) -> bool {
        let values_per_repeat =
            (2 * MOST_EXPECTED_VALUES / self.values).max(MOST_VALUES_PER_REPEAT);
        self.repeats * values_per_repeat >= self.values
    }

    #[inline]
    fn repeats_integer(&mut self, scope: usize, value: i64) -> bool {
        let (neighbourhood, bit) = ((scope, value >> 6), 1 << (value & 63));
        if let Some(bits) = self.integers.get_mut(&neighbourhood) {
            return std::mem::replace(bits, *bits | bit) & bit != 0;
        }
        if self.integers.try_reserve(1).is_ok() {
            self.integers.insert(neighbourhood, bit);
        }
        false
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
                let (scope, number, is_string) = (rng.usize(..4), rng.i64(-150..150), rng.bool());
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
