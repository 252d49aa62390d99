//! The sink that advances the states of the Agg node above.
//!
//! A row is returned if it ends a sorted group, or if its hashed group starts a spill. Below a
//! Sort, one that cannot be aggregated yet goes into that.

use jit_program::{
    Address, Builder, Comparison, Field, Helper, Nullable, Path, Place, Storage, Value,
};

use super::{Purpose, RowLoop, SetState, SinkState, Tally};
use crate::decode::rows::RowId;
use crate::plan::aggregate::{Aggregate, GroupingSet, Key};

impl<'a> RowLoop<'a> {
    pub(super) fn aggregate(&mut self, row: RowId, aggregate: &'a Aggregate, state: &SinkState) {
        let Aggregate { node, transitions, sorted_keys, sets, sort, distinct, .. } = aggregate;
        let (mut returned, unprepared) = (Vec::new(), self.decoder.rows.clone());
        if sorted_keys.is_some() || sets.len() > 1 {
            returned.extend(self.unless_open(state.own));
        }
        if sort.is_some() {
            self.decoder.state_context = Some(state.sets[0].context);
            // A row that might raise an error is sorted, and raises it when its turn has come.
            if !transitions.is_harmless() {
                self.enter(node.row_context(), true);
                returned.extend(self.evaluate(row, None, transitions, Purpose::Guess).given_up);
            }
        }
        returned.extend(self.other_group(
            row,
            sorted_keys.as_deref().unwrap_or_default(),
            node.first_row(),
        ));

        // The transitions find the states of a sorted group in the node.
        let mut states = vec![None; if sort.is_some() { 0 } else { node.sorted_sets() }];
        for (set, state) in sets.iter().zip(&state.sets) {
            let (group, homeless) = self.find_group(row, set, state);
            states.push(Some(group));
            returned.extend(self.spill(homeless, row, aggregate, state));
        }
        if let [Some(group)] = states[..] {
            returned.extend(self.new_values(row, distinct, group, state.sets[0].context));
        }
        // These paths have left before the columns of the later ones were prepared.
        let rows = std::mem::replace(&mut self.decoder.rows, unprepared);
        let returned = self.decoder.b.gather(returned, |_| {});
        match sort {
            Some(sort) => self.sort_row_on(returned, row, *sort, state.own),
            None => self.return_row_on(returned, row),
        }
        self.decoder.rows = rows;

        self.decoder.group_states = states;
        if let (Some(_), [Some(states)]) = (sort, &self.decoder.group_states[..]) {
            let b = &mut self.decoder.b;
            b.increment(Place { base: *states, field: Field::Word, index: Value::word(-1) });
        }
        self.enter(node.row_context(), transitions.uses_context());
        self.evaluate(row, None, transitions, Purpose::Effect);
        self.finished.extend(self.decoder.b.suspend());
    }

    /// The path on which a flag says that the node has to be given the row.
    pub(super) fn unless_open(&mut self, flag: Address) -> Option<Path> {
        let b = &mut self.decoder.b;
        let flag = b.bind(flag);
        let is_open = b.load(Place::of(flag, Field::Flag));
        let is_closed = b.not(is_open);
        b.split(is_closed)
    }

    /// Spills the row on another path, where that can be done. Gives the paths on which it cannot.
    fn spill(
        &mut self,
        path: Option<Path>,
        row: RowId,
        aggregate: &'a Aggregate,
        state: &SetState,
    ) -> Vec<Path> {
        let (Some(columns), true) = (&aggregate.spilled, path.is_some()) else {
            return Vec::from_iter(path);
        };
        let (rest, rows) = (self.decoder.b.suspend(), self.decoder.rows.clone());
        self.decoder.b.meet(path);
        let mut left = Vec::new();
        if !aggregate.transitions.is_harmless() {
            self.enter(aggregate.node.row_context(), true);
            left = self.evaluate(row, None, &aggregate.transitions, Purpose::Guess).given_up;
        }
        self.decoder.store_in_place(row, columns, state.spilled_row);
        let b = &mut self.decoder.b;
        let grouper = b.bind(state.grouper);
        let outcome = b.helper(Helper::SpillRow, &[grouper]);
        left.extend(b.split_uncovered(outcome));
        let spilled = Vec::from_iter(b.suspend());
        self.drop_rows(spilled, aggregate.node.node(), Tally::Spilled);
        self.decoder.rows = rows;
        self.decoder.b.meet(rest);
        left
    }

    /// The paths on which a key has other bits than in the group's first row. It may still be equal,
    /// which the node decides.
    pub(super) fn other_group(
        &mut self,
        row: RowId,
        keys: &[Key],
        first_row: Address,
    ) -> Vec<Path> {
        self.decoder.prepare(row, &Vec::from_iter(keys.iter().map(|&(index, _)| index)));
        let slot = self.decoder.b.bind(first_row);
        let (values, nulls) = self.decoder.arrays(slot);
        let mut paths = Vec::new();
        for &(index, storage) in keys {
            let column = self.decoder.column(row, index);
            let first = self
                .decoder
                .load(Place::at(values, Field::Word, index), Place::at(nulls, Field::Flag, index));
            let b = &mut self.decoder.b;
            let either = b.any_null(&[column, first]);
            let both = |b: &mut Builder| Nullable::some(b.and(column.null, first.null));
            let is_same = b.choose(either, both, |b| {
                Nullable::some(same_bits(b, column.value, first.value, storage))
            });
            let differs = b.not(is_same.value);
            paths.extend(b.split(differs));
        }
        paths
    }

    /// The path on which the group has not had the row's value in one of these columns.
    fn new_values(
        &mut self,
        row: RowId,
        columns: &[Key],
        group: Value,
        context: Address,
    ) -> Option<Path> {
        self.decoder.prepare(row, &Vec::from_iter(columns.iter().map(|&(index, _)| index)));
        let all_repeat = columns.iter().fold(Value::TRUE, |all, &(index, storage)| {
            let value = self.decoder.column(row, index);
            let is_repeated = self.decoder.is_repeated(group, value, storage, context);
            self.decoder.b.and(all, is_repeated)
        });
        let has_new = self.decoder.b.not(all_repeat);
        self.decoder.b.split(has_new)
    }

    /// The states of the row's group. Also gives the path on which it has none.
    fn find_group(
        &mut self,
        row: RowId,
        set: &GroupingSet,
        state: &SetState,
    ) -> (Value, Option<Path>) {
        let cache = self.decoder.b.bind(state.cache);
        self.decoder.prepare(row, &Vec::from_iter(set.keys.iter().map(|&(index, _)| index)));
        let cached = set.key_words().and_then(|_| self.find_in_cache(row, &set.keys, cache));

        self.decoder.on_side_path(|decoder| decoder.store_columns(row, &set.columns, state.row));
        let b = &mut self.decoder.b;
        let states = b.helper(Helper::LookUpGroup, &[cache]);
        let homeless = b.split_uncovered(states);
        let paths = cached.into_iter().chain(b.suspend().map(|path| (path, states)));
        let paths = paths.map(|(path, states)| (path, vec![Nullable::some(states)]));
        (b.join(paths.collect())[0].value, homeless)
    }
}

fn same_bits(b: &mut Builder, value: Value, other: Value, storage: Storage) -> Value {
    let size = match storage {
        Storage::ByValue(_) => {
            let value = b.datum(value);
            return b.compare(Comparison::Eq, value, other);
        }
        Storage::Fixed(size) => size.into(),
        Storage::Varlena => -1,
        Storage::CString => -2,
    };
    let is_same = b.helper(Helper::SameBytes, &[value, other, Value::word(size)]);
    b.compare_zero(Comparison::Ne, is_same)
}
