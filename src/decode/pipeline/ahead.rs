//! Uses a hash table before a row has reached it: to prefetch what it will need, or to drop the row.

use jit_program::{Address, Builder, Comparison, Field, Helper, Path, Place, Value};

use super::{Fused, Purpose, RowLoop, SinkState};
use crate::decode::rows::{Row, RowId};
use crate::pg::embedded::ABI;
use crate::pg::node::heap_scan::HeapScan;
use crate::plan::ahead::{EarlyGroups, EarlyProbe};

/// A row takes more of a page than this: a line pointer and a header.
const LEAST_ROW_BYTES: usize = 24;

/// Which of the page's rows a look ahead has seen to fail the scan's qual.
#[derive(Clone, Copy)]
pub(super) struct Verdicts {
    /// An array, which is of this page only if `is_fresh`.
    rejected: Value,
    is_fresh: Value,
}

impl Verdicts {
    /// Gives the path on which a row is known to fail.
    pub(super) fn split(self, b: &mut Builder, index: Value) -> Option<Path> {
        let rejected = b.load(Place { base: self.rejected, field: Field::Word, index });
        let is_rejected = b.compare_zero(Comparison::Ne, rejected);
        let is_known = b.and(self.is_fresh, is_rejected);
        b.split(is_known)
    }
}

impl<'a> RowLoop<'a> {
    /// The address of a word for each row of a page.
    fn new_page_array(&mut self) -> Value {
        let mut array = vec![0usize; ABI.page_size / LEAST_ROW_BYTES];
        let address = Address::from(array.as_mut_ptr());
        self.decoder.keep(array);
        self.decoder.b.bind(address)
    }

    /// Opens a row ahead of its turn, and gives the paths on which it is unlikely to pass the qual.
    fn guess_qual(
        &mut self,
        heap: HeapScan,
        index: Value,
        noted: Option<Verdicts>,
    ) -> (RowId, Vec<Path>) {
        let verdict = noted.map(|it| Place { base: it.rejected, field: Field::Word, index });
        verdict.inspect(|&place| self.decoder.b.store(place, Value::ZERO));
        let rejected = self.verdicts.and_then(|known| known.split(&mut self.decoder.b, index));
        let (row, unexpected_null) = self.open_row_of_page(heap, index);
        let mut skipped = Vec::from_iter(rejected.into_iter().chain(unexpected_null));
        if let (Some(qual), None) = (self.pipeline.guessed_qual(), self.verdicts) {
            let Fused { failed, given_up, .. } = self.evaluate(row, None, qual, Purpose::Guess);
            let note = |b: &mut Builder| _ = verdict.map(|place| b.store(place, Value::word(1)));
            skipped.extend(self.decoder.b.gather(failed, note).into_iter().chain(given_up));
        }
        (row, skipped)
    }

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
        let is_first = self.verdicts.is_none() && self.pipeline.keeps_verdicts();
        let rejected = is_first.then(|| self.new_page_array());
        let b = &mut self.decoder.b;
        let is_new = b.load(Place::of(self.frame, Field::FrameIsNewPage));
        let is_due = b.and(is_new, is_wanted);
        let noted = rejected.map(|rejected| Verdicts { rejected, is_fresh: is_due });
        let is_not = b.not(is_due);
        let passed_over = b.split(is_not);
        let (head, [index, count]) = b.begin_loop([first, Value::ZERO]);
        let is_over = b.compare(Comparison::Ge, index, end);
        let over = b.split(is_over);
        let next = b.offset(index, 1);

        let (row, mut skipped) = self.guess_qual(heap, index, noted);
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
        self.verdicts = self.verdicts.or(noted);
    }

    /// Leaves the addresses of the rows' buckets in an array for each probe, from which their chains
    /// are then fetched.
    pub(super) fn prefetch_for_probes(&mut self, heap: HeapScan, rows: [Value; 2]) {
        let probes = self.pipeline.prefetched_probes();
        if probes.is_empty() {
            return;
        }
        let targets = Vec::from_iter(probes.iter().map(|early| {
            [self.decoder.b.bind(early.probe.node.join().node().address()), self.new_page_array()]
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
            for (early, &[join, array]) in probes.iter().zip(&targets) {
                b.helper(
                    Helper::PrefetchChains,
                    &[join, array, count, Value::word(early.chain_rows)],
                );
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
                let Fused { outputs, given_up, .. } =
                    each.evaluate(row, None, body, Purpose::Guess);
                (row, skipped) =
                    (each.decoder.add_row(Row::Projected { outputs, projection }), given_up);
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
