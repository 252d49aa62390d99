//! Tuple descriptors as layouts.

use jit_program::{Column, Datum, Storage};
use pgrx::pg_sys::{self, FormData_pg_attribute, Oid, TupleDesc};

use super::raw;

/// The first `count` columns, if it has so many.
///
/// # Safety
/// `descriptor` is live.
pub(super) unsafe fn columns(descriptor: TupleDesc, count: usize) -> Option<Vec<Column>> {
    // SAFETY: a descriptor has `natts` attributes.
    unsafe {
        (count <= (*descriptor).natts as usize)
            .then(|| (0..count).map(|index| column(descriptor, index)).collect())
    }
}

/// All the columns of a row type.
pub struct Layout {
    pub columns: Vec<Column>,
    /// What each is in the rows that were written before it was added, unless that is NULL.
    pub defaults: Vec<Option<Datum>>,
    /// The type of each, unless it has been dropped or is not stored.
    types: Vec<Option<Oid>>,
}

impl Layout {
    /// False where `CheckExprStillValid` raises an error: the table has changed since planning.
    pub fn has(&self, index: usize, expected: Oid) -> bool {
        self.types.get(index) == Some(&Some(expected))
    }
}

/// # Safety
/// `descriptor` is live.
pub(super) unsafe fn layout(descriptor: TupleDesc) -> Layout {
    // SAFETY: a descriptor has `natts` attributes, and their defaults outlast it.
    unsafe {
        let has_defaults =
            (*descriptor).constr.as_ref().is_some_and(|rules| !rules.missing.is_null());
        let described = (0..(*descriptor).natts as usize).map(|index| {
            let mut null = true;
            let default =
                has_defaults.then(|| raw::getmissingattr(descriptor, index as i32 + 1, &mut null));
            let default = default.filter(|_| !null).map(Datum);
            let stored = column(descriptor, index);
            (Column { not_null: stored.not_null && default.is_none(), ..stored }, default)
        });
        let (columns, defaults) = described.unzip();
        let types = (0..(*descriptor).natts as usize).map(|index| {
            let attribute = attribute(descriptor, index);
            let is_stored = !attribute.attisdropped && attribute.attgenerated as u8 != b'v';
            is_stored.then_some(attribute.atttypid)
        });
        Layout { columns, defaults, types: types.collect() }
    }
}

unsafe fn attribute<'a>(descriptor: TupleDesc, index: usize) -> &'a FormData_pg_attribute {
    // SAFETY: `index` is below `natts`. From 18 on, the attributes follow their compact forms.
    unsafe {
        #[cfg(not(since_pg18))]
        let first = (*descriptor).attrs.as_ptr();
        #[cfg(since_pg18)]
        let first = (*descriptor).compact_attrs.as_ptr().add((*descriptor).natts as usize);
        &*first.cast::<FormData_pg_attribute>().add(index)
    }
}

#[cfg(not(since_pg18))]
unsafe fn column(descriptor: TupleDesc, index: usize) -> Column {
    // SAFETY: `index` is below `natts`.
    let attribute = unsafe { attribute(descriptor, index) };
    Column {
        storage: storage(attribute.attlen, attribute.attbyval),
        align: match attribute.attalign as u8 {
            pg_sys::TYPALIGN_CHAR => 1,
            pg_sys::TYPALIGN_SHORT => pg_sys::ALIGNOF_SHORT as u8,
            pg_sys::TYPALIGN_INT => pg_sys::ALIGNOF_INT as u8,
            _ => pg_sys::ALIGNOF_DOUBLE as u8,
        },
        not_null: attribute.attnotnull && !attribute.attisdropped,
    }
}

#[cfg(since_pg18)]
unsafe fn column(descriptor: TupleDesc, index: usize) -> Column {
    // SAFETY: `index` is below `natts`.
    let attribute = unsafe { &*(*descriptor).compact_attrs.as_ptr().add(index) };
    Column {
        storage: storage(attribute.attlen, attribute.attbyval),
        align: attribute.attalignby,
        // A virtual generated column is stored as NULL whatever it is declared to be.
        not_null: attribute.attnullability as u8 == pg_sys::ATTNULLABLE_VALID
            && !attribute.attisdropped
            && !attribute.attgenerated,
    }
}

fn storage(length: i16, by_value: bool) -> Storage {
    match length {
        -1 => Storage::Varlena,
        -2 => Storage::CString,
        _ if by_value => Storage::ByValue(length as u8),
        _ => Storage::Fixed(length as u16),
    }
}
