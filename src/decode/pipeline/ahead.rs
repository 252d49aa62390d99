//! Uses a probe's table before a row has reached it: to prefetch its bucket, or to drop the row.

use jit_program::{Address, Comparison, Field, Helper, Operator, Path, Place, Value};

use super::{Purpose, RowLoop};
use crate::decode::rows::RowId;
use crate::pg::embedded::ABI;
use crate::pg::node::heap_scan::HeapScan;
use crate::plan::ahead::EarlyProbe;
use crate::plan::stage::Work;

/// A row takes more of a page than this: a line pointer and a header.
const LEAST_ROW_BYTES: usize = 24;

impl<'a> RowLoop<'a> {
    /// A loop of its own over a new page. It leaves the addresses of the rows' buckets in an array
    /// for each probe, from which their chains are then fetched.
    pub(super) fn prefetch_for_page(
        &mut self,
        heap: HeapScan,
        probes: &[EarlyProbe<'a>],
        [first, end]: [Value; 2],
    ) {
        let room = |_| vec![0usize; ABI.page_size / LEAST_ROW_BYTES];
        let arrays = Vec::from_iter(probes.iter().map(room).map(|mut array| {
            let start = Address::from(array.as_mut_ptr());
            self.decoder.keep(array);
            self.decoder.b.bind(start)
        }));
        let b = &mut self.decoder.b;
        let is_new = b.load(Place::of(self.frame, Field::FrameIsNewPage));
        let is_old = b.not(is_new);
        let old = b.split(is_old);
        let (head, [index, count]) = b.begin_loop([first, Value::ZERO]);
        let is_over = b.compare(Comparison::Ge, index, end);
        let over = b.split(is_over);

        let (row, unexpected_null) = self.open_row_of_page(heap, index);
        let mut skipped = Vec::from_iter(unexpected_null);
        skipped.extend(self.filter_early(row));
        if self.decoder.b.is_reachable() {
            for (early, &array) in probes.iter().zip(&arrays) {
                let hash = self.hash_source_row(row, early, &mut skipped);
                let b = &mut self.decoder.b;
                let join = b.bind(early.probe.node.join().node().address());
                let bucket = b.helper(Helper::PrefetchBucket, &[join, hash]);
                b.store(Place { base: array, field: Field::Word, index: count }, bucket);
            }
            let b = &mut self.decoder.b;
            let next = [b.offset(index, 1), b.offset(count, 1)];
            b.repeat(head, &next);
        }
        let b = &mut self.decoder.b;
        b.meet(skipped);
        if b.is_reachable() {
            let next = b.binary(Operator::Add, index, Value::word(1));
            b.repeat(head, &[next, count]);
        }
        b.meet(over);
        for (early, array) in probes.iter().zip(arrays) {
            let join = b.bind(early.probe.node.join().node().address());
            b.helper(Helper::PrefetchChains, &[join, array, count]);
        }
        b.meet(old);
    }

    /// The paths on which the row fails the scan's qual, if evaluating that twice does no harm.
    fn filter_early(&mut self, row: RowId) -> Vec<Path> {
        let pipeline = self.pipeline;
        let mut of_scan = pipeline.stages.iter().filter(|stage| stage.node == pipeline.nodes[0]);
        let qual = of_scan.find_map(|stage| match &stage.work {
            Work::Filter(qual) if qual.is_plain() => Some(qual),
            _ => None,
        });
        qual.map_or_else(Vec::new, |qual| self.evaluate(row, None, qual, Purpose::Effect).failed)
    }

    fn hash_source_row(
        &mut self,
        row: RowId,
        early: &EarlyProbe<'_>,
        unknown: &mut Vec<Path>,
    ) -> Value {
        self.decoder.prepare(row, &early.columns);
        self.hash_early(row, &early.probe.hashing.keys, &early.columns, unknown)
    }

    /// Drops a row of the source for which a later join's table has no row with its hash.
    pub(super) fn sieve(&mut self, row: RowId, early: &EarlyProbe<'_>) {
        let mut unknown = Vec::new();
        let hash = self.hash_source_row(row, early, &mut unknown);
        let b = &mut self.decoder.b;
        let join = b.bind(early.probe.node.join().node().address());
        let has_hash = b.helper(Helper::HasHash, &[join, hash]);
        let is_alone = b.compare_zero(Comparison::Eq, has_hash);
        let alone = b.split(is_alone);
        b.meet(unknown);
        self.drop_rows(Vec::from_iter(alone), early.probe.node.join().node(), super::Tally::Sieved);
    }
}
