//! A row's hash, as a hash join computes it.

use jit_program::{Builder, Nullable, Op, Operator, Path, Type, Value};

use super::{Purpose, RowLoop};
use crate::decode::calls::{combine_hashes, lazy_collation, require_byte_comparison};
use crate::decode::rows::RowId;
use crate::pg::node::Node;
use crate::pg::node::hash_join::{HashJoin, Key};
use crate::pg::step::server;
use crate::plan::join::Hashing;

impl<'a> RowLoop<'a> {
    /// Also gives the paths on which a key is NULL, so that the row can have no partner.
    pub(super) fn hash(
        &mut self,
        row: RowId,
        hashing: &'a Hashing,
        node: Node,
    ) -> (Value, Vec<Path>) {
        let (mut hash, mut dropped) = (None, Vec::new());
        for (body, key) in hashing.bodies.iter().zip(&hashing.keys) {
            self.enter(node.context(), body.uses_context());
            let value = self.evaluate(row, None, body, Purpose::Value).result;
            if HashJoin::HASHES_IN_EXPRESSION || key.drops_null {
                dropped.extend(self.decoder.b.split(value.null));
            }
            if !self.decoder.b.is_reachable() {
                return (Value::ZERO, dropped);
            }
            let part = match HashJoin::HASHES_IN_EXPRESSION {
                true => value.value,
                false if key.drops_null => self.hash_key(Nullable::some(value.value), key, node),
                false => self.hash_key(value, key, node),
            };
            hash = Some(hash.map_or(part, |hash| combine_hashes(&mut self.decoder.b, hash, part)));
        }
        (low_half(&mut self.decoder.b, hash.expect("a hash join has a key")), dropped)
    }

    /// A NULL adds nothing to the hash.
    fn hash_key(&mut self, value: Nullable, key: &Key, node: Node) -> Value {
        let collation = key.lowering.and_then(|builtin| lazy_collation(builtin, key.collation));
        let collation = collation.map(|lazy| self.decoder.keep(lazy));
        let function = node.look_up_function(key.function);
        let by_postgres = |b: &mut Builder| {
            let args = vec![b.bind(function), b.bind(key.collation.datum()), b.datum(value.value)];
            let call = b.bind(server::call_with_one_argument());
            Nullable::some(b.compute(Type::Word, Op::Invoke(call, args)))
        };
        let hash = |b: &mut Builder| {
            let Some(builtin) = key.lowering else { return by_postgres(b) };
            let unsuited = require_byte_comparison(b, collation);
            let (hash, failed) = b.native(builtin, &[value.value]);
            let left = b.unite(unsuited, failed);
            b.rejoin(left, by_postgres, |_| Nullable::some(hash))
        };
        self.decoder.b.choose(value.null, |_| Nullable::some(Value::ZERO), hash).value
    }

    /// The hash of plain columns, without a call of PostgreSQL's. The paths on which that is not to
    /// be had are added to `unknown`.
    pub(super) fn hash_early(
        &mut self,
        row: RowId,
        keys: &[Key],
        columns: &[usize],
        unknown: &mut Vec<Path>,
    ) -> Value {
        let mut hash = None;
        for (key, &index) in keys.iter().zip(columns) {
            let column = self.decoder.column(row, index);
            let part = |b: &mut Builder| {
                let (hash, failed) =
                    b.native(key.lowering.expect("the column is plain"), &[column.value]);
                unknown.extend(failed);
                Nullable::some(hash)
            };
            let b = &mut self.decoder.b;
            let part = b.choose(column.null, |_| Nullable::some(Value::ZERO), part).value;
            hash = Some(hash.map_or(part, |hash| combine_hashes(b, hash, part)));
        }
        hash.expect("a hash join has a key")
    }
}

fn low_half(b: &mut Builder, hash: Value) -> Value {
    b.binary(Operator::And, hash, Value::word(u32::MAX.into()))
}
