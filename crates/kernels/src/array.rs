//! The elements of a stored array.

use crate::{Element, Key};

/// The varlena header that offsets within an array count, though the value may have a shorter.
const HEADER: usize = 4;

/// Calls `visit` for each element of the array with this data, with `None` for a NULL.
/// Gives `None` for data that is not such an array.
pub(crate) fn for_each<'a>(
    data: &'a [u8],
    element: Element,
    mut visit: impl FnMut(Option<Key<'a>>),
) -> Option<()> {
    let word = |at: usize| Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?) as usize);
    // The number of dimensions, the data's offset if there are NULLs, and the elements' type.
    // Then the length and the lower bound of each dimension, and the bitmap.
    let (dimensions, offset) = (word(0)?, word(4)?);
    let lengths = (0..dimensions).map(|dimension| word(12 + 4 * dimension));
    let count = lengths
        .into_iter()
        .try_fold(usize::from(dimensions > 0), |count, length| count.checked_mul(length?))?;
    let bitmap = 12 + 8 * dimensions;
    let mut at = if offset > 0 { offset } else { (HEADER + bitmap).next_multiple_of(8) }
        .checked_sub(HEADER)?;
    for index in 0..count {
        if offset > 0 && data.get(bitmap + index / 8)? >> (index % 8) & 1 == 0 {
            visit(None);
            continue;
        }
        let rest = data.get(at..)?;
        let (key, size) = match element {
            Element::Int2 => (Key::Integer(i16::from_le_bytes(*rest.first_chunk()?).into()), 2),
            Element::Int4 => (Key::Integer(i32::from_le_bytes(*rest.first_chunk()?).into()), 4),
            Element::Int8 => (Key::Integer(i64::from_le_bytes(*rest.first_chunk()?)), 8),
            Element::Text | Element::Padded => {
                // The two low bits are clear for an uncompressed value with a long header.
                let size = word(at).filter(|header| header & 3 == 0)? >> 2;
                (Key::Bytes(rest.get(HEADER..size)?), size.next_multiple_of(4))
            }
        };
        visit(Some(key));
        at += size;
    }
    Some(())
}
