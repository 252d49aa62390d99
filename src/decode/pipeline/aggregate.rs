//! The sink that advances the states of the Agg node above.
//!
//! A row of an unknown group is returned, so that the node itself creates or spills the group.

use jit_program::{
    Address, Builder, Comparison, Field, GroupTable, Helper, Nullable, Operator, Outcome, Path,
    Place, Storage, UNCOVERED, Value,
};

use super::{Purpose, RowLoop};
use crate::decode::rows::RowId;
use crate::plan::sink::Aggregate;

/// 2^64 divided by the golden ratio, which spreads consecutive keys evenly.
const HASH_MULTIPLIER: i64 = 0x9e37_79b9_7f4a_7c15_u64 as i64;

impl<'a> RowLoop<'a> {
    pub(super) fn aggregate(&mut self, row: RowId, aggregate: &'a Aggregate, table: Address) {
        let Aggregate { node, transitions, keys } = aggregate;
        let table = self.decoder.b.bind(table);
        let key = self.group_key(row, keys, table);
        let (states, unknown) = find_group(&mut self.decoder.b, table, &key);
        self.return_row_on(unknown, row, Outcome::NewGroup);

        self.enter(node.row_context(), transitions.uses_context());
        self.evaluate(row, None, transitions, Purpose::Transitions(states));
        self.finished.extend(self.decoder.b.suspend());
    }

    /// The words that stand for a row's group. A row with a toasted key is returned.
    fn group_key(&mut self, row: RowId, keys: &[(usize, Storage)], table: Value) -> Vec<Value> {
        self.decoder.prepare(row, &Vec::from_iter(keys.iter().map(|&(index, _)| index)));
        let (mut key, mut null_flags, mut toasted) = (Vec::new(), Value::ZERO, None);
        for &(index, storage) in keys {
            let column = self.decoder.column(row, index);
            let b = &mut self.decoder.b;
            let earlier = b.binary(Operator::ShiftLeft, null_flags, Value::word(1));
            null_flags = b.binary(Operator::Or, earlier, column.null);
            key.extend(key_words(b, table, column, storage, &mut toasted));
        }
        self.return_row_on(toasted, row, Outcome::Returned);
        if !keys.is_empty() {
            key.push(null_flags);
        }
        key
    }
}

/// The words for one grouping column. The path on which it is not in place joins `toasted`.
fn key_words(
    b: &mut Builder,
    table: Value,
    column: Nullable,
    storage: Storage,
    toasted: &mut Option<Path>,
) -> Vec<Value> {
    let (datum, null) = (b.datum(column.value), column.null);
    let mut unless_null = |word: &dyn Fn(&mut Builder) -> Value| {
        b.choose(null, |_| Nullable::NULL, |b| Nullable::some(word(b))).value
    };
    match storage {
        Storage::Fixed(16) => (0..2)
            .map(|half| unless_null(&|b| b.load(Place::at(datum, Field::Word, half))))
            .collect(),
        Storage::Fixed(size) => vec![unless_null(&|b| {
            b.helper(Helper::InternKey, &[table, datum, Value::word(size.into())])
        })],
        Storage::ByValue(_) => vec![b.select(null, Value::ZERO, datum)],
        Storage::Varlena => {
            let head = b.helper(Helper::KeyHead, &[table, datum, null]);
            let is_toasted = b.compare(Comparison::Eq, head, Value::word(UNCOVERED));
            let path = b.split(is_toasted);
            *toasted = b.unite(toasted.take(), path);
            vec![head, b.helper(Helper::KeyTail, &[datum, null])]
        }
        Storage::CString => unreachable!("the sink would have been refused"),
    }
}

/// The states of the group with this key, and the path on which there are none. The first entry
/// is tried here, and the others by the kernel.
fn find_group(b: &mut Builder, table: Value, key: &[Value]) -> (Value, Option<Path>) {
    let hash = key.iter().fold(Value::ZERO, |hash, &word| mix(b, hash, word));
    let [entries, mask] =
        [Field::GroupEntries, Field::GroupMask].map(|it| b.load(Place::of(table, it)));
    let entry_bytes = (GroupTable::HEAD_WORDS + key.len()) * size_of::<usize>();
    let index = b.binary(Operator::And, hash, mask);
    let offset = b.binary(Operator::Multiply, index, Value::word(entry_bytes as i64));
    let entry = b.binary(Operator::Add, entries, offset);

    let states = b.load(Place::of(entry, Field::Word));
    let mut differs = b.compare_zero(Comparison::Eq, states);
    for (position, &word) in key.iter().enumerate() {
        let known = b.load(Place::at(entry, Field::Word, GroupTable::HEAD_WORDS + position));
        let unequal = b.compare(Comparison::Ne, known, word);
        differs = b.or(differs, unequal);
    }
    let mut unknown = None;
    let search = |b: &mut Builder| {
        for (position, &word) in key.iter().enumerate() {
            b.store(Place::at(table, Field::GroupProbe, position), word);
        }
        let states = b.helper(Helper::FindGroup, &[table, hash]);
        let is_unknown = b.compare_zero(Comparison::Eq, states);
        unknown = b.split(is_unknown);
        Nullable::some(states)
    };
    (b.choose(differs, search, |_| Nullable::some(states)).value, unknown)
}

/// Adds a word to the hash of those before.
fn mix(b: &mut Builder, hash: Value, word: Value) -> Value {
    let both = b.binary(Operator::Xor, hash, word);
    if both == Value::ZERO {
        return both;
    }
    let [low, high] = [Operator::Multiply, Operator::MultiplyHigh]
        .map(|half| b.binary(half, both, Value::word(HASH_MULTIPLIER)));
    b.binary(Operator::Xor, low, high)
}
