//! Deforming, into a slot or into values: one stencil per column.

use jit_program::stencil::{BITMAP, POSITION, Stencil, VALID};
use jit_program::{
    Attribute, Column, Comparison, Fetch, Field, Helper, Op, Open, Program, Storage, Type, Value,
};

use super::Selector;
use super::operation::comparison;
use crate::sequence::{Label, Word};

/// For each register, whether it is an attribute of which more than the end is used.
pub(super) fn read_attributes(program: &Program) -> Vec<bool> {
    let mut is_read = vec![false; program.registers as usize];
    for op in program.ops() {
        if let Op::Part(Value::Register(whole), 0 | 1) = op {
            is_read[whole.id as usize] = true;
        }
    }
    is_read
}

impl Selector<'_> {
    pub(super) fn open(&mut self, open: &Open, failed: Option<Label>) -> [Word; 3] {
        self.out.load_all(&self.words([open.header, open.room]));
        self.out.emit(Stencil::OpenTuple, &[open.columns]);
        let opened = [0, BITMAP, POSITION].map(|register| self.out.result(register));
        for &(byte, mask) in &open.required {
            self.out.emit_branch(Stencil::Require, &[byte, mask], failed);
        }
        opened
    }

    pub(super) fn attribute(&mut self, attribute: &Attribute, is_read: bool) -> [Word; 3] {
        self.out.load(POSITION, self.word(attribute.position));
        if !attribute.column.not_null {
            self.out.load(BITMAP, self.word(attribute.bitmap));
        }
        self.column(attribute.index, attribute.column, is_read);
        let [datum, null] =
            [(0, is_read), (1, is_read && !attribute.column.not_null)].map(|(register, is_set)| {
                if is_set { self.out.result(register) } else { Word::Constant(0) }
            });
        [datum, null, self.out.result(POSITION)]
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
        for (byte, mask) in Column::required_bits(&fetch.columns) {
            self.out.emit_branch(Stencil::Require, &[byte, mask], Some(unusual));
        }
        for (register, field) in [(2, Field::SlotValues), (3, Field::SlotNulls)] {
            let array = self.read(slot, field, 0);
            self.out.load(register, array);
        }
        self.out.load(VALID, valid);
        let mut alignment = Column::FIRST_ALIGNMENT;
        for (index, &column) in fetch.columns.iter().enumerate() {
            self.column(index, column.at_multiple_of(alignment), true);
            alignment = column.alignment_after(alignment);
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

    fn column(&mut self, index: usize, column: Column, is_read: bool) {
        let numbers = [index / 8, 1 << (index % 8), column.size().unwrap_or(0)];
        // One stencil serves every fixed size.
        let storage =
            if let Storage::Fixed(_) = column.storage { Storage::Fixed(0) } else { column.storage };
        self.out.emit(Stencil::Column { column: Column { storage, ..column }, is_read }, &numbers);
    }
}
