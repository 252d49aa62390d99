//! The elements of a stored array.

use crate::{Element, Key};

/// The varlena header that offsets within an array count, though the value may have a shorter.
const HEADER: usize = 4;

/// An array's data, from after its varlena header.
#[derive(Clone, Copy)]
pub(super) struct Array<'a> {
    data: &'a [u8],
    element: Element,
    pub length: usize,
    /// Where the bitmap starts, if there are NULLs.
    bitmap: Option<usize>,
    first_element: usize,
}

#[inline]
fn word(data: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?) as usize)
}

impl<'a> Array<'a> {
    /// `None` for data that is not an array.
    #[inline]
    pub fn new(data: &'a [u8], element: Element) -> Option<Self> {
        // The number of dimensions, the data's offset if there are NULLs, and the elements' type.
        // Then the length and the lower bound of each dimension, and the bitmap.
        let (dimensions, offset) = (word(data, 0)?, word(data, 4)?);
        let length = (0..dimensions)
            .try_fold(usize::from(dimensions > 0), |length, dimension| {
                length.checked_mul(word(data, 12 + 4 * dimension)?)
            })?;
        let bitmap = 12 + 8 * dimensions;
        let start = if offset > 0 { offset } else { (HEADER + bitmap).next_multiple_of(8) };
        let (bitmap, first_element) = ((offset > 0).then_some(bitmap), start.checked_sub(HEADER)?);
        Some(Self { data, element, length, bitmap, first_element })
    }

    /// Calls `is_wanted` for each element, with `None` for a NULL, until that says yes. Gives
    /// whether it did, or `None` if the elements are not stored as expected.
    #[inline]
    pub fn any(self, mut is_wanted: impl FnMut(Option<Key<'a>>) -> bool) -> Option<bool> {
        let mut at = self.first_element;
        for index in 0..self.length {
            let is_null = match self.bitmap {
                Some(bitmap) => self.data.get(bitmap + index / 8)? >> (index % 8) & 1 == 0,
                None => false,
            };
            let (key, size) = if is_null { (None, 0) } else { self.element_at(at)? };
            if is_wanted(key) {
                return Some(true);
            }
            at += size;
        }
        Some(false)
    }

    /// An element, and the bytes that it takes.
    #[inline]
    fn element_at(self, at: usize) -> Option<(Option<Key<'a>>, usize)> {
        let rest = self.data.get(at..)?;
        let (key, size) = match self.element {
            Element::Int2 => (Key::Integer(i16::from_le_bytes(*rest.first_chunk()?).into()), 2),
            Element::Int4 => (Key::Integer(i32::from_le_bytes(*rest.first_chunk()?).into()), 4),
            Element::Int8 => (Key::Integer(i64::from_le_bytes(*rest.first_chunk()?)), 8),
            Element::Uuid => (Key::Bytes(rest.get(..16)?), 16),
            Element::Text | Element::Padded => {
                // The two low bits are clear for an uncompressed value with a long header.
                let size = word(rest, 0).filter(|header| header & 3 == 0)? >> 2;
                (self.element.key(rest.get(HEADER..size)?), size.next_multiple_of(4))
            }
        };
        Some((Some(key), size))
    }
}
