//! A quicksort that leaves equal keys in the order in which PostgreSQL's does.
//!
//! That order follows from the choice of pivots and from the swaps, so both are the same. But the
//! elements that are on the wrong side are first listed and then exchanged, which takes no branch
//! that depends on a key.

/// What is sorted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Keyed {
    /// Decides the order.
    pub key: u64,
    /// Goes along.
    pub payload: usize,
}

/// So many are sorted stably.
const FEW: usize = 6;
/// Above this, the pivot is a median of three medians.
const MOST_FOR_ONE_MEDIAN: usize = 40;
/// Two blocks can be indexed by a byte.
const BLOCK: usize = 128;
/// `pause` is called at least once for so many elements.
const STRETCH: usize = 1 << 16;

/// Calls `pause` now and then. It owns nothing, so `pause` need not return.
pub fn quicksort(elements: &mut [Keyed], pause: impl Fn()) {
    let mut sorter = Sorter { greater: [0; 2 * BLOCK], less: [0; 2 * BLOCK], pause };
    // Without ties there is only one order, however it is come by.
    if sorter.all_pairs(elements, |earlier, later| earlier > later) {
        elements.reverse();
    } else {
        sorter.sort(elements);
    }
}

struct Sorter<P> {
    /// The offsets of elements that are on the wrong side of the pivot.
    greater: [u8; 2 * BLOCK],
    less: [u8; 2 * BLOCK],
    pause: P,
}

impl<P: Fn()> Sorter<P> {
    fn sort(&mut self, mut elements: &mut [Keyed]) {
        while elements.len() > FEW {
            if self.all_pairs(elements, |earlier, later| earlier <= later) {
                return;
            }
            elements.swap(0, pivot_of(elements));
            let (less, greater) = self.partition(elements);
            // Recursing only into the smaller keeps the stack shallow.
            let (small, large) =
                if less.len() <= greater.len() { (less, greater) } else { (greater, less) };
            self.sort(small);
            elements = large;
        }
        sort_few(elements);
    }

    /// Whether it `holds` for the keys of all neighbours.
    fn all_pairs(&self, elements: &[Keyed], holds: impl Fn(u64, u64) -> bool) -> bool {
        (0..elements.len()).step_by(STRETCH).all(|start| {
            (self.pause)();
            let stretch = &elements[start..elements.len().min(start + STRETCH + 1)];
            stretch.is_sorted_by(|earlier, later| holds(earlier.key, later.key))
        })
    }

    /// Puts the first element and its equals between the two parts that it gives.
    fn partition<'a>(&mut self, elements: &'a mut [Keyed]) -> (&'a mut [Keyed], &'a mut [Keyed]) {
        let (pivot, count) = (elements[0].key, elements.len());
        let (boundary, has_equals) = self.exchange(elements, pivot);
        // The equals of each side are first gathered at its outer end.
        let (mut front, mut back) = (1, count);
        if has_equals {
            for index in 1..boundary {
                self.pause_at(index);
                if elements[index].key == pivot {
                    elements.swap(front, index);
                    front += 1;
                }
            }
            for index in (boundary..count).rev() {
                self.pause_at(index);
                if elements[index].key == pivot {
                    back -= 1;
                    elements.swap(back, index);
                }
            }
        }
        let (left, right) = elements.split_at_mut(boundary);
        swap_ends(left, front.min(boundary - front));
        swap_ends(right, (back - boundary).min(count - back));
        (&mut left[..boundary - front], &mut right[count - back..])
    }

    fn pause_at(&self, index: usize) {
        if index.is_multiple_of(STRETCH) {
            (self.pause)();
        }
    }

    /// Swaps the first greater element with the last lesser one, and so on until they meet. Gives
    /// the place of the first greater one then, and whether any but the first equals the pivot.
    fn exchange(&mut self, elements: &mut [Keyed], pivot: u64) -> (usize, bool) {
        let (mut low, mut high, mut has_equals) = (1, elements.len(), false);
        let (mut greater, mut less) = (0..0, 0..0);
        while high - low > 2 * BLOCK {
            (self.pause)();
            if greater.is_empty() {
                let block = elements[low..low + BLOCK].iter();
                greater = 0..list(block, &mut self.greater, |key| {
                    has_equals |= key == pivot;
                    key > pivot
                });
            }
            if less.is_empty() {
                let block = elements[high - BLOCK..high].iter().rev();
                less = 0..list(block, &mut self.less, |key| {
                    has_equals |= key == pivot;
                    key < pivot
                });
            }
            let pairs = greater.len().min(less.len());
            for (&left, &right) in
                self.greater[greater.clone()].iter().zip(&self.less[less.clone()])
            {
                elements.swap(low + usize::from(left), high - 1 - usize::from(right));
            }
            (greater.start, less.start) = (greater.start + pairs, less.start + pairs);
            low += if greater.is_empty() { BLOCK } else { 0 };
            high -= if less.is_empty() { BLOCK } else { 0 };
        }

        let (rest, mut greater, mut less) = (&mut elements[low..high], 0, 0);
        for (offset, element) in rest.iter().enumerate() {
            self.greater[greater % (2 * BLOCK)] = offset as u8;
            self.less[less % (2 * BLOCK)] = offset as u8;
            greater += usize::from(element.key > pivot);
            less += usize::from(element.key < pivot);
        }
        has_equals |= greater + less < rest.len();
        let (mut boundary, mut lesser) = (rest.len(), self.less[..less].iter().rev());
        for left in self.greater[..greater].iter().map(|&left| usize::from(left)) {
            let Some(right) = lesser.next().map(|&it| usize::from(it)).filter(|&it| it > left)
            else {
                boundary = boundary.min(left);
                break;
            };
            rest.swap(left, right);
            boundary = right;
        }
        let equals = elements[low + boundary..].iter().take_while(|it| it.key == pivot).count();
        (low + boundary + equals, has_equals)
    }
}

/// Writes down the offsets of the keys that `is_wanted`, and gives their number.
#[inline]
fn list<'a>(
    block: impl Iterator<Item = &'a Keyed>,
    offsets: &mut [u8; 2 * BLOCK],
    mut is_wanted: impl FnMut(u64) -> bool,
) -> usize {
    block.enumerate().fold(0, |count, (offset, element)| {
        offsets[count % (2 * BLOCK)] = offset as u8;
        count + usize::from(is_wanted(element.key))
    })
}

fn swap_ends(elements: &mut [Keyed], count: usize) {
    let (front, back) = elements.split_at_mut(elements.len() - count);
    front[..count].swap_with_slice(back);
}

fn pivot_of(elements: &[Keyed]) -> usize {
    let median = |[a, b, c]: [usize; 3]| {
        let [x, y, z] = [a, b, c].map(|index| elements[index].key);
        let is_middle = ((x < y) & (y < z)) | ((x >= y) & (y > z));
        let outer = if (x < y) == (x < z) { c } else { a };
        if is_middle { b } else { outer }
    };
    let (middle, last, step) = (elements.len() / 2, elements.len() - 1, elements.len() / 8);
    let around = |center: usize| median([center - step, center, center + step]);
    match elements.len() {
        count if count == FEW + 1 => middle,
        ..=MOST_FOR_ONE_MEDIAN => median([0, middle, last]),
        _ => median([step, middle, last - step].map(around)),
    }
}

/// Each element goes to the place that the number of those before it gives.
fn sort_few(elements: &mut [Keyed]) {
    if elements.len() < 2 {
        return;
    }
    let padding = Keyed { key: u64::MAX, payload: 0 };
    let few: [Keyed; FEW] = std::array::from_fn(|index| *elements.get(index).unwrap_or(&padding));
    let mut places = [0; FEW];
    for later in 1..FEW {
        for earlier in 0..later {
            let is_inverted = few[earlier].key > few[later].key;
            places[earlier] += usize::from(is_inverted);
            places[later] += usize::from(!is_inverted);
        }
    }
    for (element, place) in few.into_iter().zip(places).take(elements.len()) {
        elements[place] = element;
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// That the ties are where PostgreSQL has them is tested against a server.
    #[test]
    fn any_keys_come_out_in_order_with_their_payloads() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..2000 {
            let (count, spread) = (rng.usize(..3000) >> rng.u32(..10), u64::MAX >> rng.u32(..64));
            let keyed = |payload| Keyed { key: u64::MAX - rng.u64(..=spread), payload };
            let original = Vec::from_iter((0..count).map(keyed));
            let mut elements = original.clone();
            quicksort(&mut elements, || {});
            assert!(elements.is_sorted_by_key(|it| it.key));
            elements.sort_by_key(|it| it.payload);
            assert_eq!(elements, original);
        }
    }
}
