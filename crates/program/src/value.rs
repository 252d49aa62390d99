//! Operands and their types.

use serde::{Deserialize, Serialize};
use strum::Display;

/// The machine type of a value.
#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Hash, PartialEq, Serialize)]
#[strum(serialize_all = "lowercase")]
pub enum Type {
    /// One bit.
    Bool,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer, a pointer or any Datum.
    Word,
    /// A single-precision float.
    F32,
    /// A double-precision float.
    F64,
    /// A numeric as a scaled integer, in the three words that `bitcode/decimal.h` describes.
    Decimal,
    /// A physical tuple that has been opened: how many columns it has, its null bitmap, and the
    /// address of its data.
    Tuple,
    /// A column that has been passed: its Datum, its null flag, and the address after it.
    Attribute,
}

impl Type {
    /// How many machine words a value takes.
    pub const fn words(self) -> usize {
        if matches!(self, Self::Decimal | Self::Tuple | Self::Attribute) { 3 } else { 1 }
    }

    /// How many machine words these take together.
    pub fn words_of(types: &[Self]) -> usize {
        types.iter().map(|ty| ty.words()).sum()
    }
}

/// The result of one instruction, or a parameter of a block. It is assigned once.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Register {
    /// Unique within the Program, and below [`crate::Program::registers`].
    pub id: u32,
    /// What it holds.
    pub ty: Type,
}

/// An argument of PostgreSQL's `ExprStateEvalFunc`.
#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Hash, PartialEq, Serialize)]
#[strum(serialize_all = "lowercase")]
pub enum Input {
    /// The `ExprState`.
    State,
    /// The `ExprContext`.
    Context,
}

/// An operand.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Value {
    /// Computed by the Program.
    Register(Register),
    /// Part of the Program's shape, such as a flag or an index. Never a user's literal.
    Constant(Type, i64),
    /// The word at this index of the execution's bindings.
    Bound(u32),
    /// Passed by the caller.
    Input(Input),
}

impl Value {
    /// The Boolean constant.
    pub const FALSE: Self = Self::Constant(Type::Bool, 0);
    /// The Boolean constant.
    pub const TRUE: Self = Self::Constant(Type::Bool, 1);
    /// The word of all zero bits.
    pub const ZERO: Self = Self::word(0);

    /// The words of the only constant decimal, which a NULL holds: a box without a numeric.
    pub const NO_DECIMAL: [i64; 3] = [0, -1, 0];

    /// A constant word.
    pub const fn word(value: i64) -> Self {
        Self::Constant(Type::Word, value)
    }

    /// A constant Boolean.
    pub const fn flag(value: bool) -> Self {
        Self::Constant(Type::Bool, value as i64)
    }

    /// The type of this operand.
    pub fn ty(self) -> Type {
        match self {
            Self::Register(Register { ty, .. }) | Self::Constant(ty, _) => ty,
            Self::Bound(_) | Self::Input(_) => Type::Word,
        }
    }
}

/// An SQL value. Where `null` holds, `value` is arbitrary and must not be dereferenced.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Nullable {
    /// A Datum, or the same value in its native type.
    pub value: Value,
    /// A Boolean.
    pub null: Value,
}

impl Nullable {
    /// SQL's NULL.
    pub const NULL: Self = Self { value: Value::ZERO, null: Value::TRUE };

    /// A value that is known not to be NULL.
    pub const fn some(value: Value) -> Self {
        Self { value, null: Value::FALSE }
    }
}
