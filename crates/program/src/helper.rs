//! The functions of our own that Programs call: those under `bitcode/`, and the kernels.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

use crate::Type::{self, Decimal, Word};

/// What a helper that gives a word returns for values that it leaves to PostgreSQL. One that
/// gives a decimal returns this as the scale. It has changed nothing.
pub const UNCOVERED: i64 = i64::MIN;

/// A helper's properties, as bits.
mod traits {
    pub const NONE: u8 = 0;
    /// Optimised code takes in its body.
    pub const INLINE: u8 = 1;
    /// It can return [`super::UNCOVERED`].
    pub const PARTIAL: u8 = 2;
    /// A call matters even when its result is unused.
    pub const EFFECTS: u8 = 4;
    /// It fetches and decompresses a value that is not in place.
    pub const DETOASTS: u8 = 8;
}

macro_rules! helpers {
    ($($(#[$doc:meta])+ $name:ident($($param:ident),*) -> $result:ident: $traits:expr;)*) => {
        /// A function whose C name is `jit_` and its name in snake case. A decimal is passed as
        /// three words, and returned through a pointer that follows the other arguments.
        #[derive(Clone, Copy, Debug, Deserialize, EnumIter, Eq, Hash, IntoStaticStr, PartialEq, Serialize)]
        #[strum(serialize_all = "snake_case", prefix = "jit_")]
        pub enum Helper {
            $($(#[$doc])+ $name,)*
        }

        impl Helper {
            const fn row(self) -> (&'static [Type], Type, u8) {
                use traits::*;
                match self {
                    $(Self::$name => (&[$($param),*], $result, $traits),)*
                }
            }
        }
    };
}

helpers! {
    // executor.c
    /// `(fcinfo, a)`: PostgreSQL's own function, for what a fast path does not cover.
    Call1(Word, Word) -> Word: EFFECTS;
    /// `(fcinfo, a, b)`: likewise.
    Call2(Word, Word, Word) -> Word: EFFECTS;
    /// `(fcinfo, a, b, c)`: likewise.
    Call3(Word, Word, Word, Word) -> Word: EFFECTS;
    /// A read-only pointer, if this varlena is a writable expanded object.
    ReadOnly(Word) -> Word: INLINE;
    /// The stored size of a varlena of any form.
    VarlenaSize(Word) -> Word: NONE;
    /// The stored size of a C string.
    CstringSize(Word) -> Word: NONE;
    /// `(slot, count)`: PostgreSQL's own deforming.
    Deform(Word, Word) -> Word: EFFECTS;

    // hash.c
    /// The hash of an integer of any width.
    HashInteger(Word) -> Word: INLINE;
    /// The hash of a string.
    HashText(Word) -> Word: INLINE | PARTIAL;
    /// The hash of a string without its trailing spaces.
    HashPadded(Word) -> Word: INLINE | PARTIAL;
    /// The hash of a numeric.
    HashNumeric(Word) -> Word: PARTIAL;
    /// The hash of a UUID.
    HashUuid(Word) -> Word: INLINE;

    // decimal.c and decimal_called.c
    /// `(datum, is_null)`: reads a numeric in place.
    DecimalOpen(Word, Word) -> Decimal: INLINE;
    /// A numeric as a decimal, without reading it.
    DecimalWrap(Word) -> Decimal: INLINE;
    /// A decimal as a numeric, which it allocates unless it was read from one.
    DecimalPack(Decimal) -> Word: NONE;
    /// An integer as a decimal.
    DecimalOfInteger(Word) -> Decimal: INLINE;
    /// A decimal as a float.
    DecimalFloat8(Decimal) -> Word: INLINE | PARTIAL;
    /// Negative, zero or positive.
    DecimalOrder(Decimal, Decimal) -> Word: INLINE | PARTIAL;
    /// The sum.
    DecimalAdd(Decimal, Decimal) -> Decimal: INLINE | PARTIAL;
    /// The difference.
    DecimalSubtract(Decimal, Decimal) -> Decimal: INLINE | PARTIAL;
    /// The product.
    DecimalMultiply(Decimal, Decimal) -> Decimal: INLINE | PARTIAL;
    /// The negation.
    DecimalNegate(Decimal) -> Decimal: INLINE | PARTIAL;
    /// The magnitude.
    DecimalAbs(Decimal) -> Decimal: INLINE | PARTIAL;
    /// `(operation, a, b)`: what the helpers above call when 64 bits are too few.
    DecimalWide(Word, Decimal, Decimal) -> Decimal: PARTIAL;

    // rounding_called.c
    /// `(decimal, scale)`: the nearest of that scale.
    DecimalRound(Decimal, Word) -> Decimal: PARTIAL;
    /// Likewise, towards zero.
    DecimalTruncate(Decimal, Word) -> Decimal: PARTIAL;
    /// `(decimal, modifier)`: a cast to a precision and a scale.
    DecimalFit(Decimal, Word) -> Decimal: PARTIAL;
    /// The nearest integer.
    DecimalInt8(Decimal) -> Word: PARTIAL;
    /// Likewise, in 32 bits.
    DecimalInt4(Decimal) -> Word: PARTIAL;
    /// The nearest whole number that is not greater.
    DecimalFloor(Decimal) -> Decimal: PARTIAL;
    /// The nearest that is not less.
    DecimalCeiling(Decimal) -> Decimal: PARTIAL;
    /// The floor of a float.
    FloatFloor(Word) -> Word: PARTIAL;
    /// Its ceiling.
    FloatCeiling(Word) -> Word: PARTIAL;
    /// The quotient.
    DecimalDivide(Decimal, Decimal) -> Decimal: PARTIAL;

    // text.c
    /// Zero if two strings have the same bytes.
    TextDiffer(Word, Word) -> Word: INLINE | PARTIAL;
    /// Likewise, but for trailing spaces.
    PaddedDiffer(Word, Word) -> Word: INLINE | PARTIAL;
    /// The order of two strings' bytes.
    TextOrder(Word, Word) -> Word: INLINE | PARTIAL;
    /// Likewise, but for trailing spaces.
    PaddedOrder(Word, Word) -> Word: INLINE | PARTIAL;
    /// `(a, b, by_bytes)`: the order of their bytes, or else that of the helper below.
    CollatedOrder(Word, Word, Word) -> Word: INLINE | PARTIAL;
    /// Their order in the database's plain Latin alphabet. It is in `alphabet_called.c`.
    AlphabeticOrder(Word, Word) -> Word: PARTIAL;
    /// The order of two names' bytes.
    NameOrder(Word, Word) -> Word: INLINE;
    /// The order of two `"char"`s.
    CharOrder(Word, Word) -> Word: INLINE;
    /// The order of two UUIDs.
    UuidOrder(Word, Word) -> Word: INLINE;
    /// The order of two labels of an enum.
    EnumOrder(Word, Word) -> Word: INLINE | PARTIAL;
    /// The later of them.
    LaterLabel(Word, Word) -> Word: INLINE | PARTIAL;
    /// The earlier of them.
    EarlierLabel(Word, Word) -> Word: INLINE | PARTIAL;
    /// A string's bytes.
    TextSize(Word) -> Word: INLINE | PARTIAL;
    /// A string's characters.
    TextLength(Word) -> Word: PARTIAL;
    /// Likewise, but for trailing spaces.
    PaddedLength(Word) -> Word: PARTIAL;

    // jsonb_called.c. Zero stands for SQL's NULL, where the result is not a scalar.
    /// `(jsonb, key)`: a member.
    JsonbMember(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// A member as text.
    JsonbText(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `(jsonb, index)`: an element.
    JsonbElement(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// An element as text.
    JsonbElementText(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `(jsonb, path)`: what an array of keys and indexes leads to.
    JsonbAtPath(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// That as text.
    JsonbTextAtPath(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// A number as a decimal.
    JsonbDecimal(Word) -> Decimal: PARTIAL | DETOASTS;
    /// A number as an integer.
    JsonbInt4(Word) -> Word: PARTIAL | DETOASTS;
    /// Likewise, in 64 bits.
    JsonbInt8(Word) -> Word: PARTIAL | DETOASTS;
    /// A number as a float.
    JsonbFloat8(Word) -> Word: PARTIAL | DETOASTS;
    /// A Boolean.
    JsonbBool(Word) -> Word: PARTIAL | DETOASTS;

    // jsonb_chain_called.c
    /// `(jsonb, chain)`: zero if the result is NULL. Otherwise that is left in the chain.
    FollowChain(Word, Word) -> Word: PARTIAL | EFFECTS | DETOASTS;

    // jsonb_print_called.c
    /// A whole value as text.
    JsonbAsText(Word) -> Word: PARTIAL | DETOASTS;

    // jsonb_test_called.c and jsonpath_called.c
    /// `@>`.
    JsonbContains(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `<@`.
    JsonbIsContained(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `?`.
    JsonbHas(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `?|`.
    JsonbHasAny(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `?&`.
    JsonbHasAll(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// Zero if two values are equal.
    JsonbDiffer(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// The order of two numbers.
    JsonbOrder(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `@?`.
    JsonpathExists(Word, Word) -> Word: PARTIAL | DETOASTS;
    /// `@@`.
    JsonpathHolds(Word, Word) -> Word: PARTIAL | DETOASTS;

    // array_called.c
    /// The number of all elements.
    Cardinality(Word) -> Word: PARTIAL;
    /// `(array, dimension)`: its length.
    ArrayLength(Word, Word) -> Word: PARTIAL;
    /// `(a, b, collation)`: `&&`.
    ArraysOverlap(Word, Word, Word) -> Word: PARTIAL;
    /// `(a, b, collation)`: `@>`.
    ArrayContains(Word, Word, Word) -> Word: PARTIAL;
    /// `(a, b, collation)`: `<@`.
    ArrayIsContained(Word, Word, Word) -> Word: PARTIAL;

    // inet_called.c
    /// The order of two addresses.
    NetworkOrder(Word, Word) -> Word: PARTIAL;
    /// By how many bits the first is narrower. Negative unless it lies in the second.
    SubnetDepth(Word, Word) -> Word: PARTIAL;
    /// The other way round.
    SupernetDepth(Word, Word) -> Word: PARTIAL;

    // cast_called.c
    /// An integer as text.
    IntegerText(Word) -> Word: PARTIAL;
    /// A decimal as text.
    DecimalText(Decimal) -> Word: PARTIAL;
    /// A UUID as text.
    UuidText(Word) -> Word: PARTIAL;
    /// A date as text.
    DateText(Word) -> Word: PARTIAL;
    /// A timestamp as text.
    TimestampText(Word) -> Word: PARTIAL;
    /// A zoned one as text.
    ZonedText(Word) -> Word: PARTIAL;
    /// Text as a decimal.
    TextDecimal(Word) -> Decimal: PARTIAL;
    /// Text as an integer.
    TextInt8(Word) -> Word: PARTIAL;
    /// Likewise, in 32 bits.
    TextInt4(Word) -> Word: PARTIAL;
    /// Text as a float.
    TextFloat8(Word) -> Word: PARTIAL;
    /// Text as a Boolean.
    TextBool(Word) -> Word: PARTIAL;

    // case_called.c
    /// `(string, collation)`: it in lower case.
    Lower(Word, Word) -> Word: PARTIAL;
    /// `(string, collation)`: it in upper case.
    Upper(Word, Word) -> Word: PARTIAL;

    // string_called.c. Characters are counted from 1.
    /// `(string, start, count)`: some of its characters.
    Substring(Word, Word, Word) -> Word: PARTIAL;
    /// `(string, start)`: all from there on.
    SubstringFrom(Word, Word) -> Word: PARTIAL;
    /// `(string, count)`: its first characters, or all but the last if the count is negative.
    Left(Word, Word) -> Word: PARTIAL;
    /// The other way round.
    Right(Word, Word) -> Word: PARTIAL;
    /// A string without its leading spaces.
    TrimStart(Word) -> Word: PARTIAL;
    /// Without the trailing ones.
    TrimEnd(Word) -> Word: PARTIAL;
    /// Without either.
    Trim(Word) -> Word: PARTIAL;
    /// One string after another.
    Concatenate(Word, Word) -> Word: PARTIAL;
    /// `(string, old, new)`: with each occurrence replaced.
    Replace(Word, Word, Word) -> Word: PARTIAL;
    /// `(string, part)`: where it first occurs, or zero.
    Position(Word, Word) -> Word: PARTIAL;
    /// `(string, separator, field)`: what lies before that occurrence, and after the previous.
    SplitPart(Word, Word, Word) -> Word: PARTIAL;

    // time.c
    /// A date and a number of days.
    DateAdd(Word, Word) -> Word: INLINE | PARTIAL;
    /// Likewise.
    DateSubtract(Word, Word) -> Word: INLINE | PARTIAL;
    /// The days between two dates.
    DateDifference(Word, Word) -> Word: INLINE | PARTIAL;
    /// The interval between two timestamps.
    TimestampDifference(Word, Word) -> Word: PARTIAL;
    /// A date's midnight.
    DateTimestamp(Word) -> Word: INLINE | PARTIAL;
    /// A timestamp's day.
    TimestampDate(Word) -> Word: INLINE | PARTIAL;
    /// The order of a date and a timestamp.
    DateTimestampOrder(Word, Word) -> Word: INLINE | PARTIAL;
    /// The order of a timestamp and a date.
    TimestampDateOrder(Word, Word) -> Word: INLINE | PARTIAL;
    /// The order of two intervals.
    IntervalOrder(Word, Word) -> Word: INLINE;

    // zone_called.c. A zoned timestamp is a timestamptz.
    /// What the session's clocks show at a zoned timestamp.
    ZonedTimestamp(Word) -> Word: PARTIAL;
    /// The way back.
    TimestampZoned(Word) -> Word: PARTIAL;
    /// `(zone, zoned)`: what the clocks of a named zone show.
    ZonedTimestampAt(Word, Word) -> Word: PARTIAL;
    /// `(zone, timestamp)`: the way back.
    TimestampZonedAt(Word, Word) -> Word: PARTIAL;
    /// The session's date at a zoned timestamp.
    ZonedDate(Word) -> Word: PARTIAL;
    /// A date's midnight on those clocks.
    DateZoned(Word) -> Word: PARTIAL;
    /// The order of a date and a zoned timestamp.
    DateZonedOrder(Word, Word) -> Word: PARTIAL;
    /// The other way round.
    ZonedDateOrder(Word, Word) -> Word: PARTIAL;
    /// The order of a timestamp and a zoned one.
    TimestampZonedOrder(Word, Word) -> Word: PARTIAL;
    /// The other way round.
    ZonedTimestampOrder(Word, Word) -> Word: PARTIAL;

    // interval_called.c. Each takes an interval second.
    /// So much after a timestamp.
    TimestampAdd(Word, Word) -> Word: PARTIAL;
    /// So much before it.
    TimestampSubtract(Word, Word) -> Word: PARTIAL;
    /// So much after a zoned timestamp.
    ZonedAdd(Word, Word) -> Word: PARTIAL;
    /// So much before it.
    ZonedSubtract(Word, Word) -> Word: PARTIAL;
    /// So much after a date's midnight.
    MidnightAdd(Word, Word) -> Word: PARTIAL;
    /// So much before it.
    MidnightSubtract(Word, Word) -> Word: PARTIAL;

    // calendar_called.c. Most take a unit first.
    /// `date_trunc` of a timestamp.
    TimestampTruncate(Word, Word) -> Word: PARTIAL;
    /// And of a zoned one.
    ZonedTruncate(Word, Word) -> Word: PARTIAL;
    /// Likewise in the zone that comes third.
    ZonedTruncateAt(Word, Word, Word) -> Word: PARTIAL;
    /// `extract` from a date.
    DateExtract(Word, Word) -> Decimal: PARTIAL;
    /// And from a timestamp.
    TimestampExtract(Word, Word) -> Decimal: PARTIAL;
    /// And from a zoned one.
    ZonedExtract(Word, Word) -> Decimal: PARTIAL;
    /// `date_part` of a timestamp.
    TimestampPart(Word, Word) -> Word: PARTIAL;
    /// And of a zoned one.
    ZonedPart(Word, Word) -> Word: PARTIAL;
    /// `extract` from an interval.
    IntervalExtract(Word, Word) -> Decimal: PARTIAL;
    /// `date_part` of an interval.
    IntervalPart(Word, Word) -> Word: PARTIAL;
    /// `(stride, timestamp, origin)`: `date_bin`.
    BinTimestamp(Word, Word, Word) -> Word: PARTIAL;
    /// `(seconds)`: `to_timestamp`.
    TimestampOfEpoch(Word) -> Word: PARTIAL;

    // format_called.c
    /// `(timestamp, format)`: `to_char`.
    FormatTimestamp(Word, Word) -> Word: PARTIAL;
    /// Likewise for a zoned one.
    FormatZoned(Word, Word) -> Word: PARTIAL;

    // aggregate.c and numeric_sum_called.c. Each takes a state and an input.
    /// Counts and sums in an array of two integers.
    AverageInteger(Word, Word) -> Word: INLINE | PARTIAL | EFFECTS;
    /// Counts and sums in 128 bits.
    SumInteger(Word, Word) -> Word: INLINE | PARTIAL | EFFECTS;
    /// Counts, and sums the values and their squared deviations.
    AccumulateFloat8(Word, Word) -> Word: INLINE | PARTIAL | EFFECTS;
    /// Likewise.
    AccumulateFloat4(Word, Word) -> Word: INLINE | PARTIAL | EFFECTS;
    /// Counts and sums numerics.
    SumDecimal(Word, Decimal) -> Word: INLINE | PARTIAL | EFFECTS;
    /// What that calls for an input of another scale or width.
    SumDecimalWide(Word, Decimal) -> Word: PARTIAL | EFFECTS;
    /// Counts numerics, and sums them and their squares.
    AccumulateDecimal(Word, Decimal) -> Word: PARTIAL | EFFECTS;
    /// Likewise for integers.
    AccumulateInteger(Word, Word) -> Word: PARTIAL | EFFECTS;
    /// Covers the inputs that are below the state.
    StayAbove(Word, Decimal) -> Word: INLINE | PARTIAL;
    /// Covers the inputs that are above the state.
    StayBelow(Word, Decimal) -> Word: INLINE | PARTIAL;
    /// Covers the strings whose bytes are below the state's.
    TextStaysAbove(Word, Word) -> Word: PARTIAL;
    /// Covers the strings whose bytes are above the state's.
    TextStaysBelow(Word, Word) -> Word: PARTIAL;
    /// Sums intervals.
    SumInterval(Word, Word) -> Word: PARTIAL | EFFECTS;
    /// Counts and sums intervals.
    AverageInterval(Word, Word) -> Word: PARTIAL | EFFECTS;

    // sort_node_called.c
    /// `(feeder, value, is_null)`: whether a sort under a LIMIT would drop a row with this first key.
    IsBeyondBound(Word, Word, Word) -> Word: EFFECTS;
    /// `(feeder, slot)`: adds a row to the sort.
    PutInSort(Word, Word) -> Word: EFFECTS;
    /// `(step)`: has the sort that it adds to use our keys, once that is large.
    AdoptInputSort(Word) -> Word: EFFECTS;
    /// `(state, value)`: likewise for an aggregate such as `percentile_cont`, and adds the value.
    AddToOrderedSet(Word, Word) -> Word: PARTIAL | EFFECTS;

    // pipeline.c
    /// `(memory)`: frees what the last row has allocated there.
    ResetRowMemory(Word) -> Word: INLINE | EFFECTS;
    /// `CHECK_FOR_INTERRUPTS()`.
    CheckInterrupts() -> Word: INLINE | EFFECTS;
    /// `(function, node)`: the slot with the node's next row, or zero.
    PullRow(Word, Word) -> Word: INLINE | EFFECTS;
    /// `(slot)`: marks a virtual slot as holding the row that has been written to its arrays.
    MarkFilled(Word) -> Word: INLINE | EFFECTS;
    /// `(state, context)`: `ExecQual`.
    CallQual(Word, Word) -> Word: EFFECTS;
    /// `(projection)`: `ExecProject`.
    CallProjection(Word) -> Word: EFFECTS;
    /// `(tuple, room, columns)`: a null bitmap for more columns than the tuple has.
    ExtendBitmap(Word, Word, Word) -> Word: EFFECTS;

    // probe.c and join_called.c. A row is a `HashJoinTuple`, or zero for none.
    /// `(join, hash)`: the first row of a private table's bucket.
    FirstInBucket(Word, Word) -> Word: INLINE | EFFECTS;
    /// Likewise if the table has several batches, unless the hash belongs to a later one.
    FirstInBatch(Word, Word) -> Word: INLINE | PARTIAL | EFFECTS;
    /// Likewise for a table that workers share.
    FirstInSharedBucket(Word, Word) -> Word: INLINE | EFFECTS;
    /// `(join, row)`: the next row there.
    NextInSharedBucket(Word, Word) -> Word: INLINE | EFFECTS;
    /// Whether a row has had a partner.
    IsMatched(Word) -> Word: INLINE | EFFECTS;
    /// Notes that it has.
    MarkMatched(Word) -> Word: INLINE | EFFECTS;
    /// `(join, hash)`: whether a table of one batch has a row with this hash.
    HasHash(Word, Word) -> Word: INLINE | EFFECTS;
    /// `(join, hash)`: starts to fetch a bucket into the cache, and gives its address.
    PrefetchBucket(Word, Word) -> Word: INLINE | EFFECTS;
    /// `(join, buckets, count, room)`: likewise for the rows of these, whose array it overwrites.
    PrefetchChains(Word, Word, Word, Word) -> Word: EFFECTS;
    /// `(slot, row)`: puts a row in a slot.
    StoreJoinRow(Word, Word) -> Word: EFFECTS;
    /// `(join, row, outer slot)`: has the node's own function go on after this partner.
    SuspendProbe(Word, Word, Word) -> Word: EFFECTS;
    /// `(join, former, slot, hash)`: writes an outer row to the file of its batch.
    SaveOuterRow(Word, Word, Word, Word) -> Word: EFFECTS;
    /// `(join, former)`: the next outer row of the current batch.
    NextSavedRow(Word, Word) -> Word: EFFECTS;

    // build_called.c
    /// `(builder, slot, hash)`: adds a row to the table, unless it belongs in a skew bucket.
    InsertInnerRow(Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// `(builder)`: passes over a row whose key is NULL.
    SkipInnerRow(Word) -> Word: EFFECTS;

    // nested_loop.c
    /// `(join)`: rescans its inner side, whose parameters have been set.
    RestartInner(Word) -> Word: EFFECTS;
    /// `(join)`: the slot with the next inner row, or zero.
    PullInner(Word) -> Word: INLINE | EFFECTS;
    /// `(join, outer slot)`: has the node's own function go on with the next inner row.
    SuspendLoop(Word, Word) -> Word: INLINE | EFFECTS;

    // merge_join_called.c
    /// `(join, inner columns, has begun)`: the slot with the first or next inner row that has the outer
    /// keys, or zero. It is [`UNCOVERED`] once the join is over.
    MergeInner(Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// `(join, outer slot)`: has the node's own function go on with the next inner row.
    SuspendMerge(Word, Word) -> Word: EFFECTS;

    // group_key.c
    /// `(groups, datum, is_null)`: the first of a grouping key's two words for a varlena.
    KeyHead(Word, Word, Word) -> Word: INLINE | PARTIAL;
    /// `(datum, is_null)`: the second.
    KeyTail(Word, Word) -> Word: INLINE;

    /// `(a, b, size)`: whether two values by reference are known to have the same bytes.
    SameBytes(Word, Word, Word) -> Word: INLINE;

    // group_*_called.c and set_operation_called.c
    /// `(grouper)`: starts to fetch the entry for its row into the cache.
    PrefetchGroup(Word) -> Word: EFFECTS;
    /// `(grouper)`: likewise for the tuples and states of all such rows since the last call.
    PrefetchStates(Word) -> Word: EFFECTS;
    /// `(grouper)`: writes its row to the tape of a later batch, if the node is spilling.
    SpillRow(Word) -> Word: PARTIAL | EFFECTS;
    /// `(grouper, side, first side)`: counts its row for a set operation, unless that is new.
    CountInSet(Word, Word, Word) -> Word: PARTIAL | EFFECTS;

    // The kernels, whose first or last argument is their state.
    /// `(string, pattern, kernel)`: whether it matches.
    MatchPattern(Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// `(string, pattern, kernel)`: the first group or the match, or zero for none.
    RegexSubstring(Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// Likewise for an array of all groups.
    RegexGroups(Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// `(string, pattern, replacement, kernel)`: with the first match replaced.
    RegexReplace(Word, Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// Likewise, with flags before the kernel.
    RegexReplaceAs(Word, Word, Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// `(string)`: its MD5 in hexadecimal.
    Md5(Word) -> Word: PARTIAL;
    /// `(kernel, value, is_null, array)`: 0 if it is not in the array, 1 if it is, 2 if unknown.
    FindInList(Word, Word, Word, Word) -> Word: PARTIAL | EFFECTS;
    /// `(kernel, value)`: the same for the rows of a hashed subplan.
    FindInSubplan(Word, Word) -> Word: PARTIAL | EFFECTS;
    /// `(kernel, value)`: the first arm of a CASE with this value, or -1.
    FindArm(Word, Word) -> Word: EFFECTS;
    /// `(groups, hash)`: the states of the group whose key is in the table's probe, or zero.
    FindGroup(Word, Word) -> Word: EFFECTS;
    /// `(kernel, group, value, is_null)`: whether an aggregate is known to have had this input.
    IsRepeated(Word, Word, Word, Word) -> Word: EFFECTS;
    /// `(groups)`: the states for its grouper's row, unless that is for the node above.
    LookUpGroup(Word) -> Word: PARTIAL | EFFECTS;
    /// `(groups, start, size)`: a number that stands for these bytes in a key.
    InternKey(Word, Word, Word) -> Word: NONE;
    /// `(scan, row)`: puts a row of its current page in a heap scan's slot.
    FillSlot(Word, Word) -> Word: EFFECTS;
}

impl Helper {
    /// Its symbol, in the library and in the embedded bitcode.
    pub fn symbol(self) -> &'static str {
        self.into()
    }

    /// What it takes.
    pub const fn params(self) -> &'static [Type] {
        self.row().0
    }

    /// What it gives.
    pub const fn result(self) -> Type {
        self.row().1
    }

    /// Whether optimised code takes in its body.
    pub const fn is_inlined(self) -> bool {
        self.row().2 & traits::INLINE != 0
    }

    /// Whether it can return [`UNCOVERED`].
    pub const fn is_partial(self) -> bool {
        self.row().2 & traits::PARTIAL != 0
    }

    /// Whether it fetches and decompresses a value that is not in place.
    pub const fn detoasts(self) -> bool {
        self.row().2 & traits::DETOASTS != 0
    }

    /// Whether a call matters even when its result is unused.
    pub const fn has_effects(self) -> bool {
        self.row().2 & traits::EFFECTS != 0
    }
}
