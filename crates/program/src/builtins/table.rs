//! The rows.

use super::Arithmetic::{Add, Divide, Modulo, Multiply, Subtract};
use super::Bitwise::{And, Or, Xor};
use super::Case::{Insensitive, Sensitive};
use super::Lowering::*;
use super::Needs::{self, *};
use super::Syntax::{Like, Regex};
use super::{Builtin, Lowering};
use crate::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::Helper as H;
use crate::Type::{self, Bool, Decimal, F32, F64, I16, I32, Word};

/// A lowering of the emitter's fails where PostgreSQL raises. One by a helper is taken to work on
/// varlenas, which may have to be detoasted, and to raise nothing.
const fn row(name: &'static str, args: &'static [Type], result: Type, how: Lowering) -> Builtin {
    let by_helper = how.helper().is_some();
    let raises = how.can_fail() && !by_helper;
    Builtin { name, args, result, lowering: how, needs: Nothing, raises, allocates: by_helper }
}

impl Builtin {
    const fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    const fn raising(self) -> Self {
        Self { raises: true, ..self }
    }

    /// For a sum that PostgreSQL lets wrap around.
    const fn wrapping(self) -> Self {
        Self { raises: false, ..self }
    }

    /// For a helper whose arguments and result are not varlenas.
    const fn fixed_size(self) -> Self {
        Self { allocates: false, ..self }
    }
}

/// Rows whose helpers compare, named with a stem, `eq`, `ne` and so on, and an ending.
macro_rules! tests {
    ($stem:literal * $end:literal, $args:expr, $differ:expr, $order:expr, $finish:ident($($equal:expr)?; $($less:expr)?)) => {
        &[
            row(concat!($stem, "eq", $end), &$args, Bool, Test($differ, Eq)).$finish($($equal)?),
            row(concat!($stem, "ne", $end), &$args, Bool, Test($differ, Ne)).$finish($($equal)?),
            row(concat!($stem, "lt", $end), &$args, Bool, Test($order, Lt)).$finish($($less)?),
            row(concat!($stem, "le", $end), &$args, Bool, Test($order, Le)).$finish($($less)?),
            row(concat!($stem, "gt", $end), &$args, Bool, Test($order, Gt)).$finish($($less)?),
            row(concat!($stem, "ge", $end), &$args, Bool, Test($order, Ge)).$finish($($less)?),
        ]
    };
}

/// A match and its negation. A pattern can be malformed.
macro_rules! pattern {
    ($name:literal, $negation:literal, $needs:expr) => {
        &[
            row($name, &[Word; 3], Bool, Test(H::MatchPattern, Ne)).needing($needs).raising(),
            row($negation, &[Word; 3], Bool, Test(H::MatchPattern, Eq)).needing($needs).raising(),
        ]
    };
}

/// The transitions of max and min.
macro_rules! extremes {
    ($stem:literal, $ty:expr, $how:expr) => {
        &[
            row(concat!($stem, "larger"), &[$ty, $ty], $ty, $how(Gt)),
            row(concat!($stem, "smaller"), &[$ty, $ty], $ty, $how(Lt)),
        ]
    };
}

/// Arithmetic on dates and times, or a cast between them. The result can be out of range.
const fn temporal(name: &'static str, args: &'static [Type], result: Type, helper: H) -> Builtin {
    row(name, args, result, Helper(helper)).fixed_size().raising()
}

/// A function that takes something out of a string by a regular expression, or replaces it.
const fn extraction(name: &'static str, args: &'static [Type], helper: H) -> Builtin {
    row(name, args, Word, Optional(helper)).needing(Pattern(Regex, Sensitive)).raising()
}

const fn in_place(name: &'static str, args: &'static [Type], helper: H) -> Builtin {
    row(name, args, Word, InPlace(helper)).needing(Aggregate)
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
    &[
        row("enum_eq", &[I32, I32], Bool, CompareUnsigned(Eq)),
        row("enum_ne", &[I32, I32], Bool, CompareUnsigned(Ne)),
        row("enum_lt", &[I32, I32], Bool, Test(H::EnumOrder, Lt)).fixed_size(),
        row("enum_le", &[I32, I32], Bool, Test(H::EnumOrder, Le)).fixed_size(),
        row("enum_gt", &[I32, I32], Bool, Test(H::EnumOrder, Gt)).fixed_size(),
        row("enum_ge", &[I32, I32], Bool, Test(H::EnumOrder, Ge)).fixed_size(),
        row("enum_larger", &[I32, I32], I32, Helper(H::LaterLabel)).fixed_size(),
        row("enum_smaller", &[I32, I32], I32, Helper(H::EarlierLabel)).fixed_size(),
    ],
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
        row("dfloor", &[F64], F64, Helper(H::FloatFloor)).fixed_size(),
        row("dceil", &[F64], F64, Helper(H::FloatCeiling)).fixed_size(),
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
    comparisons!("time_", [Word, Word], CompareSigned),
    tests!("date_" * "_timestamp", [I32, Word], H::DateTimestampOrder, H::DateTimestampOrder, fixed_size(;)),
    tests!("timestamp_" * "_date", [Word, I32], H::TimestampDateOrder, H::TimestampDateOrder, fixed_size(;)),
    tests!("date_" * "_timestamptz", [I32, Word], H::DateZonedOrder, H::DateZonedOrder, fixed_size(;)),
    tests!("timestamptz_" * "_date", [Word, I32], H::ZonedDateOrder, H::ZonedDateOrder, fixed_size(;)),
    tests!("timestamp_" * "_timestamptz", [Word, Word], H::TimestampZonedOrder, H::TimestampZonedOrder, fixed_size(;)),
    tests!("timestamptz_" * "_timestamp", [Word, Word], H::ZonedTimestampOrder, H::ZonedTimestampOrder, fixed_size(;)),
    tests!("interval_" * "", [Word, Word], H::IntervalOrder, H::IntervalOrder, fixed_size(;)),
    &[
        temporal("date_pli", &[I32, I32], I32, H::DateAdd),
        temporal("date_mii", &[I32, I32], I32, H::DateSubtract),
        temporal("date_mi", &[I32, I32], I32, H::DateDifference),
        temporal("date_timestamp", &[I32], Word, H::DateTimestamp),
        temporal("date_timestamptz", &[I32], Word, H::DateZoned),
        temporal("timestamp_date", &[Word], I32, H::TimestampDate),
        temporal("timestamp_timestamptz", &[Word], Word, H::TimestampZoned),
        temporal("timestamptz_date", &[Word], I32, H::ZonedDate),
        temporal("timestamptz_timestamp", &[Word], Word, H::ZonedTimestamp),
        temporal("date_pl_interval", &[I32, Word], Word, H::MidnightAdd),
        temporal("date_mi_interval", &[I32, Word], Word, H::MidnightSubtract),
        temporal("timestamp_pl_interval", &[Word, Word], Word, H::TimestampAdd),
        temporal("timestamp_mi_interval", &[Word, Word], Word, H::TimestampSubtract),
        temporal("timestamptz_pl_interval", &[Word, Word], Word, H::ZonedAdd),
        temporal("timestamptz_mi_interval", &[Word, Word], Word, H::ZonedSubtract),
        row("timestamp_mi", &[Word, Word], Word, Helper(H::TimestampDifference)).raising(),
        row("timestamp_trunc", &[Word, Word], Word, Helper(H::TimestampTruncate)).raising(),
        row("timestamptz_trunc", &[Word, Word], Word, Helper(H::ZonedTruncate)).raising(),
        row("extract_date", &[Word, I32], Decimal, Optional(H::DateExtract)).raising(),
        row("extract_timestamp", &[Word, Word], Decimal, Optional(H::TimestampExtract)).raising(),
        row("extract_timestamptz", &[Word, Word], Decimal, Optional(H::ZonedExtract)).raising(),
        row("timestamp_part", &[Word, Word], F64, Optional(H::TimestampPart)).raising(),
        row("timestamptz_part", &[Word, Word], F64, Optional(H::ZonedPart)).raising(),
        row("extract_interval", &[Word, Word], Decimal, Optional(H::IntervalExtract)).raising(),
        row("interval_part", &[Word, Word], F64, Optional(H::IntervalPart)).raising(),
        row("timestamptz_zone", &[Word, Word], Word, Helper(H::ZonedTimestampAt)).raising(),
        row("timestamp_zone", &[Word, Word], Word, Helper(H::TimestampZonedAt)).raising(),
        row("timestamptz_trunc_zone", &[Word; 3], Word, Helper(H::ZonedTruncateAt)).raising(),
        temporal("timestamp_bin", &[Word; 3], Word, H::BinTimestamp),
        temporal("timestamptz_bin", &[Word; 3], Word, H::BinTimestamp),
        temporal("float8_timestamptz", &[F64], Word, H::TimestampOfEpoch),
        row("timestamp_to_char", &[Word, Word], Word, Optional(H::FormatTimestamp)).raising(),
        row("timestamptz_to_char", &[Word, Word], Word, Optional(H::FormatZoned)).raising(),
    ],
    // numeric
    tests!("numeric_" * "", [Decimal, Decimal], H::DecimalOrder, H::DecimalOrder, needing(Nothing; Nothing)),
    &[
        row("numeric_add", &[Decimal, Decimal], Decimal, Helper(H::DecimalAdd)).raising(),
        row("numeric_sub", &[Decimal, Decimal], Decimal, Helper(H::DecimalSubtract)).raising(),
        row("numeric_mul", &[Decimal, Decimal], Decimal, Helper(H::DecimalMultiply)).raising(),
        row("numeric_div", &[Decimal, Decimal], Decimal, Helper(H::DecimalDivide)).raising(),
        row("numeric_round", &[Decimal, I32], Decimal, Helper(H::DecimalRound)).raising(),
        row("numeric_trunc", &[Decimal, I32], Decimal, Helper(H::DecimalTruncate)).raising(),
        row("numeric", &[Decimal, I32], Decimal, Helper(H::DecimalFit)).raising(),
        row("numeric_int4", &[Decimal], I32, Helper(H::DecimalInt4)).raising(),
        row("numeric_int8", &[Decimal], Word, Helper(H::DecimalInt8)).raising(),
        row("numeric_float8", &[Decimal], F64, Helper(H::DecimalFloat8)).raising(),
        row("numeric_floor", &[Decimal], Decimal, Helper(H::DecimalFloor)).raising(),
        row("numeric_ceil", &[Decimal], Decimal, Helper(H::DecimalCeiling)).raising(),
        row("numeric_uminus", &[Decimal], Decimal, Helper(H::DecimalNegate)),
        row("numeric_abs", &[Decimal], Decimal, Helper(H::DecimalAbs)),
        row("int2_numeric", &[I16], Decimal, Helper(H::DecimalOfInteger)),
        row("int4_numeric", &[I32], Decimal, Helper(H::DecimalOfInteger)),
        row("int8_numeric", &[Word], Decimal, Helper(H::DecimalOfInteger)),
    ],
    // Strings. varchar uses the functions of text.
    tests!("bpchar" * "", [Word, Word], H::PaddedDiffer, H::PaddedOrder, needing(Deterministic; ByteOrder)),
    tests!("name" * "", [Word, Word], H::NameOrder, H::NameOrder, needing(Deterministic; ByteOrder)),
    tests!("bytea" * "", [Word, Word], H::TextDiffer, H::TextOrder, needing(Nothing; Nothing)),
    tests!("char" * "", [Word, Word], H::CharOrder, H::CharOrder, fixed_size(;)),
    tests!("uuid_" * "", [Word, Word], H::UuidOrder, H::UuidOrder, fixed_size(;)),
    &[
        row("texteq", &[Word, Word], Bool, Test(H::TextDiffer, Eq)).needing(Deterministic),
        row("textne", &[Word, Word], Bool, Test(H::TextDiffer, Ne)).needing(Deterministic),
        row("text_lt", &[Word; 3], Bool, Test(H::CollatedOrder, Lt)).needing(KnownOrder),
        row("text_le", &[Word; 3], Bool, Test(H::CollatedOrder, Le)).needing(KnownOrder),
        row("text_gt", &[Word; 3], Bool, Test(H::CollatedOrder, Gt)).needing(KnownOrder),
        row("text_ge", &[Word; 3], Bool, Test(H::CollatedOrder, Ge)).needing(KnownOrder),
        row("textlen", &[Word], I32, Helper(H::TextLength)),
        row("textoctetlen", &[Word], I32, Helper(H::TextSize)),
        row("bpcharlen", &[Word], I32, Helper(H::PaddedLength)),
    ],
    &[
        row("text_substr", &[Word, I32, I32], Word, Helper(H::Substring)).raising(),
        row("text_substr_no_len", &[Word, I32], Word, Helper(H::SubstringFrom)),
        row("text_left", &[Word, I32], Word, Helper(H::Left)),
        row("text_right", &[Word, I32], Word, Helper(H::Right)),
        row("ltrim1", &[Word], Word, Helper(H::TrimStart)),
        // This is also the cast from bpchar.
        row("rtrim1", &[Word], Word, Helper(H::TrimEnd)),
        row("btrim1", &[Word], Word, Helper(H::Trim)),
        row("lower", &[Word, Word], Word, Helper(H::Lower)).needing(AsciiCase),
        row("upper", &[Word, Word], Word, Helper(H::Upper)).needing(AsciiCase),
        row("textcat", &[Word, Word], Word, Helper(H::Concatenate)).raising(),
        row("replace_text", &[Word; 3], Word, Helper(H::Replace)).needing(Preloaded).raising(),
        row("md5_text", &[Word], Word, Helper(H::Md5)).raising(),
        row("textpos", &[Word, Word], I32, Helper(H::Position)).needing(Preloaded),
        row("split_part", &[Word, Word, I32], Word, Helper(H::SplitPart))
            .needing(Preloaded)
            .raising(),
    ],
    pattern!("textlike", "textnlike", Pattern(Like, Sensitive)),
    pattern!("texticlike", "texticnlike", Pattern(Like, Insensitive)),
    pattern!("textregexeq", "textregexne", Pattern(Regex, Sensitive)),
    pattern!("texticregexeq", "texticregexne", Pattern(Regex, Insensitive)),
    &[
        extraction("textregexsubstr", &[Word; 3], H::RegexSubstring),
        extraction("regexp_match_no_flags", &[Word; 3], H::RegexGroups),
        extraction("textregexreplace_noopt", &[Word; 4], H::RegexReplace),
        extraction("textregexreplace", &[Word; 5], H::RegexReplaceAs),
    ],
    // Casts to and from text
    &[
        row("int2out", &[I16], Word, Helper(H::IntegerText)).needing(Cast),
        row("int4out", &[I32], Word, Helper(H::IntegerText)).needing(Cast),
        row("int8out", &[Word], Word, Helper(H::IntegerText)).needing(Cast),
        row("numeric_out", &[Decimal], Word, Helper(H::DecimalText)).needing(Cast),
        row("uuid_out", &[Word], Word, Helper(H::UuidText)).needing(Cast),
        row("date_out", &[I32], Word, Helper(H::DateText)).needing(Cast),
        row("timestamp_out", &[Word], Word, Helper(H::TimestampText)).needing(Cast).raising(),
        row("timestamptz_out", &[Word], Word, Helper(H::ZonedText)).needing(Cast).raising(),
        row("jsonb_out", &[Word], Word, Helper(H::JsonbAsText)).needing(Cast).raising(),
        row("int4in", &[Word], I32, Helper(H::TextInt4)).needing(Cast).raising(),
        row("int8in", &[Word], Word, Helper(H::TextInt8)).needing(Cast).raising(),
        row("float8in", &[Word], F64, Helper(H::TextFloat8)).needing(Cast).raising(),
        row("numeric_in", &[Word], Decimal, Helper(H::TextDecimal)).needing(Cast).raising(),
        row("boolin", &[Word], Bool, Test(H::TextBool, Ne)).needing(Cast).raising(),
    ],
    // jsonb. From 18 on, a cast of its null gives NULL.
    tests!("jsonb_" * "", [Word, Word], H::JsonbDiffer, H::JsonbOrder, needing(Nothing; Nothing)),
    &[
        row("jsonb_object_field", &[Word, Word], Word, Optional(H::JsonbMember)),
        row("jsonb_object_field_text", &[Word, Word], Word, Optional(H::JsonbText)),
        row("jsonb_array_element", &[Word, I32], Word, Optional(H::JsonbElement)),
        row("jsonb_array_element_text", &[Word, I32], Word, Optional(H::JsonbElementText)),
        row("jsonb_extract_path", &[Word, Word], Word, Optional(H::JsonbAtPath)),
        row("jsonb_extract_path_text", &[Word, Word], Word, Optional(H::JsonbTextAtPath)),
        row("jsonb_numeric", &[Word], Decimal, Optional(H::JsonbDecimal)).raising(),
        row("jsonb_int4", &[Word], I32, Optional(H::JsonbInt4)).raising(),
        row("jsonb_int8", &[Word], Word, Optional(H::JsonbInt8)).raising(),
        row("jsonb_float8", &[Word], F64, Optional(H::JsonbFloat8)).raising(),
        row("jsonb_bool", &[Word], Bool, Optional(H::JsonbBool)).raising(),
        row("jsonb_contains", &[Word, Word], Bool, Test(H::JsonbContains, Ne)).raising(),
        row("jsonb_contained", &[Word, Word], Bool, Test(H::JsonbIsContained, Ne)).raising(),
        row("jsonb_exists", &[Word, Word], Bool, Test(H::JsonbHas, Ne)),
        row("jsonb_exists_any", &[Word, Word], Bool, Test(H::JsonbHasAny, Ne)),
        row("jsonb_exists_all", &[Word, Word], Bool, Test(H::JsonbHasAll, Ne)),
        row("jsonb_path_exists_opr", &[Word, Word], Bool, Optional(H::JsonpathExists)).raising(),
        row("jsonb_path_match_opr", &[Word, Word], Bool, Optional(H::JsonpathHolds)).raising(),
    ],
    // Arrays. Comparing them calls the equality of any type of element.
    &[
        row("array_cardinality", &[Word], I32, Helper(H::Cardinality)),
        row("array_length", &[Word, I32], I32, Optional(H::ArrayLength)),
        row("arrayoverlap", &[Word; 3], Bool, Test(H::ArraysOverlap, Ne))
            .needing(Collation)
            .raising(),
        row("arraycontains", &[Word; 3], Bool, Test(H::ArrayContains, Ne))
            .needing(Collation)
            .raising(),
        row("arraycontained", &[Word; 3], Bool, Test(H::ArrayIsContained, Ne))
            .needing(Collation)
            .raising(),
    ],
    // inet and cidr
    tests!("network_" * "", [Word, Word], H::NetworkOrder, H::NetworkOrder, needing(Nothing; Nothing)),
    &[
        row("network_sub", &[Word, Word], Bool, Test(H::SubnetDepth, Gt)),
        row("network_subeq", &[Word, Word], Bool, Test(H::SubnetDepth, Ge)),
        row("network_sup", &[Word, Word], Bool, Test(H::SupernetDepth, Gt)),
        row("network_supeq", &[Word, Word], Bool, Test(H::SupernetDepth, Ge)),
    ],
    // Hashes. Dates and oids hash as the 32-bit integers that they are, timestamps as 64-bit ones.
    &[
        row("hashint2", &[I16], Word, Helper(H::HashInteger)).fixed_size(),
        row("hashint4", &[I32], Word, Helper(H::HashInteger)).fixed_size(),
        row("hashint8", &[Word], Word, Helper(H::HashInteger)).fixed_size(),
        row("hashoid", &[I32], Word, Helper(H::HashInteger)).fixed_size(),
        row("hashdate", &[I32], Word, Helper(H::HashInteger)).fixed_size(),
        row("timestamp_hash", &[Word], Word, Helper(H::HashInteger)).fixed_size(),
        row("timestamptz_hash", &[Word], Word, Helper(H::HashInteger)).fixed_size(),
        row("hashenum", &[I32], Word, Helper(H::HashInteger)).fixed_size(),
        row("hash_numeric", &[Word], Word, Helper(H::HashNumeric)),
        row("uuid_hash", &[Word], Word, Helper(H::HashUuid)).fixed_size(),
        row("hashtext", &[Word], Word, Helper(H::HashText)).needing(Deterministic),
        row("hashbpchar", &[Word], Word, Helper(H::HashPadded)).needing(Deterministic),
    ],
    // Aggregate transitions. Sums of floats use their addition, above.
    extremes!("int2", I16, PickInteger),
    extremes!("int4", I32, PickInteger),
    extremes!("int8", Word, PickInteger),
    extremes!("date_", I32, PickInteger),
    extremes!("timestamp_", Word, PickInteger),
    extremes!("float4", F32, PickFloat),
    extremes!("float8", F64, PickFloat),
    &[
        row("booland_statefunc", &[Bool, Bool], Bool, Bits(And)),
        row("boolor_statefunc", &[Bool, Bool], Bool, Bits(Or)),
        row("int8inc", &[Word], Word, Increment),
        row("int8inc_any", &[Word, Word], Word, Increment).needing(Aggregate),
        row("int2_sum", &[Word, I16], Word, Integer(Add)).needing(Aggregate).wrapping(),
        row("int4_sum", &[Word, I32], Word, Integer(Add)).needing(Aggregate).wrapping(),
        in_place("int2_avg_accum", &[Word, I16], H::AverageInteger).fixed_size(),
        in_place("int4_avg_accum", &[Word, I32], H::AverageInteger).fixed_size(),
        in_place("int8_avg_accum", &[Word, Word], H::SumInteger).fixed_size(),
        in_place("int2_accum", &[Word, I16], H::SumInteger).fixed_size(),
        in_place("int4_accum", &[Word, I32], H::SumInteger).fixed_size(),
        in_place("float4_accum", &[Word, F32], H::AccumulateFloat4)
            .needing(Moments)
            .fixed_size()
            .raising(),
        in_place("float8_accum", &[Word, F64], H::AccumulateFloat8)
            .needing(Moments)
            .fixed_size()
            .raising(),
        in_place("numeric_accum", &[Word, Decimal], H::AccumulateDecimal),
        in_place("int8_accum", &[Word, Word], H::AccumulateInteger),
        in_place("numeric_avg_accum", &[Word, Decimal], H::SumDecimal).needing(Subtotal),
        in_place("numeric_larger", &[Word, Decimal], H::StayAbove),
        in_place("numeric_smaller", &[Word, Decimal], H::StayBelow),
        in_place("text_larger", &[Word, Word], H::TextStaysAbove).needing(AggregateByBytes),
        in_place("text_smaller", &[Word, Word], H::TextStaysBelow).needing(AggregateByBytes),
        in_place("interval_pl", &[Word, Word], H::SumInterval).raising(),
        in_place("interval_accum", &[Word, Word], H::AverageInterval).raising(),
        in_place("interval_avg_accum", &[Word, Word], H::AverageInterval).raising(),
        in_place("ordered_set_transition", &[Word, Word], H::AddToOrderedSet).raising(),
    ],
];
