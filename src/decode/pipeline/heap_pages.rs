//! The source that reads tuples where they lie on a heap page.

use jit_program::{Address, Field, Op, Operator, Outcome, Place, Tuple, Type, Value};

use super::RowLoop;
use crate::decode::rows::{PageRow, Row, RowId};
use crate::pg::embedded::ABI;
use crate::pg::node::heap_scan::HeapScan;
use crate::pg::tupdesc::Layout;

/// The bits of a line pointer that give its tuple's place: `lp_off`.
const ITEM_OFFSET_MASK: i64 = 0x7fff;
const CACHE_LINE: usize = 64;

impl<'a> RowLoop<'a> {
    /// The current row of the page, of which the first `width` columns will be read.
    pub(super) fn row_of_page(
        &mut self,
        heap: HeapScan,
        layout: &'a Layout,
        width: usize,
    ) -> RowId {
        let b = &mut self.decoder.b;
        let [page, offsets] =
            [Field::FramePage, Field::FrameOffsets].map(|it| b.load(Place::of(self.frame, it)));
        let number =
            b.load(Place { base: offsets, field: Field::VisibleOffset, index: self.index });
        let index = b.binary(Operator::Subtract, number, Value::word(1));
        let item = b.load(Place { base: page, field: Field::PageItem, index });
        let offset = b.binary(Operator::And, item, Value::word(ITEM_OFFSET_MASK));
        let header = b.binary(Operator::Add, page, offset);

        // A table that was read in order lies in consecutive buffers, and its pages are alike.
        let lines = if heap.is_bitmap() { 0 } else { (width * 8).div_ceil(CACHE_LINE).min(3) + 1 };
        for line in 0..lines {
            b.perform(Op::Prefetch(header, ABI.page_size + line * CACHE_LINE));
        }

        let room = b.compute(Type::Word, Op::Address(Place::of(self.frame, Field::FrameBitmap)));
        let (tuple, unexpected_null) = Tuple::open(b, header, room, &layout.columns[..width]);
        let slot = b.bind(Address::from(heap.scan().slot()));
        self.leave_before_row(unexpected_null, Outcome::Declined);
        let filling = [self.decoder.keep(heap), self.index];
        self.decoder.add_row(Row::OnPage(PageRow { tuple, layout, slot, filling }))
    }
}
