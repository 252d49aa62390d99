//! Lets the expressions of one query share what is built from equal operands. Each partition of
//! a table has its own copy of every list and pattern.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Buffer, Memory};

/// Things of type `T`, each built from an operand's bytes in the way that a `Recipe` says.
pub struct Shelf<Recipe, T> {
    memory: Memory,
    /// Pays a price, if that can be afforded now.
    pub(crate) buy: fn(Duration) -> bool,
    /// By the hash of the recipe and the operand. A thing lasts only as long as it has a user.
    entries: RefCell<FxHashMap<u64, Weak<Shelved<Recipe, T>>>>,
}

/// A thing on a [`Shelf`].
pub struct Shelved<Recipe, T> {
    recipe: Recipe,
    operand: Buffer<u8>,
    built: T,
}

impl<Recipe, T> Deref for Shelved<Recipe, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.built
    }
}

impl<Recipe: Copy + Eq + Hash, T> Shelf<Recipe, T> {
    /// An empty shelf, whose things are built in `memory`, and only once `buy` has paid for them.
    pub fn new(memory: Memory, buy: fn(Duration) -> bool) -> Rc<Self> {
        Rc::new(Self { memory, buy, entries: RefCell::default() })
    }

    /// What another user has built.
    pub(crate) fn find(&self, recipe: Recipe, operand: &[u8]) -> Option<Rc<Shelved<Recipe, T>>> {
        let known =
            self.entries.borrow().get(&FxBuildHasher.hash_one((recipe, operand)))?.upgrade();
        known.filter(|known| known.recipe == recipe && known.operand[..] == *operand)
    }

    /// What another user has built, or else what `build` gives. `None` if there is no room.
    pub(crate) fn share(
        &self,
        recipe: Recipe,
        operand: &[u8],
        build: impl FnOnce(&Memory) -> Option<T>,
    ) -> Option<Rc<Shelved<Recipe, T>>> {
        if let Some(known) = self.find(recipe, operand) {
            return Some(known);
        }
        let copy = self.memory.copied(operand)?;
        let new = Rc::new(Shelved { recipe, operand: copy, built: build(&self.memory)? });
        let mut entries = self.entries.borrow_mut();
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.strong_count() > 0);
        }
        entries.insert(FxBuildHasher.hash_one((recipe, operand)), Rc::downgrade(&new));
        Some(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_operands_are_built_once_and_freed_with_their_last_user() {
        let shelf = Shelf::new(Memory::on_heap(10), |_| true);
        let first = shelf.share('a', b"operand", |_| Some(1)).unwrap();
        assert_eq!(**shelf.share('a', b"operand", |_| Some(2)).unwrap(), 1);
        assert!(shelf.share('b', b"operand", |_| Some(3)).is_none(), "the budget is used up");
        drop(first);
        for number in 0..1000u32 {
            assert!(shelf.share('b', &number.to_le_bytes(), |_| Some(4)).is_some());
        }
        assert!(shelf.entries.borrow().len() < 10);
    }
}
