//! The rows.

use super::Arithmetic::{Add, Divide, Modulo, Multiply, Subtract};
use super::Bitwise::{And, Or, Xor};
use super::Lowering::*;
use super::{Builtin, Lowering};
use crate::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::Type::{self, Bool, F32, F64, I16, I32, Word};

const fn row(name: &'static str, args: &'static [Type], result: Type, how: Lowering) -> Builtin {
    Builtin { name, args, result, lowering: how }
}

/// The six rows that PostgreSQL names with a stem and `eq`, `ne` and so on.
macro_rules! comparisons {
    ($stem:literal, $args:expr, $how:expr) => {
        &[
            row(concat!($stem, "eq"), &$args, Bool, $how(Eq)),
            row(concat!($stem, "ne"), &$args, Bool, $how(Ne)),
            row(concat!($stem, "lt"), &$args, Bool, $how(Lt)),
            row(concat!($stem, "le"), &$args, Bool, $how(Le)),
            row(concat!($stem, "gt"), &$args, Bool, $how(Gt)),
            row(concat!($stem, "ge"), &$args, Bool, $how(Ge)),
        ]
    };
}

/// The four rows that it names with a stem and `pl`, `mi`, `mul` and `div`.
macro_rules! arithmetic {
    ($stem:literal, $args:expr, $result:expr, $how:expr) => {
        &[
            row(concat!($stem, "pl"), &$args, $result, $how(Add)),
            row(concat!($stem, "mi"), &$args, $result, $how(Subtract)),
            row(concat!($stem, "mul"), &$args, $result, $how(Multiply)),
            row(concat!($stem, "div"), &$args, $result, $how(Divide)),
        ]
    };
}

/// The rows that exist once per integer type.
macro_rules! integer {
    ($stem:literal, $ty:expr) => {
        &[
            row(concat!($stem, "mod"), &[$ty, $ty], $ty, Integer(Modulo)),
            row(concat!($stem, "and"), &[$ty, $ty], $ty, Bits(And)),
            row(concat!($stem, "or"), &[$ty, $ty], $ty, Bits(Or)),
            row(concat!($stem, "xor"), &[$ty, $ty], $ty, Bits(Xor)),
            row(concat!($stem, "um"), &[$ty], $ty, NegateInteger),
            row(concat!($stem, "abs"), &[$ty], $ty, AbsInteger),
        ]
    };
}

pub(super) static GROUPS: &[&[Builtin]] = &[
    comparisons!("bool", [Bool, Bool], CompareUnsigned),
    comparisons!("oid", [I32, I32], CompareUnsigned),
    // Integers
    comparisons!("int2", [I16, I16], CompareSigned),
    comparisons!("int24", [I16, I32], CompareSigned),
    comparisons!("int28", [I16, Word], CompareSigned),
    comparisons!("int42", [I32, I16], CompareSigned),
    comparisons!("int4", [I32, I32], CompareSigned),
    comparisons!("int48", [I32, Word], CompareSigned),
    comparisons!("int82", [Word, I16], CompareSigned),
    comparisons!("int84", [Word, I32], CompareSigned),
    comparisons!("int8", [Word, Word], CompareSigned),
    arithmetic!("int2", [I16, I16], I16, Integer),
    arithmetic!("int24", [I16, I32], I32, Integer),
    arithmetic!("int28", [I16, Word], Word, Integer),
    arithmetic!("int42", [I32, I16], I32, Integer),
    arithmetic!("int4", [I32, I32], I32, Integer),
    arithmetic!("int48", [I32, Word], Word, Integer),
    arithmetic!("int82", [Word, I16], Word, Integer),
    arithmetic!("int84", [Word, I32], Word, Integer),
    arithmetic!("int8", [Word, Word], Word, Integer),
    integer!("int2", I16),
    integer!("int4", I32),
    integer!("int8", Word),
    // Floats
    comparisons!("float4", [F32, F32], CompareFloats),
    comparisons!("float48", [F32, F64], CompareFloats),
    comparisons!("float84", [F64, F32], CompareFloats),
    comparisons!("float8", [F64, F64], CompareFloats),
    arithmetic!("float4", [F32, F32], F32, Float),
    arithmetic!("float48", [F32, F64], F64, Float),
    arithmetic!("float84", [F64, F32], F64, Float),
    arithmetic!("float8", [F64, F64], F64, Float),
    &[
        row("float4um", &[F32], F32, NegateFloat),
        row("float8um", &[F64], F64, NegateFloat),
        row("float4abs", &[F32], F32, AbsFloat),
        row("float8abs", &[F64], F64, AbsFloat),
    ],
    // Casts
    &[
        row("bool_int4", &[Bool], I32, Widen),
        row("int4_bool", &[I32], Bool, Widen),
        row("i2toi4", &[I16], I32, Widen),
        row("int28", &[I16], Word, Widen),
        row("int48", &[I32], Word, Widen),
        row("i2tof", &[I16], F32, Widen),
        row("i2tod", &[I16], F64, Widen),
        row("i4tof", &[I32], F32, Widen),
        row("i4tod", &[I32], F64, Widen),
        row("i8tof", &[Word], F32, Widen),
        row("i8tod", &[Word], F64, Widen),
        row("ftod", &[F32], F64, Widen),
        row("i4toi2", &[I32], I16, Narrow),
        row("int82", &[Word], I16, Narrow),
        row("int84", &[Word], I32, Narrow),
        row("ftoi2", &[F32], I16, Narrow),
        row("ftoi4", &[F32], I32, Narrow),
        row("ftoi8", &[F32], Word, Narrow),
        row("dtoi2", &[F64], I16, Narrow),
        row("dtoi4", &[F64], I32, Narrow),
        row("dtoi8", &[F64], Word, Narrow),
        row("dtof", &[F64], F32, Narrow),
    ],
    // Dates and times. timestamptz compares with the functions of timestamp.
    comparisons!("date_", [I32, I32], CompareSigned),
    comparisons!("timestamp_", [Word, Word], CompareSigned),
];
