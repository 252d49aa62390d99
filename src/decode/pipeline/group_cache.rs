//! The cache in front of a grouping set's table, from a key's bits to the address of its states.

use jit_program::{
    Builder, Comparison, Field, GroupTable, Helper, Nullable, Operator, Path, Place, Storage, Value,
};

use super::RowLoop;
use crate::decode::rows::RowId;
use crate::plan::aggregate::Key;

/// 2^64 divided by the golden ratio, which spreads consecutive keys evenly.
const HASH_MULTIPLIER: i64 = 0x9e37_79b9_7f4a_7c15_u64 as i64;

impl RowLoop<'_> {
    /// Goes on where the cache is off or does not have the row's group. Gives the path on which it
    /// does, with the states. The keys have been prepared.
    pub(super) fn find_in_cache(
        &mut self,
        row: RowId,
        keys: &[Key],
        table: Value,
    ) -> Option<(Path, Value)> {
        let b = &mut self.decoder.b;
        let is_on = b.load(Place::of(table, Field::GroupIsOn));
        let is_off = b.not(is_on);
        let mut missed = b.split(is_off);
        let (mut key, mut null_flags) = (Vec::new(), Value::ZERO);
        for &(index, storage) in keys {
            let column = self.decoder.column(row, index);
            let b = &mut self.decoder.b;
            let earlier = b.binary(Operator::ShiftLeft, null_flags, Value::word(1));
            null_flags = b.binary(Operator::Or, earlier, column.null);
            key.extend(key_words(b, table, column, storage, &mut missed));
        }
        key.push(null_flags);
        let b = &mut self.decoder.b;
        let (states, unknown) = find_group(b, table, &key);
        let found = b.suspend();
        b.meet(missed.into_iter().chain(unknown));
        found.map(|path| (path, states))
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
            let path = b.split_uncovered(head);
            *toasted = b.unite(toasted.take(), path);
            vec![head, b.helper(Helper::KeyTail, &[datum, null])]
        }
        Storage::CString => unreachable!("such a key is not cached"),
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
