//! Uses a hash table before a row has reached it: to prefetch what it will need, or to drop the row.

use jit_program::{Address, Builder, Comparison, Field, Helper, Path, Place, Value};

use super::{Fused, Purpose, RowLoop, SinkState};
use crate::decode::rows::{Row, RowId};
use crate::pg::embedded::ABI;
use crate::pg::node::heap_scan::HeapScan;
use crate::plan::ahead::{EarlyGroups, EarlyProbe};

/// A row takes more of a page than this: a line pointer and a header.
const LEAST_ROW_BYTES: usize = 24;

impl<'a> RowLoop<'a> {
    /// A loop of its own over a page, if that is new and `is_wanted`. `guess` is given each row that
    /// may pass the scan's qual with the count of those before, and gives the paths that skip it.
    fn for_page(
        &mut self,
        heap: HeapScan,
        [first, end]: [Value; 2],
        is_wanted: Value,
        guess: impl FnOnce(&mut Self, RowId, Value) -> Vec<Path>,
        finish: impl FnOnce(&mut Builder, Value),
    ) {
        let b = &mut self.decoder.b;
        let is_new = b.load(Place::of(self.frame, Field::FrameIsNewPage));
        let is_due = b.and(is_new, is_wanted);
        let is_not = b.not(is_due);
        let passed_over = b.split(is_not);
        let (head, [index, count]) = b.begin_loop([first, Value::ZERO]);
        let is_over = b.compare(Comparison::Ge, index, end);
        let over = b.split(is_over);
        let next = b.offset(index, 1);

        let (row, unexpected_null) = self.open_row_of_page(heap, index);
        let mut skipped = Vec::from_iter(unexpected_null);
        if let Some(qual) = self.pipeline.guessed_qual() {
            skipped.extend(self.evaluate(row, None, qual, Purpose::Guess).failed);
        }
        if self.decoder.b.is_reachable() {
            skipped.extend(guess(self, row, count));
        }
        let b = &mut self.decoder.b;
        if b.is_reachable() {
            let counted = b.offset(count, 1);
            b.repeat(head, &[next, counted]);
        }
        if let Some(path) = b.gather(skipped, |_| {}) {
            b.repeat_from(path, head, &[next, count]);
        }
        b.meet(over);
        finish(b, count);
        b.meet(passed_over);
    }

    /// Leaves the addresses of the rows' buckets in an array for each probe, from which their chains
    /// are then fetched.
    pub(super) fn prefetch_for_probes(&mut self, heap: HeapScan, rows: [Value; 2]) {
        let probes = self.pipeline.prefetched_probes();
        if probes.is_empty() {
            return;
        }
        let targets = Vec::from_iter(probes.iter().map(|early| {
            let mut array = vec![0usize; ABI.page_size / LEAST_ROW_BYTES];
            let addresses = [early.probe.node.join().node().address(), array.as_mut_ptr().into()];
            self.decoder.keep(array);
            addresses.map(|address| self.decoder.b.bind(address))
        }));
        let guess = |each: &mut Self, row, count| {
            let mut skipped = Vec::new();
            for (early, &[join, array]) in probes.iter().zip(&targets) {
                let hash = each.hash_source_row(row, early, &mut skipped);
                let bucket = each.decoder.b.helper(Helper::PrefetchBucket, &[join, hash]);
                each.decoder
                    .b
                    .store(Place { base: array, field: Field::Word, index: count }, bucket);
            }
            skipped
        };
        self.for_page(heap, rows, Value::TRUE, guess, |b, count| {
            for &[join, array] in &targets {
                b.helper(Helper::PrefetchChains, &[join, array, count]);
            }
        });
    }

    pub(super) fn prefetch_for_groups(
        &mut self,
        heap: HeapScan,
        rows: [Value; 2],
        sink: &SinkState,
    ) {
        let (Some(EarlyGroups { columns, projection }), [state]) =
            (self.pipeline.prefetched_groups(), &sink.sets[..])
        else {
            return;
        };
        let [cache, grouper] =
            [state.cache, state.grouper].map(|address| self.decoder.b.bind(address));
        let is_large = match state.cache {
            Address::NULL => Value::TRUE,
            _ => self.decoder.b.load(Place::of(cache, Field::GroupIsLarge)),
        };
        let guess = |each: &mut Self, mut row, _| {
            let mut skipped = Vec::new();
            if let Some((body, projection)) = projection {
                let Fused { outputs, failed, .. } = each.evaluate(row, None, body, Purpose::Guess);
                (row, skipped) =
                    (each.decoder.add_row(Row::Projected { outputs, projection }), failed);
            }
            each.decoder.store_columns(row, &columns, state.row);
            each.decoder.b.helper(Helper::PrefetchGroup, &[grouper]);
            skipped
        };
        self.for_page(heap, rows, is_large, guess, |b, _| {
            _ = b.helper(Helper::PrefetchStates, &[grouper])
        });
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
