//! Function calls, and the steps that are built around one.

use jit_program::builtins::{Builtin, Lowering, Needs};
use jit_program::{
    Address, Builder, Comparison, Datum, Field, Helper, Nullable, Op, Operator, Path, Place,
    Symbol, Type, Value,
};

use super::Decoder;
use super::pipeline::{Fused, Purpose};
use crate::kernels::PatternKernel;
use crate::pg::cell::Cell;
use crate::pg::function::{Call, lowering_of_cast};
use crate::pg::step::Target;
use crate::pg::text::{Collation, LazyCollation};

/// A call with its arguments at hand.
pub struct Callee {
    call: Call,
    pub args: Vec<Nullable>,
    /// For each argument, whether it is a constant that already lies in the `fcinfo`.
    in_place: Vec<bool>,
    pub native: Option<&'static Builtin>,
    collation: Option<Value>,
    /// What the lowering takes after the arguments.
    kernel: Option<Value>,
    symbol: Option<Box<Symbol>>,
}

impl Callee {
    /// Makes the call. If the function is strict, no argument is NULL on this path.
    pub fn invoke(&self, b: &mut Builder) -> Nullable {
        let Some(builtin) = self.native else { return self.invoke_plainly(b) };
        let (result, failed) = self.attempt(b, builtin);
        if let Lowering::Optional(_) = builtin.lowering {
            return b.rejoin(failed, |b| self.invoke_plainly(b), |b| nullable(b, builtin, result));
        }
        let by_postgres = |b: &mut Builder| {
            let helper = [Helper::Call1, Helper::Call2, Helper::Call3][self.args.len() - 1];
            let args: Vec<Value> = [b.bind(self.call.fcinfo)]
                .into_iter()
                .chain(self.args.iter().map(|arg| arg.value))
                .collect();
            let datum = b.helper(helper, &args);
            // A numeric that came this way is unlikely to suit the next fast path.
            Nullable::some(if builtin.result == Type::Decimal {
                b.helper(Helper::DecimalWrap, &[datum])
            } else {
                datum
            })
        };
        b.rejoin(failed, by_postgres, |_| Nullable::some(result))
    }

    /// The fast path, and the path on which it failed.
    pub fn attempt(&self, b: &mut Builder, builtin: &'static Builtin) -> (Value, Option<Path>) {
        let args: Vec<Value> = self.args.iter().map(|arg| arg.value).chain(self.kernel).collect();
        let unsuited = require_byte_comparison(b, self.collation);
        let (result, failed) = b.native(builtin, &args);
        (result, b.unite(unsuited, failed))
    }

    pub fn invoke_plainly(&self, b: &mut Builder) -> Nullable {
        let fcinfo = b.bind(self.call.fcinfo);
        for index in (0..self.args.len()).filter(|&index| !self.in_place[index]) {
            self.pass(b, fcinfo, index);
        }
        b.store(Place::of(fcinfo, Field::ResultNull), Value::FALSE);
        let function = b.bind(self.call.function);
        let value =
            b.compute(Type::Word, Op::Call { function, fcinfo, symbol: self.symbol.clone() });
        Nullable { value, null: b.load(Place::of(fcinfo, Field::ResultNull)) }
    }

    pub fn pass(&self, b: &mut Builder, fcinfo: Value, index: usize) {
        let Nullable { value, null } = self.args[index];
        b.store(Place::at(fcinfo, Field::ArgValue, index), value);
        b.store(
            Place::at(fcinfo, Field::ArgNull, index),
            if self.call.strict { Value::FALSE } else { null },
        );
    }

    /// Makes the call, or gives NULL if the function is strict and an argument is NULL.
    pub fn evaluate(&self, b: &mut Builder) -> Nullable {
        let null = if self.call.strict { b.any_null(&self.args) } else { Value::FALSE };
        if null != Value::TRUE
            && self.native.is_some_and(|builtin| builtin.lowering.accepts_any_bits())
        {
            return Nullable { value: self.invoke(b).value, null };
        }
        b.choose(null, |_| Nullable::NULL, |b| self.invoke(b))
    }

    pub fn replace(&mut self, index: usize, value: Nullable) {
        (self.args[index], self.in_place[index]) = (value, false);
    }
}

/// What a fast path has given.
fn nullable(b: &mut Builder, builtin: &Builtin, result: Value) -> Nullable {
    match (builtin.lowering, result.ty()) {
        (Lowering::Optional(_), Type::Word) => {
            Nullable { value: result, null: b.compare_zero(Comparison::Eq, result) }
        }
        _ => Nullable::some(result),
    }
}

/// Folds the hash of one more key into that of the keys before, as PostgreSQL's hash joins do.
pub(super) fn combine_hashes(b: &mut Builder, earlier: Value, next: Value) -> Value {
    let rotated = b.binary(Operator::RotateLeft32, earlier, Value::word(1));
    let next = b.binary(Operator::And, next, Value::word(u32::MAX.into()));
    b.binary(Operator::Xor, rotated, next)
}

/// Loads a [`LazyCollation`] where PostgreSQL's function would have. Gives the path on which it
/// turns out to be nondeterministic.
pub(super) fn require_byte_comparison(b: &mut Builder, collation: Option<Value>) -> Option<Path> {
    let collation = collation?;
    let is_known_to = b.load(Place::of(collation, Field::Flag));
    let ask = |b: &mut Builder| {
        let function = b.bind(Address::from(LazyCollation::compares_bytes as *const ()));
        Nullable::some(b.compute(Type::Bool, Op::Invoke(function, vec![collation])))
    };
    let compares_bytes = b.choose(is_known_to, |_| Nullable::some(Value::TRUE), ask).value;
    let does_not = b.not(compares_bytes);
    b.split(does_not)
}

/// The collation that a lowering must have loaded first. A pattern's kernel sees to its own.
pub(super) fn lazy_collation(builtin: &Builtin, collation: Collation) -> Option<LazyCollation> {
    collation.lazy().filter(|_| builtin.needs == Needs::Deterministic)
}

impl Decoder<'_> {
    /// The first `supplied` arguments do not come from cells, and are for the caller to replace.
    pub(super) fn callee(&mut self, mut call: Call, supplied: usize) -> Callee {
        let (mut args, mut in_place) = (vec![Nullable::NULL; supplied], vec![false; supplied]);
        for cell in call.arguments(supplied) {
            let constant = self.cells.is_constant(cell);
            args.push(if constant { self.literal(cell.contents()) } else { self.read(cell) });
            in_place.push(constant);
        }
        let native = call.lowering();
        let collation = native.and_then(|builtin| lazy_collation(builtin, call.collation));
        let collation = collation.map(|lazy| self.keep(lazy));
        let kernel = match native.map(|builtin| builtin.needs) {
            Some(Needs::Pattern(syntax, case)) => {
                Some(self.keep(PatternKernel::new(self.shelves, syntax, case, call.collation)))
            }
            Some(Needs::AsciiCase | Needs::Collation) => Some(self.b.bind(call.collation.datum())),
            Some(Needs::KnownOrder) => {
                Some(self.b.bind(Datum(call.collation.orders_by_bytes().into())))
            }
            _ => None,
        };
        let substitute = call.substitute();
        let may_inline = self.features.symbols && native.is_none() && substitute.is_none();
        let symbol = may_inline.then(|| call.symbol()).flatten();
        call.function = substitute.unwrap_or(call.function);
        Callee { call, args, in_place, native, collation, kernel, symbol: symbol.map(Box::new) }
    }

    pub(super) fn call(&mut self, call: Call) -> Nullable {
        let callee = self.callee(call, 0);
        let Some(Fused { purpose: Purpose::Guess, given_up, .. }) = &mut self.stage else {
            return callee.evaluate(&mut self.b);
        };
        let null = self.b.any_null(&callee.args);
        self.b.choose(
            null,
            |_| Nullable::NULL,
            |b| {
                let builtin = callee.native.expect("it can be guessed");
                let (result, left) = callee.attempt(b, builtin);
                given_up.extend(left);
                nullable(b, builtin, result)
            },
        )
    }

    /// Two NULLs are not distinct, and a NULL is distinct from any value. Otherwise `=` decides.
    pub(super) fn distinct(&mut self, call: Call, negate: bool) -> Nullable {
        let equals = self.callee(call, 0);
        let either = self.b.any_null(&equals.args);
        let both =
            |b: &mut Builder| Nullable::some(b.and(equals.args[0].null, equals.args[1].null));
        let same = self.b.choose(either, both, |b| equals.invoke(b));
        if negate { same } else { Nullable { value: self.b.not(same.value), ..same } }
    }

    pub(super) fn null_if(&mut self, call: Call, read_only: bool) -> Nullable {
        let mut equals = self.callee(call, 0);
        let first = equals.args[0];
        if read_only {
            // The comparison must not consume the value that we may return.
            equals.replace(0, self.read_only(first));
        }
        let either = self.b.any_null(&equals.args);
        let compare = |b: &mut Builder| {
            let equal = equals.invoke(b);
            Nullable { null: b.is(equal, true), ..first }
        };
        self.b.choose(either, |_| first, compare)
    }

    /// The input function of a domain also sees NULLs, to check its constraints.
    pub(super) fn coerce_via_text(&mut self, cell: Cell, output: Call, input: Call) -> Nullable {
        let source = self.read(cell);
        let native = lowering_of_cast(output, input);
        let (mut output, mut input) = (self.callee(output, 1), self.callee(input, 1));
        output.replace(0, Nullable::some(source.value));
        let Some(builtin) = native else {
            let text = self.b.choose(source.null, |_| Nullable::NULL, |b| output.invoke(b));
            input.replace(0, Nullable { null: source.null, ..text });
            return Nullable { null: source.null, ..input.evaluate(&mut self.b) };
        };
        let mut guess = self.stage.as_mut().filter(|stage| stage.purpose == Purpose::Guess);
        let cast = |b: &mut Builder| {
            let (result, mut failed) = b.native(builtin, &[source.value]);
            guess.iter_mut().for_each(|stage| stage.given_up.extend(failed.take()));
            let by_postgres = |b: &mut Builder| {
                input.replace(0, Nullable::some(output.invoke(b).value));
                Nullable::some(input.invoke(b).value)
            };
            b.rejoin(failed, by_postgres, |_| Nullable::some(result))
        };
        self.b.choose(source.null, |_| Nullable::NULL, cast)
    }

    /// One pair of columns. The first that is NULL or unequal decides.
    pub(super) fn compare_rows(&mut self, cell: Cell, call: Call, null: Target, decided: Target) {
        let order = self.call(call);
        self.leave_with(order.null, null, cell, Nullable::NULL);
        if self.b.is_reachable() {
            let order = self.b.convert(order.value, Type::I32);
            self.write(cell, Nullable::some(order));
            let unequal = self.b.compare_zero(Comparison::Ne, order);
            self.leave(unequal, decided);
        }
    }

    /// A NULL key hashes to zero, or makes the whole hash NULL.
    pub(super) fn hash(
        &mut self,
        cell: Cell,
        call: Call,
        previous: Option<Cell>,
        null: Option<Target>,
    ) {
        let function = self.callee(call, 0);
        let mut absent = function.args[0].null;
        if let Some(done) = null {
            self.leave_with(absent, done, self.current().result, Nullable::NULL);
            absent = Value::FALSE;
        }
        if self.b.is_reachable() {
            let mut hash = self.b.choose(absent, |_| Nullable::NULL, |b| function.invoke(b)).value;
            if let Some(previous) = previous {
                let previous = self.read(previous).value;
                hash = combine_hashes(&mut self.b, previous, hash);
            }
            self.write(cell, Nullable::some(hash));
        }
    }
}
