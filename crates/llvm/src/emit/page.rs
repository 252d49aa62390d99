//! Runs a Program once per visible tuple of a heap page.

use inkwell::IntPredicate::ULT;
use inkwell::basic_block::BasicBlock;
use inkwell::values::PhiValue;
use jit_program::{Column, Field, Outcome, Type};

use super::ir::{Int, Ir, built, like};
use super::tuple::{Short, Walk};

/// The bits of a line pointer that give its tuple's place.
const ITEM_OFFSET_MASK: i64 = 0x7fff;
const CACHE_LINE: usize = 64;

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
        let [page, offsets, first, end] =
            [Field::CursorPage, Field::CursorOffsets, Field::CursorRow, Field::CursorEnd]
                .map(|field| ir.load(cursor, field));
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
        let row = index.as_basic_value().into_int_value();
        ir.guard(ir.compare(ULT, row, end), exhausted);

        let number = ir.load_at(offsets, Field::VisibleOffset, row);
        let item = ir.load_at(page, Field::PageItem, ir.add(number, like(number, -1)));
        let header = ir.add(page, ir.and(item, like(item, ITEM_OFFSET_MASK)));
        // A table that was read in order lies in consecutive buffers, and its pages are alike.
        for line in 0..(columns.len() * 8).div_ceil(CACHE_LINE).min(3) + 1 {
            ir.prefetch(ir.add(header, ir.word(ir.abi.page_size + line * CACHE_LINE)));
        }
        let walk = Walk::start(ir, header, columns, Short::Extend, undecided);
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
