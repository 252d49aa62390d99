//! The built-in functions that have a native lowering.
//!
//! A row of the table says how a function is lowered. The fast path covers ordinary values, and
//! wherever it fails the decoder has PostgreSQL's own function decide. So no lowering raises an
//! error: it only has to notice that PostgreSQL might.

mod table;

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Comparison, Helper, Type};

/// A function of the server. All but some aggregate transitions are strict.
#[derive(Debug, Eq, PartialEq)]
pub struct Builtin {
    /// Its C name, which is `prosrc` in `pg_proc`.
    pub name: &'static str,
    /// The representation in which the lowering takes each argument.
    pub args: &'static [Type],
    /// The representation of the result.
    pub result: Type,
    /// How it is computed.
    pub lowering: Lowering,
    /// When the lowering may be used.
    pub needs: Needs,
    /// Whether some arguments make the function raise an error.
    pub raises: bool,
    /// Whether it may allocate memory, as any function may that has to detoast.
    pub allocates: bool,
}

impl Builtin {
    /// All that its code depends on.
    pub fn shape(&self) -> Shape {
        Shape { lowering: self.lowering, args: self.args, result: self.result }
    }
}

/// A row goes to another process by its name.
impl Serialize for Builtin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for &'static Builtin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        find(Deserialize::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("an unknown built-in"))
    }
}

/// A lowering at certain types, which several built-ins may share.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[expect(missing_docs, reason = "as in a built-in")]
pub struct Shape {
    pub lowering: Lowering,
    pub args: &'static [Type],
    pub result: Type,
}

impl Shape {
    /// Whether it has two operands of one word each.
    pub fn is_binary(self) -> bool {
        self.args.len() == 2 && Type::words_of(self.args) == 2
    }

    /// Whether it gives a Boolean, from its operands' bits alone.
    pub fn is_condition(self) -> bool {
        self.result == Type::Bool && self.lowering.accepts_any_bits()
    }
}

/// What a call must satisfy for the lowering to be exact.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Needs {
    /// Any call will do.
    Nothing,
    /// A collation under which only equal bytes are equal.
    Deterministic,
    /// A collation that orders by bytes.
    ByteOrder,
    /// That, or the database's own if it has a plain Latin alphabet. The lowering takes whether it
    /// is the first as a further argument.
    KnownOrder,
    /// A collation that is loaded when a backend starts, all of which are deterministic. The
    /// function loads any other only for some values, and loading can fail.
    Preloaded,
    /// Such a collation, which also pairs the ASCII letters in the usual way. The lowering takes
    /// its OID as a further argument.
    AsciiCase,
    /// Any collation, or none. The lowering takes its OID as a further argument.
    Collation,
    /// It is the input or the output function in a cast from or to text, all of which it lowers.
    Cast,
    /// A deterministic collation. The lowering takes a kernel for the pattern as a further argument.
    Pattern(Syntax, Case),
    /// It advances an aggregate's state.
    Aggregate,
    /// Likewise, under a collation that orders by bytes.
    AggregateByBytes,
    /// It advances a state that is read only by functions that can be made to settle a subtotal.
    Subtotal,
    /// It advances the moments of floats, on a server that rounds them where the lowering does.
    Moments,
}

/// The language of a pattern.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Syntax {
    Like,
    Regex,
}

/// Whether a pattern tells upper from lower case.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Case {
    Sensitive,
    Insensitive,
}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// An operation on two numbers.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

/// An operation on the bits of two integers.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Bitwise {
    And,
    Or,
    Xor,
}

/// How a built-in is computed. Operands of different widths are first widened to the wider.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Lowering {
    /// Compares signed integers.
    CompareSigned(Comparison),
    /// Compares unsigned integers.
    CompareUnsigned(Comparison),
    /// Compares floats, with NaN equal to itself and above all else.
    CompareFloats(Comparison),
    /// Fails on overflow, and on a divisor of 0 or -1.
    Integer(Arithmetic),
    /// Fails on a result that is not finite, or that underflowed to zero.
    Float(Arithmetic),
    /// Combines bits.
    Bits(Bitwise),
    /// Fails on the lowest integer.
    NegateInteger,
    /// Fails on the lowest integer.
    AbsInteger,
    /// Flips the sign bit.
    NegateFloat,
    /// Clears the sign bit.
    AbsFloat,
    /// A cast that every value survives.
    Widen,
    /// A cast that fails on a value out of the result's range.
    Narrow,
    /// Adds one to the first argument, and fails on overflow.
    Increment,
    /// The first of two integers if it compares so with the second, and else the second.
    PickInteger(Comparison),
    /// Likewise for floats.
    PickFloat(Comparison),
    /// What a helper gives.
    Helper(Helper),
    /// Likewise, for a function that can return NULL. One whose result is a word has zero for it.
    Optional(Helper),
    /// Compares what a helper gives with zero.
    Test(Helper, Comparison),
    /// A helper advances an aggregate's state where it lies.
    InPlace(Helper),
}

impl Lowering {
    /// The helper that does the work, if one does.
    pub const fn helper(self) -> Option<Helper> {
        match self {
            Self::Helper(helper)
            | Self::Optional(helper)
            | Self::Test(helper, _)
            | Self::InPlace(helper) => Some(helper),
            _ => None,
        }
    }

    /// Whether some values are left to PostgreSQL's function.
    pub const fn can_fail(self) -> bool {
        use Lowering::*;
        match self.helper() {
            Some(helper) => helper.is_partial(),
            None => matches!(
                self,
                Integer(_) | Float(_) | NegateInteger | AbsInteger | Narrow | Increment
            ),
        }
    }

    /// Whether it is harmless to run on the arbitrary bits of a NULL.
    pub fn accepts_any_bits(self) -> bool {
        !self.can_fail() && self.helper().is_none()
    }
}

/// Every row.
pub fn all() -> impl Iterator<Item = &'static Builtin> {
    table::GROUPS.iter().copied().flatten()
}

/// The row for a C name.
pub fn find(name: &str) -> Option<&'static Builtin> {
    static BY_NAME: LazyLock<HashMap<&str, &Builtin>> =
        LazyLock::new(|| all().map(|builtin| (builtin.name, builtin)).collect());
    BY_NAME.get(name).copied()
}
