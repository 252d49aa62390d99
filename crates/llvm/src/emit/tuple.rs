//! Walks the columns of a physical tuple.

use inkwell::IntPredicate::{EQ, NE, UGE};
use inkwell::basic_block::BasicBlock;
use inkwell::module::Linkage;
use inkwell::values::PointerValue;
use jit_program::{Column, Field, Helper, Storage, Type};

use super::ir::{Int, Ir, like};

/// The first byte of a pointer to a toasted or expanded value.
const EXTERNAL_HEADER: i64 = 0x01;

#[cfg(target_endian = "big")]
compile_error!("varlena headers are read in their little-endian form");

/// What to do with a tuple that lacks some columns, because it is older than they are.
#[derive(Clone, Copy)]
pub(super) enum Short<'ctx> {
    IsUnusual(BasicBlock<'ctx>),
    /// Take them as NULL, in a bitmap that is written to this address.
    Extend {
        room: Int<'ctx>,
    },
}

/// Some bits in one byte of a null bitmap.
#[derive(Clone, Copy)]
pub(super) struct Bits<'ctx> {
    pub byte: Int<'ctx>,
    pub mask: Int<'ctx>,
}

impl<'ctx> Bits<'ctx> {
    pub fn new(ir: &Ir<'_, 'ctx>, (byte, mask): (usize, usize)) -> Self {
        Self { byte: ir.word(byte), mask: ir.word(mask) }
    }

    pub fn of_column(ir: &Ir<'_, 'ctx>, index: usize) -> Self {
        Self::new(ir, (index / 8, 1 << (index % 8)))
    }
}

/// A position in a tuple, and what is known about it at compile time.
pub(super) struct Walk<'ctx> {
    /// Absent where `offset` is an address.
    data: Option<PointerValue<'ctx>>,
    pub bitmap: PointerValue<'ctx>,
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
    /// Before the first of the `wanted` columns.
    pub fn start(
        ir: &Ir<'_, 'ctx>,
        header: Int<'ctx>,
        wanted: Int<'ctx>,
        short: Short<'ctx>,
    ) -> Self {
        let counted = ir.unsigned(ir.load(header, Field::HeaderInfomask2), ir.ty(Type::Word));
        let count = ir.and(counted, like(counted, ir.abi.column_count_mask.into()));
        let older = match short {
            Short::IsUnusual(unusual) => unusual,
            Short::Extend { .. } => ir.block("short"),
        };
        ir.guard(ir.compare(UGE, count, wanted), older);
        let flags = ir.load(header, Field::HeaderInfomask);
        let has_nulls = ir.has_bits(flags, ir.abi.has_nulls_flag.into());
        let stored = ir.member(header, Field::HeaderBitmap, ir.word(0));
        let mut bitmap = ir.select(has_nulls, ir.address(stored), all_present(ir));
        if let Short::Extend { room } = short {
            let either = ir.block("");
            let whole = ir.bring(bitmap, either);
            ir.continue_in(either);
            ir.enter(older);
            let extended =
                ir.bring(ir.helper(Helper::ExtendBitmap, &[header, room, wanted]), either);
            ir.enter(either);
            bitmap = ir.phi(&[whole, extended]);
        }
        let data = ir.offset(ir.pointer(header), ir.load(header, Field::HeaderSize));
        let (bitmap, alignment) = (ir.pointer(bitmap), Column::FIRST_ALIGNMENT);
        Self { data: Some(data), bitmap, count, offset: ir.word(0), alignment, index: 0 }
    }

    /// At an address of which nothing is known, to [`Self::pass`] one column.
    pub fn resume(ir: &Ir<'_, 'ctx>, position: Int<'ctx>, bitmap: Int<'ctx>) -> Self {
        let (bitmap, count) = (ir.pointer(bitmap), position.get_type().get_poison());
        Self { data: None, bitmap, count, offset: position, alignment: 1, index: 0 }
    }

    /// The address after the last column passed.
    pub fn position(&self, ir: &Ir<'_, 'ctx>) -> Int<'ctx> {
        ir.address(self.at(ir, self.offset))
    }

    fn at(&self, ir: &Ir<'_, 'ctx>, offset: Int<'ctx>) -> PointerValue<'ctx> {
        self.data.map_or_else(|| ir.pointer(offset), |data| ir.offset(data, offset))
    }

    /// Goes to `unusual` for a tuple in which one of these columns is NULL.
    pub fn require(&self, ir: &Ir<'_, 'ctx>, bits: Bits<'ctx>, unusual: BasicBlock<'ctx>) {
        ir.guard(ir.compare(EQ, self.present(ir, bits), bits.mask), unusual);
    }

    fn present(&self, ir: &Ir<'_, 'ctx>, Bits { byte, mask }: Bits<'ctx>) -> Int<'ctx> {
        ir.and(ir.unsigned(ir.read(ir.offset(self.bitmap, byte), 1), mask.get_type()), mask)
    }

    /// Passes the next column. Gives its Datum, which is zero for a NULL, and its null flag.
    pub fn next(&mut self, ir: &Ir<'_, 'ctx>, column: Column) -> (Int<'ctx>, Int<'ctx>) {
        let bit = Bits::of_column(ir, self.index);
        let passed = self.pass(ir, column, bit, ir.word(column.size().unwrap_or(0)));
        self.index += 1;
        self.alignment = match self.offset.get_zero_extended_constant() {
            Some(known) => 1 << (known as usize | Column::FIRST_ALIGNMENT).trailing_zeros(),
            None => column.alignment_after(self.alignment),
        };
        passed
    }

    /// Likewise, given its bit and, if it is [`Storage::Fixed`], its size.
    pub fn pass(
        &mut self,
        ir: &Ir<'_, 'ctx>,
        column: Column,
        bit: Bits<'ctx>,
        size: Int<'ctx>,
    ) -> (Int<'ctx>, Int<'ctx>) {
        let flag = |null: bool| ir.ty(Type::Bool).const_int(null.into(), false);
        if column.not_null {
            return (self.take(ir, column, size), flag(false));
        }
        let (offset, skipped) = (self.offset, ir.here());
        let (take, passed) = (ir.block(""), ir.block(&format!("column{}", self.index)));
        ir.branch(ir.is(self.present(ir, bit), NE, 0), take, passed);
        ir.continue_in(take);
        let datum = self.take(ir, column, size);
        let taken = ir.bring(datum, passed);
        ir.continue_in(passed);
        self.offset = ir.phi(&[(self.offset, taken.1), (offset, skipped)]);
        let datum = ir.phi(&[taken, (ir.word(0), skipped)]);
        (datum, ir.phi(&[(flag(false), taken.1), (flag(true), skipped)]))
    }

    fn take(&mut self, ir: &Ir<'_, 'ctx>, column: Column, fixed_size: Int<'ctx>) -> Int<'ctx> {
        if column.storage == Storage::Varlena {
            return self.take_varlena(ir, column.align.into());
        }
        let start = self.aligned(ir, column.align.into());
        let address = ir.address(self.at(ir, start));
        let (datum, size) = match column.storage {
            Storage::ByValue(size) => {
                (ir.load(address, Field::by_value(size.into())), ir.word(size.into()))
            }
            Storage::CString => (address, ir.helper(Helper::CstringSize, &[address])),
            _ => (address, fixed_size),
        };
        self.offset = ir.add(start, size);
        datum
    }

    /// A short varlena is never padded, and its one-byte header is odd. Padding is zero.
    fn take_varlena(&mut self, ir: &Ir<'_, 'ctx>, align: usize) -> Int<'ctx> {
        let first = ir.unsigned(ir.read(self.at(ir, self.offset), 1), ir.ty(Type::Word));
        let (other, sized) = (ir.block("long"), ir.block(""));
        ir.guard(ir.and(ir.has_bits(first, 1), ir.is(first, NE, EXTERNAL_HEADER)), other);
        let short = ir.bring(ir.lshr(first, ir.word(1)), sized);
        ir.continue_in(sized);

        ir.enter(other);
        let padded = ir.select(ir.is(first, EQ, 0), self.aligned(ir, align), self.offset);
        let address = ir.address(self.at(ir, padded));
        let long = ir.bring(ir.helper(Helper::VarlenaSize, &[address]), sized);

        ir.enter(sized);
        let start = ir.phi(&[(self.offset, short.1), (padded, long.1)]);
        self.offset = ir.add(start, ir.phi(&[short, long]));
        ir.address(self.at(ir, start))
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
        let bytes = ir.context.const_string(&[0xff; Column::BITMAP_BYTES], false);
        let global = ir.module.add_global(bytes.get_type(), None, NAME);
        global.set_initializer(&bytes);
        global.set_constant(true);
        global.set_linkage(Linkage::Private);
        global
    });
    ir.address(global.as_pointer_value())
}
