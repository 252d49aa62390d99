//! Runs a Program once per visible tuple of a heap page.

use inkwell::IntPredicate::ULT;
use inkwell::basic_block::BasicBlock;
use inkwell::values::PhiValue;
use jit_program::{Column, Field, Outcome, Type};

use super::ir::{Int, Ir, built, like};
use super::tuple::{Short, Walk};

/// The bits of a line pointer that give its tuple's place.
const ITEM_OFFSET_MASK: i64 = 0x7fff;

/// What a cursor says of its page.
pub(super) struct Page<'ctx> {
    start: Int<'ctx>,
    offsets: Int<'ctx>,
    end: Int<'ctx>,
}

impl<'ctx> Page<'ctx> {
    pub fn of(ir: &Ir<'_, 'ctx>, cursor: Int<'ctx>) -> Self {
        let [start, offsets, end] = [Field::CursorPage, Field::CursorOffsets, Field::CursorEnd]
            .map(|field| ir.load(cursor, field));
        Self { start, offsets, end }
    }

    /// The header of a visible tuple.
    pub fn tuple(
        &self,
        ir: &Ir<'_, 'ctx>,
        row: Int<'ctx>,
        exhausted: BasicBlock<'ctx>,
    ) -> Int<'ctx> {
        ir.guard(ir.compare(ULT, row, self.end), exhausted);
        let number = ir.load_at(self.offsets, Field::VisibleOffset, row);
        let item = ir.load_at(self.start, Field::PageItem, ir.add(number, like(number, -1)));
        ir.add(self.start, ir.and(item, like(item, ITEM_OFFSET_MASK)))
    }
}

/// The loop, and the tuple that it is at.
pub(super) struct Rows<'a, 'ctx> {
    columns: &'a [Column],
    cursor: Int<'ctx>,
    head: BasicBlock<'ctx>,
    index: PhiValue<'ctx>,
    absorbed: PhiValue<'ctx>,
    pub walk: Walk<'ctx>,
    /// The Datum and null flag of each column that has been passed.
    pub values: Vec<(Int<'ctx>, Int<'ctx>)>,
}

impl<'a, 'ctx> Rows<'a, 'ctx> {
    /// Emits the loop's head, which leads to `body`.
    pub fn begin(
        ir: &Ir<'_, 'ctx>,
        cursor: Int<'ctx>,
        columns: &'a [Column],
        body: BasicBlock<'ctx>,
    ) -> Self {
        let (page, first) = (Page::of(ir, cursor), ir.load(cursor, Field::CursorRow));
        let [head, exhausted, undecided] =
            ["row", "exhausted", "undecided"].map(|name| ir.block(name));
        let entry = ir.here();
        ir.jump(head);
        ir.continue_in(head);
        let [index, absorbed] = [first, ir.word(0)].map(|initial| {
            let phi = built(ir.builder.build_phi(ir.ty(Type::Word), ""));
            phi.add_incoming(&[(&initial, entry)]);
            phi
        });
        let header = page.tuple(ir, index.as_basic_value().into_int_value(), exhausted);
        for distance in ir.abi.prefetch_distances(columns.len()) {
            ir.prefetch(ir.add(header, ir.word(distance)));
        }
        let room = ir.address(ir.local(ir.sized(1).array_type(Column::BITMAP_BYTES as u32)));
        let walk = Walk::start(ir, header, ir.word(columns.len()), Short::Extend { room });
        walk.require_all(ir, columns, undecided);
        ir.jump(body);

        let rows = Self { columns, cursor, head, index, absorbed, walk, values: Vec::new() };
        for (block, outcome) in [(exhausted, Outcome::Exhausted), (undecided, Outcome::Undecided)] {
            ir.enter(block);
            rows.stop(ir, outcome);
        }
        rows
    }

    pub fn row(&self) -> Int<'ctx> {
        self.index.as_basic_value().into_int_value()
    }

    pub fn walk_to(&mut self, ir: &Ir<'_, 'ctx>, count: usize) {
        for &column in &self.columns[self.values.len()..count] {
            self.values.push(self.walk.next(ir, column));
        }
    }

    pub fn next(&self, ir: &Ir<'_, 'ctx>, absorbed: bool) {
        for (phi, step) in [(self.index, 1), (self.absorbed, absorbed.into())] {
            let next = ir.add(phi.as_basic_value().into_int_value(), ir.word(step));
            phi.add_incoming(&[(&next, ir.here())]);
        }
        ir.jump(self.head);
    }

    pub fn stop(&self, ir: &Ir<'_, 'ctx>, outcome: Outcome) {
        ir.store(self.cursor, Field::CursorRow, self.row());
        ir.store(
            self.cursor,
            Field::CursorAbsorbed,
            self.absorbed.as_basic_value().into_int_value(),
        );
        built(ir.builder.build_return(Some(&ir.word(outcome as usize))));
    }
}
