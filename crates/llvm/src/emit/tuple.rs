//! Walks the columns of a physical tuple.

use std::ffi::c_char;

use inkwell::IntPredicate::{EQ, NE, UGE};
use inkwell::basic_block::BasicBlock;
use inkwell::module::Linkage;
use inkwell::values::PointerValue;
use jit_program::{Column, Field, Helper, Storage, Type};

use super::ir::{Int, Ir, like};

/// The data of a tuple starts at a multiple of `MAXIMUM_ALIGNOF`.
const DATA_ALIGNMENT: usize = 8;
/// Room for `MaxTupleAttributeNumber` bits.
const BITMAP_BYTES: usize = 208;
/// The first byte of a pointer to a toasted or expanded value.
const EXTERNAL_HEADER: i64 = 0x01;

#[cfg(target_endian = "big")]
compile_error!("varlena headers are read in their little-endian form");

/// What to do with a tuple that lacks some columns, because it is older than they are.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Short {
    IsUnusual,
    /// Take them as NULL.
    Extend,
}

/// A position in a tuple, and what is known about it at compile time.
pub(super) struct Walk<'ctx> {
    data: PointerValue<'ctx>,
    bitmap: PointerValue<'ctx>,
    /// How many columns the tuple has.
    pub count: Int<'ctx>,
    /// The end of the last column passed. It stays a constant over fixed-width NOT NULL columns.
    pub offset: Int<'ctx>,
    /// A power of two that is known to divide `offset`.
    alignment: usize,
    /// The next column.
    index: usize,
}

impl<'ctx> Walk<'ctx> {
    /// Goes to `unusual` for a tuple that has a NULL where `columns` allow none.
    pub fn start(
        ir: &Ir<'_, 'ctx>,
        header: Int<'ctx>,
        columns: &[Column],
        short: Short,
        unusual: BasicBlock<'ctx>,
    ) -> Self {
        let counted = ir.load(header, Field::HeaderInfomask2);
        let count = ir.and(counted, like(counted, ir.abi.column_count_mask.into()));
        let older = if short == Short::Extend { ir.block("short") } else { unusual };
        ir.guard(ir.is(count, UGE, columns.len() as i64), older);

        let flags = ir.load(header, Field::HeaderInfomask);
        let has_nulls = ir.has_bits(flags, ir.abi.has_nulls_flag.into());
        let stored = ir.member(header, Field::HeaderBitmap, ir.word(0));
        let mut bitmap = ir.select(has_nulls, ir.address(stored), all_present(ir));
        if short == Short::Extend {
            let either = ir.block("");
            let whole = ir.bring(bitmap, either);
            ir.continue_in(either);
            ir.enter(older);
            let room = ir.address(ir.local(ir.sized(1).array_type(BITMAP_BYTES as u32)));
            let extended = ir.helper(Helper::ExtendBitmap, &[header, room, ir.word(columns.len())]);
            let extended = ir.bring(extended, either);
            ir.enter(either);
            bitmap = ir.phi(&[whole, extended]);
        }
        let bitmap = ir.pointer(bitmap);
        for (index, eight) in columns.chunks(8).enumerate() {
            let mask =
                eight.iter().rev().fold(0, |mask, column| mask << 1 | i64::from(column.not_null));
            if mask != 0 {
                let byte = ir.read(ir.offset(bitmap, ir.word(index)), 1);
                ir.guard(ir.not(ir.has_bits(ir.not(byte), mask)), unusual);
            }
        }
        let data = ir.offset(ir.pointer(header), ir.load(header, Field::HeaderSize));
        Self { data, bitmap, count, offset: ir.word(0), alignment: DATA_ALIGNMENT, index: 0 }
    }

    /// Passes the next column. Gives its Datum, which is zero for a NULL, and its null flag.
    pub fn next(&mut self, ir: &Ir<'_, 'ctx>, column: Column) -> (Int<'ctx>, Int<'ctx>) {
        let index = self.index;
        self.index += 1;
        if column.not_null {
            return (self.take(ir, column), ir.ty(Type::Bool).const_zero());
        }
        let byte = ir.read(ir.offset(self.bitmap, ir.word(index / 8)), 1);
        let present = ir.has_bits(byte, 1 << (index % 8));
        let (offset, alignment, skipped) = (self.offset, self.alignment, ir.here());
        let (take, passed) = (ir.block(""), ir.block(&format!("column{index}")));
        ir.branch(present, take, passed);
        ir.continue_in(take);
        let datum = self.take(ir, column);
        let taken = ir.bring(datum, passed);
        ir.continue_in(passed);
        self.offset = ir.phi(&[(self.offset, taken.1), (offset, skipped)]);
        self.alignment = self.alignment.min(alignment);
        let flag = |null: bool| ir.ty(Type::Bool).const_int(null.into(), false);
        let datum = ir.phi(&[taken, (ir.word(0), skipped)]);
        (datum, ir.phi(&[(flag(false), taken.1), (flag(true), skipped)]))
    }

    fn take(&mut self, ir: &Ir<'_, 'ctx>, column: Column) -> Int<'ctx> {
        let align = usize::from(column.align);
        let size = match column.storage {
            Storage::Varlena => return self.take_varlena(ir, align),
            Storage::ByValue(size) => Some(usize::from(size)),
            Storage::Fixed(size) => Some(usize::from(size)),
            Storage::CString => None,
        };
        let start = self.aligned(ir, align);
        let pointer = ir.offset(self.data, start);
        let address = ir.address(pointer);
        let stored =
            size.map_or_else(|| ir.helper(Helper::CstringSize, &[address]), |n| ir.word(n));
        self.offset = ir.add(start, stored);
        self.alignment = match (self.offset.get_zero_extended_constant(), size) {
            (Some(known), _) => 1 << (known | DATA_ALIGNMENT as u64).trailing_zeros(),
            (None, Some(size)) => 1 << (size | self.alignment.max(align)).trailing_zeros(),
            (None, None) => 1,
        };
        match column.storage {
            // One byte becomes a Datum as a C `char` does.
            Storage::ByValue(1) if c_char::MIN == 0 => {
                ir.unsigned(ir.read(pointer, 1), ir.ty(Type::Word))
            }
            Storage::ByValue(size) => ir.signed(ir.read(pointer, size.into()), ir.ty(Type::Word)),
            _ => address,
        }
    }

    /// A short varlena is never padded, and its one-byte header is odd. Padding is zero.
    fn take_varlena(&mut self, ir: &Ir<'_, 'ctx>, align: usize) -> Int<'ctx> {
        let first = ir.unsigned(ir.read(ir.offset(self.data, self.offset), 1), ir.ty(Type::Word));
        let (other, sized) = (ir.block("long"), ir.block(""));
        ir.guard(ir.and(ir.has_bits(first, 1), ir.is(first, NE, EXTERNAL_HEADER)), other);
        let short = ir.bring(ir.lshr(first, ir.word(1)), sized);
        ir.continue_in(sized);

        ir.enter(other);
        let padded = ir.select(ir.is(first, EQ, 0), self.aligned(ir, align), self.offset);
        let address = ir.address(ir.offset(self.data, padded));
        let long = ir.bring(ir.helper(Helper::VarlenaSize, &[address]), sized);

        ir.enter(sized);
        let start = ir.phi(&[(self.offset, short.1), (padded, long.1)]);
        self.offset = ir.add(start, ir.phi(&[short, long]));
        self.alignment = 1;
        ir.address(ir.offset(self.data, start))
    }

    fn aligned(&self, ir: &Ir<'_, 'ctx>, align: usize) -> Int<'ctx> {
        if self.alignment >= align {
            return self.offset;
        }
        ir.and(ir.add(self.offset, ir.word(align - 1)), ir.word(!(align - 1)))
    }
}

/// The bitmap of a tuple that stores none.
fn all_present<'ctx>(ir: &Ir<'_, 'ctx>) -> Int<'ctx> {
    const NAME: &str = "all_present";
    let global = ir.module.get_global(NAME).unwrap_or_else(|| {
        let bytes = ir.context.const_string(&[0xff; BITMAP_BYTES], false);
        let global = ir.module.add_global(bytes.get_type(), None, NAME);
        global.set_initializer(&bytes);
        global.set_constant(true);
        global.set_linkage(Linkage::Private);
        global
    });
    ir.address(global.as_pointer_value())
}
