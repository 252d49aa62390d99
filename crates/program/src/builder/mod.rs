//! Builds a Program block by block, folding what is already known.

mod flow;
mod tuple;

pub use self::flow::{Loop, Path};
pub use self::tuple::Tuple;
use crate::builtins::Builtin;
use crate::{
    Binding, Bindings, Block, BlockId, Comparison, Datum, Entry, Helper, Inst, Nullable, Op,
    Operator, Place, Program, Register, Type, Value,
};

/// A Program under construction, with its Bindings.
///
/// Instructions go to the current path. After an exit, or a branch that is known to be taken,
/// there is none until a path is resumed or several are joined.
#[derive(Debug)]
pub struct Builder {
    blocks: Vec<Block>,
    current: Option<BlockId>,
    /// Per register, the value that it was converted from.
    sources: Vec<Option<Value>>,
    bindings: Vec<Binding>,
    open_numeric: Option<OpenNumeric>,
    entry: Entry,
}

/// Gives the words of the decimal for a Datum, which must be a live numeric.
pub type OpenNumeric = unsafe fn(Datum) -> [usize; 3];

impl Builder {
    /// Starts in the entry block.
    pub fn new(entry: Entry) -> Self {
        let (blocks, current) = (vec![Block::default()], Some(BlockId(0)));
        Self {
            blocks,
            current,
            sources: Vec::new(),
            bindings: Vec::new(),
            open_numeric: None,
            entry,
        }
    }

    /// Has numeric literals opened now, and not by the code for each row.
    ///
    /// # Safety
    /// A literal is converted to a decimal only if it is a numeric that outlives the builder.
    #[allow(unsafe_code)]
    pub unsafe fn open_numerics_with(&mut self, open: OpenNumeric) {
        self.open_numeric = Some(open);
    }

    /// Gives the simplified Program.
    pub fn finish(self) -> (Program, Bindings) {
        let mut program = Program {
            blocks: self.blocks,
            registers: self.sources.len() as u32,
            bindings: self.bindings.len() as u32,
            entry: self.entry,
        };
        program.simplify();
        (program, self.bindings.into_iter().map(Binding::word).collect())
    }

    /// An address or a literal. Equal words are not shared: that would put their equality, which
    /// is a fact about a user's values, into the Program.
    pub fn bind(&mut self, binding: impl Into<Binding>) -> Value {
        self.bindings.push(binding.into());
        Value::Bound(self.bindings.len() as u32 - 1)
    }

    fn register(&mut self, ty: Type) -> Register {
        self.sources.push(None);
        Register { id: self.sources.len() as u32 - 1, ty }
    }

    fn block(&mut self) -> &mut Block {
        &mut self.blocks[self.current.expect("control reaches this point").0]
    }

    /// Appends an operation that gives a value.
    pub fn compute(&mut self, ty: Type, op: Op) -> Value {
        let result = self.register(ty);
        self.block().insts.push(Inst { result: Some(result), op });
        Value::Register(result)
    }

    /// Appends an operation for its effect.
    pub fn perform(&mut self, op: Op) {
        self.block().insts.push(Inst { result: None, op });
    }

    /// Reads memory.
    pub fn load(&mut self, place: Place) -> Value {
        self.compute(place.field.ty(), Op::Load(place))
    }

    /// Writes memory, converting to the member's type.
    pub fn store(&mut self, place: Place, value: Value) {
        let value = self.convert(value, place.field.ty());
        self.perform(Op::Store(place, value));
    }

    /// Writes an SQL value to the places for its Datum and its null flag.
    pub fn store_nullable(&mut self, [value, null]: [Place; 2], contents: Nullable) {
        self.store(value, contents.value);
        self.store(null, contents.null);
    }

    /// The same SQL value in another representation. It must not be NULL if that is a decimal.
    pub fn convert(&mut self, value: Value, to: Type) -> Value {
        self.convert_nullable(Nullable::some(value), to)
    }

    fn convert_nullable(&mut self, Nullable { value, null }: Nullable, to: Type) -> Value {
        if value.ty() == to {
            return value;
        }
        match value {
            Value::Constant(_, bits @ (0 | 1)) => return Value::Constant(to, bits),
            Value::Register(register) => {
                if let Some(source) = self.sources[register.id as usize]
                    && source.ty() == to
                {
                    return source;
                }
            }
            _ => {}
        }
        let from = if to == Type::Word { value } else { self.datum(value) };
        let converted = match (from, to) {
            (_, Type::Decimal) => match self.opened_literal(from) {
                Some(words) => self.compute(to, Op::Decimal(words)),
                None => self.helper(Helper::DecimalOpen, &[from, null]),
            },
            _ if from.ty() == Type::Decimal => self.helper(Helper::DecimalPack, &[from]),
            _ => self.compute(to, Op::Convert(from)),
        };
        *self.sources.last_mut().expect("just computed") = Some(from);
        converted
    }

    /// The Datum of a constant of the query.
    pub fn literal(&self, value: Value) -> Option<Datum> {
        let Value::Bound(index) = value else { return None };
        let Binding::Literal(datum) = self.bindings[index as usize] else { return None };
        Some(datum)
    }

    fn opened_literal(&mut self, numeric: Value) -> Option<[Value; 3]> {
        let datum = self.literal(numeric)?;
        #[allow(unsafe_code)]
        // SAFETY: as promised to `open_numerics_with`.
        let words = unsafe { self.open_numeric?(datum) };
        Some(words.map(|word| self.bind(Binding::Derived(word))))
    }

    /// A value as a Datum.
    pub fn datum(&mut self, value: Value) -> Value {
        self.convert(value, Type::Word)
    }

    /// A value of type `ty` as a word, in which an integer is extended with its sign. An oid's
    /// Datum may come either way.
    pub fn extended(&mut self, value: Value, ty: Type) -> Value {
        match self.convert(value, ty) {
            word if ty == Type::Word => word,
            narrow => self.compute(Type::Word, Op::Convert(narrow)),
        }
    }

    /// A value as a Boolean.
    pub fn truth(&mut self, value: Value) -> Value {
        self.convert(value, Type::Bool)
    }

    /// Boolean negation.
    pub fn not(&mut self, value: Value) -> Value {
        match self.truth(value) {
            Value::Constant(_, bit) => Value::flag(bit == 0),
            value => self.compute(Type::Bool, Op::Not(value)),
        }
    }

    /// Bitwise conjunction, of Booleans or of words.
    pub fn and(&mut self, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::FALSE, _) | (_, Value::FALSE) => Value::FALSE,
            (Value::TRUE, other) | (other, Value::TRUE) => other,
            _ => self.compute(a.ty(), Op::Binary(Operator::And, a, b)),
        }
    }

    /// Bitwise disjunction, of Booleans or of words.
    pub fn or(&mut self, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::TRUE, _) | (_, Value::TRUE) => Value::TRUE,
            (Value::FALSE, other) | (other, Value::FALSE) => other,
            _ => self.compute(a.ty(), Op::Binary(Operator::Or, a, b)),
        }
    }

    /// Arithmetic on two values as words.
    pub fn binary(&mut self, operator: Operator, a: Value, b: Value) -> Value {
        let (a, b) = (self.datum(a), self.datum(b));
        match (operator, a, b) {
            (Operator::Add | Operator::Or | Operator::Xor, Value::ZERO, other)
            | (Operator::Add | Operator::Or | Operator::Xor, other, Value::ZERO)
            | (Operator::ShiftLeft, other @ Value::ZERO, _) => other,
            _ => self.compute(Type::Word, Op::Binary(operator, a, b)),
        }
    }

    /// A word or an address, plus a constant.
    pub fn offset(&mut self, word: Value, by: usize) -> Value {
        self.binary(Operator::Add, word, Value::word(by as i64))
    }

    /// Adds one to a word in memory.
    pub fn increment(&mut self, counter: Place) {
        let before = self.load(counter);
        let after = self.offset(before, 1);
        self.store(counter, after);
    }

    /// One of two values as a word, without a branch.
    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        let (then, otherwise) = (self.datum(then), self.datum(otherwise));
        match condition {
            Value::TRUE => then,
            Value::FALSE => otherwise,
            _ => self.compute(Type::Word, Op::Select(condition, then, otherwise)),
        }
    }

    /// Compares signed integers of one type.
    pub fn compare(&mut self, how: Comparison, a: Value, b: Value) -> Value {
        self.compute(Type::Bool, Op::Compare(how, a, b))
    }

    /// Compares a signed integer with zero.
    pub fn compare_zero(&mut self, how: Comparison, value: Value) -> Value {
        self.compare(how, value, Value::Constant(value.ty(), 0))
    }

    /// Whether any of these is NULL.
    pub fn any_null(&mut self, values: &[Nullable]) -> Value {
        values.iter().fold(Value::FALSE, |any, each| self.or(any, each.null))
    }

    /// SQL's `IS TRUE` or `IS FALSE`.
    pub fn is(&mut self, input: Nullable, expected: bool) -> Value {
        let matches = if expected { self.truth(input.value) } else { self.not(input.value) };
        let present = self.not(input.null);
        self.and(present, matches)
    }

    /// Calls a helper, converting each argument to what it takes.
    pub fn helper(&mut self, helper: Helper, args: &[Value]) -> Value {
        let args = self.convert_all(args, helper.params());
        self.compute(helper.result(), Op::Helper(helper, args))
    }

    fn convert_all(&mut self, values: &[Value], types: &[Type]) -> Vec<Value> {
        values.iter().zip(types).map(|(&value, &ty)| self.convert(value, ty)).collect()
    }

    /// The fast path of a built-in. If it can fail, also gives the path on which it did.
    pub fn native(&mut self, builtin: &'static Builtin, args: &[Value]) -> (Value, Option<Path>) {
        let args = self.convert_all(args, builtin.args);
        let result = self.register(builtin.result);
        let failed = self.attempt(Inst { result: Some(result), op: Op::Native(builtin, args) });
        (Value::Register(result), failed)
    }
}
