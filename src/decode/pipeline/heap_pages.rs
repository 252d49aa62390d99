//! The source that reads tuples where they lie on a heap page.

use jit_program::{
    Address, Column, Field, Helper, Op, Operator, Outcome, Path, Place, Storage, Tuple, Type, Value,
};

use super::RowLoop;
use crate::decode::rows::{Row, RowId, StoredRow};
use crate::pg::embedded::ABI;
use crate::pg::node::heap_scan::HeapScan;

/// The bits of a line pointer that give its tuple's place: `lp_off`.
const ITEM_OFFSET_MASK: i64 = 0x7fff;
const CACHE_LINE: usize = 64;

/// The cache lines that reading these columns of a tuple may touch.
fn likely_lines(columns: &[Column]) -> usize {
    let bytes = |column: &Column| match column.storage {
        Storage::ByValue(size) => usize::from(size),
        Storage::Fixed(size) => usize::from(size),
        Storage::Varlena | Storage::CString => 24,
    };
    // The last column is surely read, and may be a document.
    let is_open_ended = columns.last().is_some_and(|last| last.storage == Storage::Varlena);
    let total = columns.iter().map(bytes).sum::<usize>();
    (total.div_ceil(CACHE_LINE) + 1 + usize::from(is_open_ended)).min(6)
}

impl RowLoop<'_> {
    /// The current row of the page.
    pub(super) fn row_of_page(&mut self, heap: HeapScan) -> RowId {
        let (row, unexpected_null) = self.open_row_of_page(heap, self.index);
        self.leave_before_row(unexpected_null, Outcome::Declined);
        row
    }

    /// Also gives the path on which a NOT NULL column is NULL.
    pub(super) fn open_row_of_page(&mut self, heap: HeapScan, row: Value) -> (RowId, Option<Path>) {
        let (layout, width) =
            (self.pipeline.layout.as_ref().expect("a table has one"), self.pipeline.source_width());
        let b = &mut self.decoder.b;
        let [page, offsets] =
            [Field::FramePage, Field::FrameOffsets].map(|it| b.load(Place::of(self.frame, it)));
        let number = b.load(Place { base: offsets, field: Field::VisibleOffset, index: row });
        let index = b.binary(Operator::Subtract, number, Value::word(1));
        let item = b.load(Place { base: page, field: Field::PageItem, index });
        let offset = b.binary(Operator::And, item, Value::word(ITEM_OFFSET_MASK));
        let header = b.binary(Operator::Add, page, offset);

        // A table that was read in order lies in consecutive buffers, and its pages are alike.
        let lines = if heap.is_bitmap() { 0 } else { likely_lines(&layout.columns[..width]) };
        for line in 0..lines {
            b.perform(Op::Prefetch(header, ABI.page_size + line * CACHE_LINE));
        }

        let room = b.compute(Type::Word, Op::Address(Place::of(self.frame, Field::FrameBitmap)));
        let (tuple, unexpected_null) = Tuple::open(b, header, room, &layout.columns[..width]);
        let slot = b.bind(Address::from(heap.scan().slot()));
        let filling = (Helper::FillSlot, [self.decoder.keep(heap), row]);
        (
            self.decoder.add_row(Row::Stored(StoredRow { tuple, layout, slot, filling })),
            unexpected_null,
        )
    }
}
