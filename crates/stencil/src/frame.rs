//! Gives a place in the frame to each local that is read from there.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use jit_program::stencil::Stencil;

use crate::Refusal;
use crate::sequence::{Item, Piece, Sequence};

/// A small part of what PostgreSQL leaves between `max_stack_depth` and the system's limit.
const LARGEST_FRAME: usize = 32 << 10;

/// Replaces each local's number with its offset, and removes the spills that nothing reloads.
/// Locals share a place unless their lifetimes overlap.
pub(crate) fn allocate(sequence: &mut Sequence) -> Result<(), Refusal> {
    let last_uses = last_uses(sequence);
    let (mut places, mut size) = (vec![None; last_uses.len()], 0);
    // The places, by the index of the item after which each is free.
    let mut taken = BinaryHeap::new();
    let mut indexes = 0..;
    sequence.items.retain_mut(|(item, _)| {
        let index = indexes.next().unwrap_or_default();
        let Item::Piece(Piece { stencil: Stencil::Spill(_) | Stencil::Reload(_), numbers, .. }) =
            item
        else {
            return true;
        };
        let Some(last_use) = last_uses[numbers[0]].filter(|&last| index <= last) else {
            return false;
        };
        numbers[0] = *places[numbers[0]].get_or_insert_with(|| {
            let place = match taken.peek() {
                Some(&Reverse((free_after, place))) if free_after < index => {
                    taken.pop();
                    place
                }
                _ => {
                    size += size_of::<usize>();
                    size - size_of::<usize>()
                }
            };
            taken.push(Reverse((last_use, place)));
            place
        });
        true
    });
    if let Some((Item::Piece(enter), _)) = sequence.items.first_mut() {
        enter.numbers[0] = size;
    }
    if size > LARGEST_FRAME { Err(Refusal::Frame) } else { Ok(()) }
}

/// For each local that is ever reloaded, the index of the last item at which it must be in its
/// place. That is its last reload, or else the end of a loop that it has come into from outside.
fn last_uses(sequence: &Sequence) -> Vec<Option<usize>> {
    let mut first_spills = vec![usize::MAX; sequence.locals as usize];
    let mut last_uses = vec![None; first_spills.len()];
    let (mut labels, mut loops) = (vec![None; sequence.labels()], Vec::<Range<usize>>::new());
    for (index, (item, _)) in sequence.items.iter().enumerate() {
        match *item {
            Item::Label(label) => labels[label.0 as usize] = Some(index),
            Item::Piece(Piece { stencil: Stencil::Spill(_), numbers: [local, ..], .. }) => {
                first_spills[local] = first_spills[local].min(index);
            }
            Item::Piece(Piece { stencil: Stencil::Reload(_), numbers: [local, ..], .. }) => {
                last_uses[local] = Some(index);
            }
            Item::Piece(Piece { taken, .. }) => {
                loops.extend(
                    taken.and_then(|label| labels[label.0 as usize]).map(|head| head..index),
                );
            }
        }
    }
    // Lasting through one loop can bring a local into a later one.
    loops.sort_by_key(|body| body.start);
    for body in loops {
        for (&first, last) in first_spills.iter().zip(&mut last_uses) {
            if let Some(last) =
                last.as_mut().filter(|last| first < body.start && body.start < **last)
            {
                *last = body.end.max(*last);
            }
        }
    }
    last_uses
}
