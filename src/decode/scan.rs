//! A scan's qual, its projection and the work of the node above it, as one Program for a page's rows.
//!
//! Each row goes through the same steps in the same order as on the ordinary path, and the loop
//! stops at the first row that it has to return. So nothing is evaluated that would not have been.

use jit_kernels::groups::{KEY_OFFSET, PROBE_OFFSET};
use jit_program::builtins::Builtin;
use jit_program::{
    Builder, Comparison, Exit, Field, Helper, Nullable, Op, Outcome, Path, Place, Program, Storage,
    Type, UNCOVERED, Value,
};

use super::calls::{lazy_collation, require_byte_comparison};
use super::{Bound, Decoder, Features};
use crate::kernels::LazyShelves;
use crate::pg::step::{Kind, Step, Steps};
use crate::pg::text::Collation;
use crate::pg::tupdesc::Layout;

/// Hashing more bytes twice would cost a row that passes more than one that does not saves.
const LONGEST_SIFTED_KEY: i64 = 64;

/// The expressions that one loop takes the place of.
pub struct Pipeline {
    pub layout: Layout,
    pub qual: Option<Steps>,
    pub sifting: Option<Sifting>,
    pub projection: Option<Steps>,
    pub aggregation: Option<Aggregation>,
}

impl Pipeline {
    pub fn only_filters(&self) -> bool {
        self.projection.is_none() && self.aggregation.is_none()
    }
}

/// Leaves out the rows for which the hash join above has no partner.
pub struct Sifting {
    /// The table's columns that the join hashes, each with its function and collation.
    pub keys: Vec<(usize, &'static Builtin, Collation)>,
    /// The address of the `Sieve`, whose second word is zero while it is off.
    pub sieve: usize,
}

pub struct Aggregation {
    pub transitions: Steps,
    /// The grouping columns, among those that the scan returns.
    pub keys: Vec<(usize, Storage)>,
    /// The address of the `Groups`.
    pub groups: usize,
}

/// How many words a key of these columns has: one for their null flags, and then their own.
pub fn key_words(keys: &[(usize, Storage)]) -> usize {
    let words = |&(_, storage): &(usize, Storage)| {
        if matches!(storage, Storage::Varlena | Storage::Fixed(16)) { 2 } else { 1 }
    };
    usize::from(!keys.is_empty()) + keys.iter().map(words).sum::<usize>()
}

/// What the decoder knows of the current row.
pub(super) struct Row<'a> {
    layout: &'a Layout,
    /// The address of the scan's driver.
    driver: usize,
    /// How many columns have been passed, on every path that leads here.
    walked: usize,
    /// What the projection has given, when that stays in registers.
    pub outputs: Option<Vec<Nullable>>,
    /// Whether columns are now read from there.
    projected: bool,
    /// The aggregate states of its group.
    pub states: Value,
}

/// `driver` is what the kernel that fills the scan's slot takes.
pub fn decode(
    pipeline: &Pipeline,
    driver: usize,
    features: Features,
    shelves: &LazyShelves,
) -> (Program, Bound) {
    let mut decoder = Decoder::new(features, shelves);
    let layout = &pipeline.layout;
    decoder.row = Some(Row {
        layout,
        driver,
        walked: 0,
        outputs: None,
        projected: false,
        states: Value::ZERO,
    });
    decoder.b.helper(Helper::BeginRow, &[decoder.context]);
    decoder.stages(pipeline);
    let walked = decoder.row().walked;
    let (program, bound) = decoder.finish();
    (Program { page: Some(layout.columns[..walked].to_vec()), ..program }, bound)
}

impl<'a> Decoder<'a> {
    /// Ends early where a qual is known to fail.
    fn stages(&mut self, pipeline: &'a Pipeline) -> Option<()> {
        pipeline.qual.iter().try_for_each(|qual| self.stage(qual))?;
        pipeline.sifting.iter().for_each(|sifting| self.sift(sifting));
        if pipeline.aggregation.is_some() {
            self.row().outputs = pipeline.projection.as_ref().map(|_| Vec::new());
        }
        pipeline.projection.iter().try_for_each(|projection| self.stage(projection))?;
        let exit = match (&pipeline.aggregation, &pipeline.projection) {
            (Some(aggregation), projection) => {
                self.row().projected = projection.is_some();
                self.row().states = self.find_group(aggregation);
                self.stage(&aggregation.transitions)?;
                Exit::NextRow { absorbed: true }
            }
            (None, Some(_)) => Exit::Yield(Outcome::Projected),
            (None, None) => Exit::Yield(Outcome::Passed),
        };
        self.b.exit(exit);
        Some(())
    }

    fn stage(&mut self, expression: &'a Steps) -> Option<()> {
        self.state = self.b.bind(expression.state);
        self.walk_for_clause(&expression.steps);
        self.expression(expression);
        self.b.is_reachable().then_some(())
    }

    fn row(&mut self) -> &mut Row<'a> {
        self.row.as_mut().expect("a scan is being decoded")
    }

    /// Passes the columns that the steps up to the next clause's end read, and no more.
    fn walk_for_clause(&mut self, steps: &[Step]) {
        let clause = steps.iter().take_while(|step| !matches!(step.kind, Kind::Qual { .. }));
        self.walk_for(clause.filter_map(Step::column));
    }

    fn walk_for(&mut self, columns: impl Iterator<Item = usize>) {
        let row = self.row();
        if let Some(last) = columns.max().filter(|&last| last >= row.walked && !row.projected) {
            row.walked = last + 1;
            self.b.perform(Op::Walk(last + 1));
        }
    }

    /// A row that fails a clause is done with. One that passes goes on to the steps in `rest`.
    pub(super) fn filter(&mut self, fails: Value, rest: &[Step]) {
        let filtered = self.b.split(fails);
        self.b.end(filtered, |_| Exit::NextRow { absorbed: false });
        if self.b.is_reachable() {
            self.walk_for_clause(rest);
        }
    }

    pub(super) fn row_column(&mut self, index: usize) -> Nullable {
        let Row { layout, projected, outputs, .. } = self.row();
        if let (true, Some(outputs)) = (*projected, outputs) {
            return outputs[index];
        }
        let (not_null, default) = (layout.columns[index].not_null, layout.defaults[index]);
        let value = self.b.compute(Type::Word, Op::Column(index));
        let null =
            if not_null { Value::FALSE } else { self.b.compute(Type::Bool, Op::ColumnNull(index)) };
        let stored = Nullable { value, null };
        let Some(default) = default else { return stored };
        let absent = self.b.compute(Type::Bool, Op::ColumnAbsent(index));
        self.b.choose(absent, |b| Nullable::some(b.bind(default)), |_| stored)
    }

    /// For a step that reads the scan's slot, and so takes the ordinary path.
    pub(super) fn fill_slot(&mut self) {
        if let Some(Row { driver, .. }) = self.row {
            let (driver, row) = (self.b.bind(driver), self.b.compute(Type::Word, Op::Row));
            self.b.helper(Helper::FillSlot, &[driver, row]);
        }
    }

    /// Hashes as the join does. A NULL adds nothing, and the join itself may then drop the row.
    fn sift(&mut self, Sifting { keys, sieve }: &Sifting) {
        self.walk_for(keys.iter().map(|&(index, ..)| index));
        let sieve = self.b.bind(*sieve);
        let mask = self.b.load(Place::at(sieve, Field::Word, 1));
        let is_off = self.b.compare_zero(Comparison::Eq, mask);
        let off = self.b.split(is_off);
        let mut hash = None;
        for &(index, function, collation) in keys {
            let (column, storage) =
                (self.row_column(index), self.row().layout.columns[index].storage);
            let collation = lazy_collation(function, collation).map(|lazy| self.keep(lazy));
            let part = |b: &mut Builder| {
                let unsuited = require_byte_comparison(b, collation);
                b.end(unsuited, |_| Exit::Yield(Outcome::Passed));
                Nullable::some(hash_key(b, function, column.value, storage))
            };
            let part = self.b.choose(column.null, |_| Nullable::some(Value::ZERO), part).value;
            hash =
                Some(hash.map_or(part, |hash| self.b.helper(Helper::CombineHashes, &[hash, part])));
        }
        let b = &mut self.b;
        let bit = b.helper(Helper::SieveBit, &[sieve, hash.expect("a hash join has a key")]);
        let is_alone = b.compare_zero(Comparison::Eq, bit);
        let alone = b.split(is_alone);
        b.end(alone, |_| Exit::NextRow { absorbed: true });
        b.aside(off, |_| {});
    }

    /// The first probe is made here. A row of an unknown group is returned to the Agg node.
    fn find_group(&mut self, aggregation: &Aggregation) -> Value {
        self.walk_for(aggregation.keys.iter().map(|&(index, _)| index));
        let groups = self.b.bind(aggregation.groups);
        let (mut key, mut toasted) = (Vec::new(), None);
        let mut flags = Value::ZERO;
        for &(index, storage) in &aggregation.keys {
            let column = self.row_column(index);
            flags = self.b.helper(Helper::KeyFlags, &[flags, column.null]);
            key.extend(key_part(&mut self.b, groups, column, storage, &mut toasted));
        }
        self.return_row(toasted, Outcome::Projected);
        key.extend((!aggregation.keys.is_empty()).then_some(flags));

        let b = &mut self.b;
        let hash =
            key.iter().fold(Value::ZERO, |hash, &word| b.helper(Helper::KeyHash, &[hash, word]));
        let entry = b.helper(
            Helper::GroupEntry,
            &[groups, hash, Value::word((KEY_OFFSET + key.len()) as i64)],
        );
        let states = b.load(Place::of(entry, Field::Word));
        let mut differs = b.compare_zero(Comparison::Eq, states);
        for (position, &word) in key.iter().enumerate() {
            let known = b.load(Place::at(entry, Field::Word, KEY_OFFSET + position));
            let unequal = b.compare(Comparison::Ne, known, word);
            differs = b.or(differs, unequal);
        }
        let mut unknown = None;
        let search = |b: &mut Builder| {
            for (position, &word) in key.iter().enumerate() {
                b.store(Place::at(groups, Field::Word, PROBE_OFFSET + position), word);
            }
            let states = b.helper(Helper::FindGroup, &[groups, hash]);
            let is_unknown = b.compare_zero(Comparison::Eq, states);
            unknown = b.split(is_unknown);
            Nullable::some(states)
        };
        let states = b.choose(differs, search, |_| Nullable::some(states)).value;
        self.return_row(unknown, Outcome::Ungrouped);
        states
    }

    /// Ends a path on which the Agg node must be given the row after all. What the projection has
    /// computed goes into its slot, because evaluating it again would repeat its effects.
    fn return_row(&mut self, path: Option<Path>, outcome: Outcome) {
        let Some(path) = path else { return };
        let rest = self.b.suspend();
        self.b.resume(path);
        // The projection is the last expression that has been decoded.
        for (output, contents) in self.row().outputs.clone().into_iter().flatten().enumerate() {
            self.store_result(self.state, output, contents);
        }
        self.b.exit(Exit::Yield(outcome));
        rest.into_iter().for_each(|path| self.b.resume(path));
    }
}

/// A row whose key is long or not in place is left to the join.
fn hash_key(b: &mut Builder, function: &'static Builtin, value: Value, storage: Storage) -> Value {
    if storage == Storage::Varlena {
        let size = b.helper(Helper::TextSize, &[value]);
        let is_long = b.compare(Comparison::Gt, size, Value::word(LONGEST_SIFTED_KEY));
        let long = b.split(is_long);
        b.end(long, |_| Exit::Yield(Outcome::Passed));
    }
    let (hash, failed) = b.native(function, &[value]);
    b.end(failed, |_| Exit::Yield(Outcome::Passed));
    hash
}

/// The words that stand for one grouping column. A value that is not in place joins `toasted`.
fn key_part(
    b: &mut Builder,
    groups: Value,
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
            b.helper(Helper::InternKey, &[groups, datum, Value::word(size.into())])
        })],
        Storage::ByValue(_) => vec![b.helper(Helper::KeyWord, &[datum, null])],
        Storage::Varlena => {
            let head = b.helper(Helper::KeyHead, &[groups, datum, null]);
            let is_toasted = b.compare(Comparison::Eq, head, Value::word(UNCOVERED));
            let path = b.split(is_toasted);
            *toasted = b.unite(toasted.take(), path);
            vec![head, b.helper(Helper::KeyTail, &[datum, null])]
        }
        Storage::CString => unreachable!("a C string has no equality"),
    }
}
