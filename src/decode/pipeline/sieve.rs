//! The sink that returns only the rows for which the Hash Join above may have a partner.

use jit_program::builtins::{Builtin, Needs};
use jit_program::{
    Address, Builder, Comparison, Field, Helper, Nullable, Operator, Outcome, Path, Place, Value,
};

use super::RowLoop;
use crate::decode::calls::{combine_hashes, lazy_collation, require_byte_comparison};
use crate::decode::rows::RowId;
use crate::plan::sink::Sieve;

/// Hashing more bytes twice would cost a row that passes more than one that does not saves.
const LONGEST_KEY: i64 = 64;

impl RowLoop<'_> {
    pub(super) fn sieve(&mut self, row: RowId, sieve: &Sieve, bits: Address) {
        self.decoder.prepare(row, &Vec::from_iter(sieve.keys.iter().map(|&(index, ..)| index)));
        let b = &mut self.decoder.b;
        let bits = b.bind(bits);
        let mask = b.load(Place::of(bits, Field::HashBitMask));
        let is_off = b.compare_zero(Comparison::Eq, mask);
        let mut untested = Vec::from_iter(b.split(is_off));
        let hash = self.hash_as_join(row, sieve, &mut untested);

        let b = &mut self.decoder.b;
        let number = b.binary(Operator::And, hash, mask);
        let base = b.load(Place::of(bits, Field::HashBitWords));
        let index = b.binary(Operator::ShiftRight, number, Value::word(u64::BITS.ilog2().into()));
        let word = b.load(Place { base, field: Field::Word, index });
        let shifted = b.binary(Operator::ShiftRight, word, number);
        let bit = b.binary(Operator::And, shifted, Value::word(1));
        let is_alone = b.compare_zero(Comparison::Eq, bit);
        self.finished.extend(b.split(is_alone));
        b.meet(untested);
        self.return_row(row, Outcome::Returned);
    }

    /// A NULL adds nothing, and the join itself may then drop the row. The paths on which a key is
    /// left to the join are added to `untested`.
    fn hash_as_join(&mut self, row: RowId, sieve: &Sieve, untested: &mut Vec<Path>) -> Value {
        let mut hash = None;
        for &(index, function, collation) in &sieve.keys {
            let column = self.decoder.column(row, index);
            let collation = lazy_collation(function, collation).map(|lazy| self.decoder.keep(lazy));
            let part = |b: &mut Builder| {
                untested.extend(require_byte_comparison(b, collation));
                Nullable::some(hash_key(b, function, column.value, untested))
            };
            let b = &mut self.decoder.b;
            let part = b.choose(column.null, |_| Nullable::some(Value::ZERO), part).value;
            hash = Some(hash.map_or(part, |hash| combine_hashes(b, hash, part)));
        }
        hash.expect("a hash join has a key")
    }
}

fn hash_key(
    b: &mut Builder,
    function: &'static Builtin,
    value: Value,
    untested: &mut Vec<Path>,
) -> Value {
    // Only the hashes of strings depend on a collation.
    if function.needs == Needs::Deterministic {
        let size = b.helper(Helper::TextSize, &[value]);
        let is_long = b.compare(Comparison::Gt, size, Value::word(LONGEST_KEY));
        untested.extend(b.split(is_long));
    }
    let (hash, failed) = b.native(function, &[value]);
    untested.extend(failed);
    hash
}
