//! The candidates of a hash join: the rows in one bucket of PostgreSQL's table.

use jit_program::{Address, Column, Comparison, Field, Helper, Op, Place, Tuple, Type, Value};

use super::RowLoop;
use super::join::Round;
use crate::decode::rows::{Row, RowId, StoredRow};
use crate::pg::node::hash_join::Side;
use crate::pg::tupdesc::Layout;
use crate::plan::join::Probe;

impl<'a> RowLoop<'a> {
    /// The first row of the outer row's bucket, and its hash. `None` if no path gets that far.
    pub(super) fn find_bucket(
        &mut self,
        outer: RowId,
        probe: &'a Probe,
        hash: Option<Value>,
    ) -> Option<(Value, Value)> {
        let node = probe.node.join().node();
        let hash = hash.unwrap_or_else(|| {
            let (hash, dropped) = self.hash(outer, &probe.hashing, node);
            self.finished.extend(dropped);
            hash
        });
        let b = &mut self.decoder.b;
        if !b.is_reachable() {
            return None;
        }
        let join = b.bind(node.address());
        if probe.table.is_shared {
            return Some((b.helper(Helper::FirstInSharedBucket, &[join, hash]), hash));
        }
        // A rescan looks at this to decide whether it builds the table before it asks for a row.
        b.store(Place::of(join, Field::JoinHasOuterRows), Value::TRUE);
        if !probe.table.has_batches {
            return Some((b.helper(Helper::FirstInBucket, &[join, hash]), hash));
        }
        let first = b.helper(Helper::FirstInBatch, &[join, hash]);
        let now = b.split_covered(first);
        let slot = self.decoder.put_in_slot(outer);
        let b = &mut self.decoder.b;
        let former = b.bind(probe.node.input(Side::Outer).new_former());
        b.helper(Helper::SaveOuterRow, &[join, former, slot, hash]);
        self.finished.extend(b.suspend());
        b.meet(now);
        Some((first, hash))
    }

    pub(super) fn next_in_bucket(&mut self, probe: &Probe, candidate: Value, hash: Value) -> Round {
        let b = &mut self.decoder.b;
        let is_exhausted = b.compare_zero(Comparison::Eq, candidate);
        let exhausted = b.split(is_exhausted);
        let next = if probe.table.is_shared {
            let join = b.bind(probe.node.join().node().address());
            b.helper(Helper::NextInSharedBucket, &[join, candidate])
        } else {
            b.load(Place::of(candidate, Field::JoinRowNext))
        };
        let stored_hash = b.load(Place::of(candidate, Field::JoinRowHash));
        let differs = b.compare(Comparison::Ne, stored_hash, hash);
        Round { candidate, next, exhausted, other_hash: b.split(differs) }
    }

    pub(super) fn inner_row_of_table(
        &mut self,
        row: Value,
        probe: &'a Probe,
        width: usize,
    ) -> RowId {
        self.stored_join_row(row, &probe.inner, width, probe.node.slot(Side::Inner))
    }

    /// The row in a `HashJoinTuple`, which goes into `slot` only if something needs it there.
    pub(super) fn stored_join_row(
        &mut self,
        row: Value,
        layout: &'a Layout,
        width: usize,
        slot: Address,
    ) -> RowId {
        let room = self.decoder.keep([0u8; Column::BITMAP_BYTES]);
        let b = &mut self.decoder.b;
        let header = b.compute(Type::Word, Op::Address(Place::of(row, Field::JoinRowHeader)));
        let (tuple, None) = Tuple::open(b, header, room, &layout.columns[..width]) else {
            unreachable!("a node's result has no NOT NULL columns");
        };
        let slot = b.bind(slot);
        self.decoder.add_row(Row::Stored(StoredRow {
            tuple,
            layout,
            slot,
            filling: (Helper::StoreJoinRow, [slot, row]),
        }))
    }
}
