//! A physical tuple as a value, whose columns are passed one after another as they are needed.

use super::{Builder, Path};
use crate::{
    Attribute, Column, Comparison, Field, Inst, Nullable, Op, Open, Operator, Place, Storage, Type,
    Value,
};

/// How far a tuple has been passed. A copy that goes on along a side path leaves this one as it is.
#[derive(Clone, Debug)]
pub struct Tuple {
    columns: Vec<Column>,
    /// How many columns it has. One that is older than some of its table's columns has fewer.
    count: Value,
    bitmap: Value,
    /// The next column starts `offset` bytes after `base`, but for padding. Columns of a fixed size
    /// that cannot be NULL only add to `offset`, and so take no code until they are read.
    base: Value,
    offset: usize,
    /// A power of two that is known to divide `base`.
    alignment: usize,
    passed: Vec<Passed>,
}

#[derive(Clone, Copy, Debug)]
enum Passed {
    /// It lies so many bytes after this address.
    At(Value, usize),
    Read(Value),
}

impl Tuple {
    /// Starts on the first `columns` of the tuple with this `HeapTupleHeader`. `room` holds
    /// [`Column::BITMAP_BYTES`]. Also gives the path on which a NOT NULL column is NULL, which an
    /// old snapshot can see.
    pub fn open(
        b: &mut Builder,
        header: Value,
        room: Value,
        columns: &[Column],
    ) -> (Self, Option<Path>) {
        let required = Column::required_bits(columns).collect();
        let open = Op::Open(Box::new(Open { header, room, columns: columns.len(), required }));
        let opened = b.register(Type::Tuple);
        let unexpected_null = b.attempt(Inst { result: Some(opened), op: open });
        let [count, bitmap, base] =
            [0, 1, 2].map(|part| b.compute(Type::Word, Op::Part(Value::Register(opened), part)));
        let (columns, alignment, passed) = (columns.into(), Column::FIRST_ALIGNMENT, Vec::new());
        (Self { columns, count, bitmap, base, offset: 0, alignment, passed }, unexpected_null)
    }

    /// Passes the first `count` columns, unless that has been done.
    pub fn pass(&mut self, b: &mut Builder, count: usize) {
        for index in self.passed.len()..count {
            let column = self.columns[index];
            let passed = match column.size().filter(|_| column.not_null) {
                Some(size) => self.skip(b, column.align.into(), size),
                None => self.read(b, column, index),
            };
            self.passed.push(passed);
        }
    }

    fn skip(&mut self, b: &mut Builder, align: usize, size: usize) -> Passed {
        if align > self.alignment {
            let beyond = b.offset(self.base, self.offset + align - 1);
            self.base = b.binary(Operator::And, beyond, Value::word(-(align as i64)));
            (self.offset, self.alignment) = (0, align);
        }
        let start = self.offset.next_multiple_of(align);
        self.offset = start + size;
        Passed::At(self.base, start)
    }

    fn read(&mut self, b: &mut Builder, column: Column, index: usize) -> Passed {
        let alignment = 1 << (self.alignment | self.offset).trailing_zeros();
        let attribute = Attribute {
            position: b.offset(self.base, self.offset),
            bitmap: self.bitmap,
            index,
            column: column.at_multiple_of(alignment),
        };
        let read = b.compute(Type::Attribute, Op::Attribute(Box::new(attribute)));
        self.base = b.compute(Type::Word, Op::Part(read, 2));
        (self.offset, self.alignment) = (0, column.alignment_after(alignment));
        Passed::Read(read)
    }

    /// A column that has been passed. One that the tuple lacks is NULL.
    pub fn column(&self, b: &mut Builder, index: usize) -> Nullable {
        let Column { storage, not_null, .. } = self.columns[index];
        match (self.passed[index], storage) {
            (Passed::At(base, offset), Storage::ByValue(size)) => {
                let size = usize::from(size);
                let field = Field::by_value(size);
                Nullable::some(match offset % size {
                    0 => b.load(Place::at(base, field, offset / size)),
                    _ => {
                        let start = b.offset(base, offset);
                        b.load(Place::of(start, field))
                    }
                })
            }
            (Passed::At(base, offset), _) => Nullable::some(b.offset(base, offset)),
            (Passed::Read(read), _) => Nullable {
                value: b.compute(Type::Word, Op::Part(read, 0)),
                null: if not_null {
                    Value::FALSE
                } else {
                    b.compute(Type::Bool, Op::Part(read, 1))
                },
            },
        }
    }

    /// Whether a column was added to the table after the tuple was written.
    pub fn lacks(&self, b: &mut Builder, index: usize) -> Value {
        b.compare(Comparison::Le, self.count, Value::word(index as i64))
    }
}
