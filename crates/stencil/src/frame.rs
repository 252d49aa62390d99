//! Gives a place in the frame to each local that is read from there.

use jit_program::stencil::Stencil;

use crate::Refusal;
use crate::sequence::{Item, Piece, Sequence};

/// A small part of what PostgreSQL leaves between `max_stack_depth` and the system's limit.
const LARGEST_FRAME: usize = 32 << 10;

/// The frame starts with `reserved` bytes. The first `lasting` locals live through a loop, and
/// any other from its first spill to its last reload, since control moves only forward.
pub(crate) fn allocate(
    sequence: &mut Sequence,
    reserved: usize,
    lasting: usize,
) -> Result<(), Refusal> {
    let mut reloads = vec![0u32; sequence.locals as usize];
    for (item, _) in &sequence.items {
        if let Item::Piece(Piece { stencil: Stencil::Reload(_), numbers, .. }) = item {
            reloads[numbers[0]] += 1;
        }
    }
    let (mut places, mut free, mut size) = (vec![None; reloads.len()], Vec::new(), reserved);
    sequence.items.retain_mut(|(item, _)| {
        let Item::Piece(Piece {
            stencil: stencil @ (Stencil::Spill(_) | Stencil::Reload(_)),
            numbers,
            ..
        }) = item
        else {
            return true;
        };
        let local = numbers[0];
        if reloads[local] == 0 {
            return false;
        }
        numbers[0] = *places[local].get_or_insert_with(|| {
            free.pop().unwrap_or_else(|| {
                size += size_of::<usize>();
                size - size_of::<usize>()
            })
        });
        reloads[local] -= u32::from(matches!(stencil, Stencil::Reload(_)));
        if reloads[local] == 0 && local >= lasting {
            free.push(numbers[0]);
        }
        true
    });
    if let Some((Item::Piece(enter), _)) = sequence.items.first_mut() {
        enter.numbers[0] = size;
    }
    (size <= LARGEST_FRAME).then_some(()).ok_or(Refusal::Frame)
}
