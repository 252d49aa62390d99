//! Builds a Program block by block, folding what is already known.

mod flow;

pub use self::flow::Path;
use crate::builtins::Builtin;
use crate::{
    Bindings, Block, BlockId, Comparison, Helper, Inst, Nullable, Op, Place, Program, Register,
    Type, Value,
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
    bindings: Vec<usize>,
    open_literal: OpenLiteral,
}

/// Gives the words of the decimal for a numeric literal's Datum.
pub type OpenLiteral = fn(usize) -> [usize; 3];

impl Builder {
    /// Starts in the entry block.
    pub fn new(open_literal: OpenLiteral) -> Self {
        let (blocks, current) = (vec![Block::default()], Some(BlockId(0)));
        Self { blocks, current, sources: Vec::new(), bindings: Vec::new(), open_literal }
    }

    /// Gives the simplified Program.
    pub fn finish(self) -> (Program, Bindings) {
        let mut program = Program {
            blocks: self.blocks,
            registers: self.sources.len() as u32,
            bindings: self.bindings.len() as u32,
            page: None,
        };
        program.simplify();
        (program, self.bindings.into())
    }

    /// An address or a literal. Equal words are not shared: that would put their equality, which
    /// is a fact about a user's values, into the Program.
    pub fn bind(&mut self, word: usize) -> Value {
        self.bindings.push(word);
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
            (Value::Bound(index), Type::Decimal) => {
                let words =
                    (self.open_literal)(self.bindings[index as usize]).map(|word| self.bind(word));
                self.compute(to, Op::Decimal(words))
            }
            (_, Type::Decimal) => self.helper(Helper::DecimalOpen, &[from, null]),
            _ if from.ty() == Type::Decimal => self.helper(Helper::DecimalPack, &[from]),
            _ => self.compute(to, Op::Convert(from)),
        };
        *self.sources.last_mut().expect("just computed") = Some(from);
        converted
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
            _ => self.compute(a.ty(), Op::And(a, b)),
        }
    }

    /// Bitwise disjunction, of Booleans or of words.
    pub fn or(&mut self, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::TRUE, _) | (_, Value::TRUE) => Value::TRUE,
            (Value::FALSE, other) | (other, Value::FALSE) => other,
            _ => self.compute(a.ty(), Op::Or(a, b)),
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
