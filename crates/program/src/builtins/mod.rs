//! The built-in functions that have a native lowering.
//!
//! A row of the table says how a function is lowered. The fast path covers ordinary values, and
//! wherever it fails the decoder has PostgreSQL's own function decide. So no lowering raises an
//! error: it only has to notice that PostgreSQL might.

mod table;

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use crate::{Comparison, Type};

/// A strict function of the server.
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
}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// An operation on two numbers.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

/// An operation on the bits of two integers.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Bitwise {
    And,
    Or,
    Xor,
}

/// How a built-in is computed. Operands of different widths are first widened to the wider.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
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
}

impl Lowering {
    /// Whether some values are left to PostgreSQL's function.
    pub fn can_fail(self) -> bool {
        use Lowering::*;
        matches!(self, Integer(_) | Float(_) | NegateInteger | AbsInteger | Narrow)
    }

    /// Whether it is harmless to run on the arbitrary bits of a NULL.
    pub fn accepts_any_bits(self) -> bool {
        !self.can_fail()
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
