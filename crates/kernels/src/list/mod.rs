//! `value = ANY (array)`: a search from the start, until enough of those have paid for a table.

mod array;

use std::rc::Rc;
use std::time::Duration;

use self::array::Array;
use crate::{Element, Key, Lookup, Memory, Shelf, Shelved};

const COMPARISON_TIME: Duration = Duration::from_nanos(1);
/// Putting an element into a table takes about as long as comparing with this many, and with
/// one more for every two of its bytes.
const COMPARISONS_PER_INSERTION: usize = 16;
/// PostgreSQL's look-up in its own hash table takes about as long as comparing with this many.
const COMPARISONS_PER_LOOKUP: usize = 16;
/// Neither a search nor the building of a table can be cancelled, so each must be over soon.
const LONGEST_SEARCHED: usize = 4 << 20;
const LONGEST_TABULATED: usize = 1 << 18;
const MOST_TABULATED_BYTES: usize = 6 << 20;

/// An SQL Boolean, in which `None` is NULL.
type Truth = Option<bool>;

/// The elements of the array with this data, unless it has none, too many, or a NULL.
pub fn few_elements(data: &[u8], element: Element, most: usize) -> Option<Vec<Key<'_>>> {
    let array = Array::new(data, element).filter(|array| (1..=most).contains(&array.length))?;
    let mut keys = Vec::new();
    let has_null = array.any(|key| {
        keys.extend(key);
        key.is_none()
    })?;
    (!has_null).then_some(keys)
}

/// The elements of an array, as a table.
pub struct List {
    lookup: Lookup,
    has_null: bool,
    is_empty: bool,
}

impl List {
    fn new(array: Array<'_>, memory: &Memory) -> Option<Self> {
        let mut keys = Vec::new();
        keys.try_reserve_exact(array.length).ok()?;
        array.any(|key| {
            keys.extend(key);
            false
        })?;
        let (has_null, is_empty) = (keys.len() < array.length, array.length == 0);
        Some(Self { lookup: Lookup::new(&keys, memory)?, has_null, is_empty })
    }

    /// SQL's `key = ANY (array)`, in which `None` is NULL.
    #[inline]
    pub fn contains(&self, key: Option<Key<'_>>) -> Truth {
        let Some(key) = key else { return self.is_empty.then_some(false) };
        let found = self.lookup.find(key).is_some();
        (found | !self.has_null).then_some(found)
    }
}

/// One expression's searches in its array.
pub struct ListSearch {
    shelf: Rc<Shelf<Element, List>>,
    element: Element,
    /// Whether PostgreSQL has a hash table for the array, which a long search would lose to.
    is_hashed: bool,
    /// The work that a table would have saved since the array last changed.
    comparisons: usize,
    has_tried_table: bool,
    table: Option<Rc<Shelved<Element, List>>>,
}

impl ListSearch {
    /// `is_hashed` says that PostgreSQL would not search from the start either.
    pub fn new(shelf: &Rc<Shelf<Element, List>>, element: Element, is_hashed: bool) -> Self {
        let shelf = Rc::clone(shelf);
        Self { shelf, element, is_hashed, comparisons: 0, has_tried_table: false, table: None }
    }

    /// The array's table, once it has one.
    #[inline]
    pub fn table(&self) -> Option<&List> {
        self.table.as_ref().map(|table| &***table)
    }

    /// Says that the next call may bring another array.
    #[inline]
    pub fn forget_array(&mut self) {
        (self.comparisons, self.has_tried_table, self.table) = (0, false, None);
    }

    /// Whether the array with this data has an element that is not NULL.
    pub fn has_values(&self, data: &[u8]) -> Option<bool> {
        Array::new(data, self.element)?.any(|element| element.is_some())
    }

    /// SQL's `key = ANY (array)`, given the array's data. `None` leaves it to PostgreSQL.
    pub fn contains(&mut self, key: Option<Key<'_>>, data: &[u8]) -> Option<Truth> {
        let array = Array::new(data, self.element)?;
        let cost = COMPARISONS_PER_INSERTION * array.length + data.len() / 2;
        if self.comparisons > cost
            && array.length <= LONGEST_TABULATED
            && data.len() <= MOST_TABULATED_BYTES
            && !self.has_tried_table
        {
            self.comparisons = 0;
            self.table = self.shelf.find(self.element, data);
            self.has_tried_table =
                self.table.is_none() && (self.shelf.buy)(COMPARISON_TIME * cost as u32);
            if self.has_tried_table {
                self.table =
                    self.shelf.share(self.element, data, |memory| List::new(array, memory));
            }
        }
        if let Some(table) = &self.table {
            return Some(table.contains(key));
        }
        if key.is_none() {
            return Some((array.length == 0).then_some(false));
        }
        if array.length > if self.is_hashed { COMPARISONS_PER_LOOKUP } else { LONGEST_SEARCHED } {
            self.comparisons += COMPARISONS_PER_LOOKUP;
            return None;
        }
        let (mut comparisons, mut has_null) = (0, false);
        let found = array.any(|element| {
            comparisons += 1;
            has_null |= element.is_none();
            element == key
        })?;
        self.comparisons += comparisons;
        Some((found || !has_null).then_some(found))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// A one-dimensional `int4[]`, with a bitmap.
    fn stored(elements: &[Option<i32>]) -> Vec<u8> {
        let offset = (24 + elements.len().div_ceil(8)).next_multiple_of(8);
        let mut data =
            [1, offset as i32, 23, elements.len() as i32, 1].map(i32::to_le_bytes).concat();
        let bits = |eight: &[Option<i32>]| {
            eight.iter().rfold(0, |bits, element| bits << 1 | u8::from(element.is_some()))
        };
        data.extend(elements.chunks(8).map(bits));
        data.resize(offset - 4, 0);
        data.extend(elements.iter().flatten().flat_map(|value| value.to_le_bytes()));
        data
    }

    #[test]
    fn the_search_and_the_table_follow_sqls_logic_as_the_array_changes() {
        let mut rng = Rng::with_seed(1);
        let mut search =
            ListSearch::new(&Shelf::new(Memory::on_heap(9000), |_| true), Element::Int4, false);
        for _ in 0..300 {
            let spread = [1, 100_000][rng.usize(..2)];
            let value = |rng: &mut Rng| (rng.u8(..20) > 0).then(|| rng.i32(-20..20) * spread);
            let elements: Vec<_> = (0..rng.usize(..30)).map(|_| value(&mut rng)).collect();
            search.forget_array();
            for _ in 0..200 {
                let key = value(&mut rng);
                let equalities = elements.iter().map(|element| Some((*element)? == key?));
                let expected = match equalities.clone().any(|equal| equal == Some(true)) {
                    false if equalities.clone().any(|equal| equal.is_none()) => None,
                    found => Some(found),
                };
                let key = key.map(|value| Key::Integer(value.into()));
                assert_eq!(search.contains(key, &stored(&elements)), Some(expected));
            }
            assert!(search.table().is_some() || elements.is_empty());
        }
    }
}
