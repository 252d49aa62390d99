//! The stage that goes on once for each partner of a row. Its loop stays open while the later stages
//! and the sink are decoded.
//!
//! ```text
//! for each candidate:
//!     if the keys are equal and the join's qual holds:  go on with both rows
//! if there was none and the join fills its outer rows:  go on with a row of NULLs
//! ```

use jit_program::{Comparison, Helper, Loop, Nullable, Path, Value};

use super::{RowLoop, Tally};
use crate::decode::rows::RowId;
use crate::pg::node::hash_join::HashJoin;
use crate::plan::join::{Join, Method};

/// A join in whose loop the current path is.
pub(super) struct OpenJoin<'a> {
    join: &'a Join,
    outer: RowId,
    /// The context that lasts as long as that row. The join's own is reset for each candidate.
    outer_memory: Value,
    head: Loop,
    /// A `HashJoinTuple` or a slot, and what stands in its place for a row of NULLs.
    partner: Value,
    null_partner: Option<Value>,
    /// The next candidate in a bucket.
    next: Value,
    /// The paths that are done with the outer row.
    finished: Vec<Path>,
}

/// One round of a join's loop, as far as the method decides it.
pub(super) struct Round {
    pub candidate: Value,
    pub next: Value,
    /// The path on which there are no more candidates.
    pub exhausted: Option<Path>,
    /// The path on which this one has another hash.
    pub other_hash: Option<Path>,
}

impl<'a> RowLoop<'a> {
    /// Gives the inner row. `hash` is the outer row's, if that is known already.
    pub(super) fn join(
        &mut self,
        outer: RowId,
        join: &'a Join,
        hash: Option<Value>,
    ) -> Option<RowId> {
        let (first, hash) = match &join.method {
            Method::Probe(probe) => self.find_bucket(outer, probe, hash)?,
            Method::NestedLoop(parameters) => {
                (self.restart_inner(outer, join, parameters), Value::ZERO)
            }
            Method::Merge(keys) => (self.load_outer_keys(outer, keys), Value::ZERO),
        };
        let current_memory = self.current_memory();
        let outer_memory = self.decoder.b.load(current_memory);
        let (head, [cursor, has_partner]) = self.decoder.b.begin_loop([first, Value::FALSE]);
        let rows_before = self.decoder.rows.clone();
        let Round { candidate, next, exhausted, other_hash } = match &join.method {
            Method::Probe(probe) => self.next_in_bucket(probe, cursor, hash),
            Method::NestedLoop(_) => self.next_of_inner(join),
            Method::Merge(keys) => self.next_of_merge(join, keys, cursor),
        };
        self.repeat_on(Vec::from_iter(other_hash), head, [next, has_partner]);
        let (mut inner, rejected) = self.test_candidate(outer, candidate, join);
        self.repeat_after_check(rejected, head, [next, has_partner]);

        let b = &mut self.decoder.b;
        if join.rules.marks_inner && b.is_reachable() {
            b.helper(Helper::MarkMatched, &[candidate]);
        }
        let finished = std::mem::take(&mut self.finished);
        let mut open = OpenJoin {
            join,
            outer,
            outer_memory,
            head,
            partner: candidate,
            null_partner: None,
            next,
            finished,
        };
        if !join.rules.returns_pairs {
            let paired = Vec::from_iter(b.suspend());
            match join.rules.is_single {
                true => open.finished.extend(paired),
                false => self.repeat_after_check(paired, head, [next, Value::TRUE]),
            }
        }
        if join.rules.fills_outer {
            self.add_null_partner(&mut open, exhausted, has_partner);
            self.decoder.rows = rows_before;
            inner = self.inner_row(open.partner, join);
        } else {
            open.finished.extend(exhausted);
        }
        self.open_joins.push(open);
        self.decoder.b.is_reachable().then_some(inner)
    }

    /// Goes on where the candidate is a partner. Gives its row, and the paths on which it is none.
    fn test_candidate(
        &mut self,
        outer: RowId,
        candidate: Value,
        join: &'a Join,
    ) -> (RowId, Vec<Path>) {
        let node = join.node.node();
        // One outer row may have a million candidates. The outer row itself is in other memory.
        if !join.rules.is_single || !join.conditions().all(|body| body.is_plain()) {
            let memory = self.decoder.b.bind(jit_program::Address::from(node.row_memory()));
            self.use_memory(memory);
        }
        self.enter(node.context(), join.conditions().any(|body| body.uses_context()));
        let inner = self.inner_row(candidate, join);
        let mut rejected = Vec::new();
        if let Some(probe) = join.probe() {
            rejected = self.test(outer, Some(inner), &probe.clauses);
        }
        let b = &mut self.decoder.b;
        if join.rules.skips_marked && b.is_reachable() {
            let is_marked = b.helper(Helper::IsMatched, &[candidate]);
            let is_marked = b.compare_zero(Comparison::Ne, is_marked);
            rejected.extend(b.split(is_marked));
        }
        if let Some(qual) = join.qual.as_ref().filter(|_| b.is_reachable()) {
            let failed = self.test(outer, Some(inner), qual);
            rejected.extend(self.count_on(failed, node, Tally::FirstFilter));
        }
        (inner, rejected)
    }

    fn inner_row(&mut self, candidate: Value, join: &'a Join) -> RowId {
        let width = self.pipeline.inner_width(join.node.node());
        match &join.method {
            Method::Probe(probe) => self.inner_row_of_table(candidate, probe, width),
            Method::NestedLoop(_) | Method::Merge(_) => {
                self.inner_row_of_slot(candidate, join, width)
            }
        }
    }

    /// Lets an outer row without a partner join the current path. A copy of the later stages for
    /// it would double the code with each outer join.
    fn add_null_partner(
        &mut self,
        open: &mut OpenJoin<'a>,
        exhausted: Option<Path>,
        has_partner: Value,
    ) {
        let b = &mut self.decoder.b;
        let null_partner = b.bind(match open.join.method {
            Method::Probe(_) => HashJoin::null_inner_row(),
            Method::NestedLoop(_) | Method::Merge(_) => open.join.node.null_inner_slot(),
        });
        let paired = b.suspend().map(|path| (path, [open.partner, open.next]));
        b.meet(exhausted);
        if !open.join.rules.is_single {
            open.finished.extend(b.split(has_partner));
        }
        let unpaired = b.suspend().map(|path| (path, [null_partner, Value::ZERO]));
        let paths = paired
            .into_iter()
            .chain(unpaired)
            .map(|(path, values)| (path, values.map(Nullable::some).into()));
        let merged = b.join(paths.collect());
        (open.partner, open.next, open.null_partner) =
            (merged[0].value, merged[1].value, Some(null_partner));
    }

    /// Leads the paths that are done with the innermost join's pair on to its next candidate.
    pub(super) fn close_join(&mut self, open: OpenJoin<'a>) {
        let mut done = std::mem::replace(&mut self.finished, open.finished);
        if open.join.rules.is_single {
            return self.finished.append(&mut done);
        }
        let b = &mut self.decoder.b;
        b.meet(done);
        if let Some(null_partner) = open.null_partner.filter(|_| b.is_reachable()) {
            let was_last = b.compare(Comparison::Eq, open.partner, null_partner);
            self.finished.extend(b.split(was_last));
        }
        let rest = Vec::from_iter(b.suspend());
        self.repeat_after_check(rest, open.head, [open.next, Value::TRUE]);
    }

    /// Before a row is returned: has each join that may have more partners for its outer row go on
    /// from here in its own function.
    pub(super) fn suspend_joins(&mut self) {
        for position in 0..self.open_joins.len() {
            let OpenJoin { join, outer, outer_memory, partner, null_partner, .. } =
                self.open_joins[position];
            if join.rules.is_single {
                continue;
            }
            let b = &mut self.decoder.b;
            let was_last =
                null_partner.map_or(Value::FALSE, |null| b.compare(Comparison::Eq, partner, null));
            let last = b.split(was_last);
            // A decimal that has been computed is allocated only now.
            let current_memory = self.current_memory();
            self.decoder.b.store(current_memory, outer_memory);
            let slot = self.decoder.put_in_slot(outer);
            let b = &mut self.decoder.b;
            let node = b.bind(join.node.node().address());
            match join.method {
                Method::Probe(_) => b.helper(Helper::SuspendProbe, &[node, partner, slot]),
                Method::NestedLoop(_) => b.helper(Helper::SuspendLoop, &[node, slot]),
                Method::Merge(_) => b.helper(Helper::SuspendMerge, &[node, slot]),
            };
            b.meet(last);
        }
    }

    /// Ends other paths by going round a loop.
    fn repeat_on(&mut self, paths: Vec<Path>, head: Loop, next: [Value; 2]) {
        if let Some(path) = self.decoder.b.gather(paths, |_| {}) {
            self.decoder.b.repeat_from(path, head, &next);
        }
    }

    fn repeat_after_check(&mut self, paths: Vec<Path>, head: Loop, next: [Value; 2]) {
        let checked = self.decoder.b.gather(paths, |b| _ = b.helper(Helper::CheckInterrupts, &[]));
        self.repeat_on(Vec::from_iter(checked), head, next);
    }
}
