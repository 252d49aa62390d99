//! The pieces from which the copy-and-patch back end puts code together. LLVM compiles each when
//! the library is built, with the same lowerings as for whole Programs.
//!
//! A stencil ends by jumping to [`NEXT`], or to [`TAKEN`] if it branches, and hands on:
//!
//! - the frame, in which values are spilled, and the bindings;
//! - [`REGISTERS`] words, called `r0` and so on. A Boolean is 0 or 1, the high bits of any other
//!   narrow value are arbitrary, and a decimal takes three. The last two survive calls.
//!
//! Its [`HOLES`], called `h0` and so on, are filled with numbers below 2^31.

use std::hash::{Hash, Hasher};

use enum_map::Enum;
use itertools::{Itertools, iproduct};
use rustc_hash::FxHasher;
use strum::IntoEnumIterator;

use crate::builtins::{self, Lowering, Shape};
use crate::{Column, Entry, Field, Helper, Operator, SlotKind, Storage, Type};

/// The registers that hold a call's arguments: as many as the widest call has.
pub const ARGUMENTS: usize = 6;
/// Those and the two below.
pub const REGISTERS: usize = ARGUMENTS + 2;
/// The register that holds the address of a tuple's next column.
pub const POSITION: usize = ARGUMENTS;
/// The register that holds a tuple's null bitmap.
pub const BITMAP: usize = ARGUMENTS + 1;
/// The register that holds how many of a slot's columns were valid before.
pub const VALID: usize = 5;
/// The symbols that stand for small numbers.
pub const HOLES: [&str; 3] = ["hole0", "hole1", "hole2"];
/// The symbol whose address stands for any word.
pub const CONSTANT: &str = "constant";
/// The symbol of the stencil that follows.
pub const NEXT: &str = "next";
/// The symbol of the stencil that a branch leads to.
pub const TAKEN: &str = "taken";
/// What a stencil's symbol has before its key, in hexadecimal.
pub const PREFIX: &str = "stencil_";

/// Where the second of two operands is.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Second {
    /// After the first.
    Register,
    /// In the bindings, at byte `h0`.
    Bound,
    /// It is `h0`.
    Hole,
}

/// One piece of code. The numbers in it are those of registers.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[expect(missing_docs, reason = "a variant's comment covers its fields")]
pub enum Stencil {
    /// A C function with a frame of [`CONSTANT`] bytes, and its first three arguments in registers.
    /// The bindings are the first argument of a pipeline, and the fourth of an expression.
    Enter(Entry),
    /// Returns `r0` from that function.
    Return,
    /// Always branches.
    Jump,
    /// Branches if the truth of a register's being other than zero is `on`.
    Test { register: usize, on: bool },
    /// Copies a register.
    Move { to: usize, from: usize },
    /// Writes a register to the frame, at byte `h0`.
    Spill(usize),
    /// Reads it back.
    Reload(usize),
    /// Reads the bindings at byte `h0`.
    Bound(usize),
    /// Sets a register to [`CONSTANT`].
    Constant(usize),
    /// `r0` is the member of the struct at `r1 + h0`.
    Load(Field),
    /// `r0` is that member's address.
    Address(Field),
    /// That member is set to `r0`.
    Store(Field),
    /// `r1` moves on by `r0` elements of `h0` bytes.
    Index,
    /// Arithmetic, from `r0` and a second operand to `r0`.
    Binary(Operator, Second),
    /// `r0` is `r1` if it was true, and else `r2`.
    Select,
    /// A lowering, from the first registers to the first. It branches where it fails. With
    /// `branch_on`, it gives nothing, and branches on that result.
    Compute { shape: Shape, second: Second, branch_on: Option<bool> },
    /// Calls a helper, likewise.
    Helper(Helper),
    /// Calls the function that the bindings have at byte `h0`, likewise.
    Invoke { arity: usize, result: Option<Type> },
    /// A hint for `r0 + h0`.
    Prefetch,
    /// Starts on `h0` columns of the tuple in `r0`, with room for a bitmap at `r1`. It gives how
    /// many columns the tuple has, and sets [`POSITION`] and [`BITMAP`].
    OpenTuple,
    /// Starts on `h0` columns of the slot in `r0`. It branches if the slot's kind is not `r1`, if
    /// more than `h1` columns are valid, or if the tuple is short.
    OpenSlot(SlotKind),
    /// Branches unless byte `h0` of the bitmap has all the bits `h1`.
    Require,
    /// Passes a column, whose bit in the bitmap is given as for `Require`, and whose size is `h2`
    /// if it is [`Storage::Fixed`]. If it `is_read`, gives its Datum and null flag.
    Column { column: Column, is_read: bool },
    /// Writes those to element `h0` of the arrays at `r2` and `r3`, unless it is [`VALID`].
    Fill { not_null: bool },
    /// Records in the slot in `r0` that `h0` columns have been passed.
    CloseSlot(SlotKind),
}

impl Stencil {
    /// What identifies it in a build. The high bits are well mixed.
    #[inline]
    pub fn key(self) -> u64 {
        const SEED: u64 = 0x9e37_79b9_7f4a_7c15;
        // Without a seed, leading zeros would not count. The build checks that keys differ.
        let mut hasher = FxHasher::with_seed(SEED as usize);
        self.hash(&mut hasher);
        hasher.finish().wrapping_mul(SEED)
    }

    /// The registers that have the same contents afterwards, as bits.
    #[inline]
    pub fn kept(self) -> u8 {
        use Stencil::*;
        const OVER_CALLS: u8 = 1 << POSITION | 1 << BITMAP;
        match self {
            Jump | Test { .. } | Spill(_) | Store(_) | Prefetch | Require | Fill { .. } => !0,
            Move { to, .. } | Reload(to) | Bound(to) | Constant(to) => !(1 << to),
            Load(_) | Address(_) | Binary(..) | Select => !1,
            Index => !(1 << 1),
            Column { .. } => 1 << 2 | 1 << 3 | 1 << VALID | 1 << BITMAP,
            Compute { .. } | Helper(_) | Invoke { .. } => OVER_CALLS,
            Enter(_) | Return | OpenTuple | OpenSlot(_) | CloseSlot(_) => 0,
        }
    }

    /// Whether its branch is the exception.
    #[inline]
    pub fn rarely_branches(self) -> bool {
        !matches!(self, Self::Jump | Self::Test { .. } | Self::Compute { branch_on: Some(_), .. })
    }

    /// All that a build has.
    pub fn all() -> Vec<Self> {
        use Stencil::*;
        let mut all = vec![Return, Jump, Index, Select, Prefetch, OpenTuple, Require];
        all.extend([Entry::Expression, Entry::Pipeline].map(Enter));
        let operations =
            iproduct!(Operator::iter(), [Second::Register, Second::Bound, Second::Hole]);
        all.extend(operations.map(|(operator, second)| Binary(operator, second)));
        for flag in [false, true] {
            all.push(Fill { not_null: flag });
            all.extend((0..REGISTERS).map(|register| Test { register, on: flag }));
            all.extend(columns().map(|column| Column { column, is_read: flag }));
        }
        for to in 0..REGISTERS {
            all.extend([Spill(to), Reload(to), Bound(to), Constant(to)]);
            all.extend((0..REGISTERS).filter(|&from| from != to).map(|from| Move { to, from }));
        }
        let fields = (0..Field::LENGTH).map(Field::from_usize);
        all.extend(fields.flat_map(|field| [Load(field), Address(field), Store(field)]));
        for kind in [SlotKind::Heap, SlotKind::Minimal] {
            all.extend([OpenSlot(kind), CloseSlot(kind)]);
        }
        for shape in builtins::all().map(|builtin| builtin.shape()).unique() {
            let bound = shape.is_binary().then_some(Second::Bound);
            // The IR's own comparisons are mostly with small numbers.
            let is_of_ir = matches!(shape.lowering, Lowering::CompareSigned(_));
            let bound = bound
                .into_iter()
                .chain((is_of_ir && shape.args == [Type::Word; 2]).then_some(Second::Hole));
            let branches = [false, true].into_iter().filter(|_| shape.is_condition()).map(Some);
            let variants = iproduct!(bound.chain([Second::Register]), branches.chain([None]));
            all.extend(variants.map(|(second, branch_on)| Compute { shape, second, branch_on }));
        }
        let takes_registers = |helper: &crate::Helper| Type::words_of(helper.params()) <= ARGUMENTS;
        all.extend(crate::Helper::iter().filter(takes_registers).map(Helper));
        let results = [None, Some(Type::Bool), Some(Type::I32), Some(Type::Word)];
        all.extend(
            iproduct!(1..=ARGUMENTS, results).map(|(arity, result)| Invoke { arity, result }),
        );
        all
    }
}

fn columns() -> impl Iterator<Item = Column> {
    let by_value = [1, 2, 4, 8].map(Storage::ByValue);
    let storages =
        by_value.into_iter().chain([Storage::Fixed(0), Storage::Varlena, Storage::CString]);
    iproduct!(storages, [1, 2, 4, 8], [false, true]).map(|(storage, align, not_null)| Column {
        storage,
        align,
        not_null,
    })
}
