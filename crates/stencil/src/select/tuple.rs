//! Deforming, into a slot or for a loop over a page: one stencil per column.

use jit_program::stencil::{BITMAP, Stencil, VALID};
use jit_program::{Column, Comparison, Fetch, Field, Helper, Op, Outcome, Storage, Type};

use super::Selector;
use super::operation::comparison;
use crate::sequence::{Label, Word};

/// The loop, and the tuple that it is at.
pub(super) struct Rows<'a> {
    columns: &'a [Column],
    is_read: Vec<bool>,
    head: Label,
    /// Leads to the head, by way of the next row.
    pub filtered: Label,
    walk: Walk,
    /// How many columns the tuple has.
    pub count: Word,
    /// The Datum and null flag of each column that has been passed.
    pub values: Vec<[Word; 2]>,
}

/// What is known of a position in a tuple.
#[derive(Clone, Copy)]
struct Walk {
    bitmap: Word,
    alignment: usize,
}

impl<'a> Selector<'a> {
    pub(super) fn rows(&self) -> &Rows<'a> {
        self.rows.as_ref().expect("only a loop over a page has rows")
    }

    /// The loop's head. Gives the labels at which it leaves.
    pub(super) fn begin_loop(&mut self, columns: &'a [Column]) -> [(Label, Outcome); 2] {
        let [head, filtered, exhausted, undecided] = [(); 4].map(|()| self.out.label());
        let cursor = self.arguments[2];
        self.out.jump(head);
        self.out.place_in_loop(filtered);
        self.out.load(0, cursor);
        self.out.emit(Stencil::NextRow { absorbed: false }, &[]);
        self.out.place_in_loop(head);
        self.out.load(0, cursor);
        self.out.emit_branch(Stencil::Row, &[], Some(exhausted));
        for distance in self.abi.prefetch_distances(columns.len()) {
            self.out.emit(Stencil::Prefetch, &[distance]);
        }
        self.out.emit(Stencil::OpenTuple, &[columns.len()]);
        let count = self.out.result(0);
        let walk = self.start(columns, undecided);

        let mut is_read = vec![false; columns.len()];
        for op in self.program.ops() {
            if let &(Op::Column(index) | Op::ColumnNull(index)) = op {
                is_read[index] = true;
            }
        }
        self.rows =
            Some(Rows { columns, is_read, head, filtered, walk, count, values: Vec::new() });
        [(exhausted, Outcome::Exhausted), (undecided, Outcome::Undecided)]
    }

    pub(super) fn next_row(&mut self, absorbed: bool) {
        self.out.load(0, self.arguments[2]);
        self.out.emit(Stencil::NextRow { absorbed }, &[]);
        self.out.jump(self.rows().head);
    }

    pub(super) fn walk_to(&mut self, count: usize) {
        let mut rows = self.rows.take().expect("only a loop over a page walks");
        for index in rows.values.len()..count {
            let (column, is_read) = (rows.columns[index], rows.is_read[index]);
            self.column(&mut rows.walk, index, column, is_read);
            let datum = if is_read { self.out.result(0) } else { Word::Constant(0) };
            let null =
                if is_read && !column.not_null { self.out.result(1) } else { Word::Constant(0) };
            rows.values.push([datum, null]);
        }
        self.rows = Some(rows);
    }

    /// `failed` is taken if a trusted column is NULL.
    pub(super) fn fetch(&mut self, fetch: &Fetch, failed: Option<Label>) {
        let [unusual, filled, done] = [(); 3].map(|()| self.out.label());
        let (slot, count) = (self.word(fetch.slot), fetch.columns.len());
        let valid = self.read(slot, Field::SlotValid, 0);
        let enough = comparison(Comparison::Ge, Type::I16);
        self.compute_words(
            enough,
            &[valid, Word::Constant(count as i64)],
            Some(true),
            Some(filled),
        );

        self.out.load_all(&[slot, self.word(fetch.ops)]);
        self.out.emit_branch(
            Stencil::OpenSlot(fetch.kind),
            &[count, fetch.restart_limit()],
            Some(unusual),
        );
        let mut walk = self.start(&fetch.columns, unusual);
        for (register, field) in [(2, Field::SlotValues), (3, Field::SlotNulls)] {
            let array = self.read(slot, field, 0);
            self.out.load(register, array);
        }
        self.out.load(VALID, valid);
        for (index, &column) in fetch.columns.iter().enumerate() {
            self.column(&mut walk, index, column, true);
            self.out.emit(Stencil::Fill { not_null: column.not_null }, &[index]);
        }
        self.out.load(0, slot);
        self.out.emit(Stencil::CloseSlot(fetch.kind), &[count]);
        if failed.is_some() {
            let register = self.out.load_anywhere(valid);
            self.out.emit_branch(Stencil::Test { register, on: true }, &[], Some(filled));
        }
        self.out.jump(done);

        self.out.place(unusual);
        self.out.load_all(&[slot, Word::Constant(count as i64)]);
        self.out.emit(Stencil::Helper(Helper::Deform), &[]);
        self.out.place(filled);
        if failed.is_some() {
            let nulls = self.read(slot, Field::SlotNulls, 0);
            for &index in &fetch.trusted {
                self.member(Stencil::Load, nulls, Field::Flag, index);
                self.out.emit_branch(Stencil::Test { register: 0, on: true }, &[], failed);
            }
        }
        self.out.place(done);
    }

    fn read(&mut self, base: Word, field: Field, index: usize) -> Word {
        self.member(Stencil::Load, base, field, index);
        self.out.result(0)
    }

    /// Follows the stencil that has opened a tuple.
    fn start(&mut self, columns: &[Column], unusual: Label) -> Walk {
        let bitmap = self.out.result(BITMAP);
        for (byte, mask) in Column::required_bits(columns) {
            self.out.emit_branch(Stencil::Require, &[byte, mask], Some(unusual));
        }
        Walk { bitmap, alignment: Column::FIRST_ALIGNMENT }
    }

    fn column(&mut self, walk: &mut Walk, index: usize, stored: Column, is_read: bool) {
        let storage =
            if let Storage::Fixed(_) = stored.storage { Storage::Fixed(0) } else { stored.storage };
        let align = if walk.alignment >= stored.align.into() { 1 } else { stored.align };
        walk.alignment = stored.alignment_after(walk.alignment);
        if !stored.not_null {
            self.out.load(BITMAP, walk.bitmap);
        }
        let numbers = [index / 8, 1 << (index % 8), stored.size().unwrap_or(0)];
        self.out.emit(
            Stencil::Column { column: Column { storage, align, ..stored }, is_read },
            &numbers,
        );
    }
}
