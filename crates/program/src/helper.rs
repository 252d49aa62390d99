//! The C functions under `bitcode/` that Programs call.

use strum::{EnumIter, IntoStaticStr};

/// A function that takes and returns words. Its C name is `jit_` and its name in snake case.
#[derive(Clone, Copy, Debug, EnumIter, Eq, Hash, IntoStaticStr, PartialEq)]
#[strum(serialize_all = "snake_case", prefix = "jit_")]
pub enum Helper {
    /// `(fcinfo, a)`: PostgreSQL's own function, for what a fast path does not cover.
    Call1,
    /// `(fcinfo, a, b)`: likewise.
    Call2,
    /// `(datum)`: a read-only pointer, if this varlena is a writable expanded object.
    ReadOnly,
    /// `(datum)`: the stored size of a varlena of any form.
    VarlenaSize,
    /// `(datum)`: the stored size of a C string.
    CstringSize,
    /// `(slot, count)`: PostgreSQL's own deforming.
    Deform,
    /// `(hash, next)`: folds the hash of one more key into that of the keys before.
    CombineHashes,
}

impl Helper {
    /// Its symbol, in the library and in the embedded bitcode.
    pub fn symbol(self) -> &'static str {
        self.into()
    }

    /// How many words it takes.
    pub fn arity(self) -> usize {
        use Helper::*;
        match self {
            ReadOnly | VarlenaSize | CstringSize => 1,
            Call1 | Deform | CombineHashes => 2,
            Call2 => 3,
        }
    }

    /// Whether a call matters even when its result is unused.
    pub fn has_effects(self) -> bool {
        use Helper::*;
        matches!(self, Call1 | Call2 | Deform)
    }

    /// Whether optimised code takes in its body. The rest serve rare paths.
    pub fn is_inlined(self) -> bool {
        use Helper::*;
        matches!(self, ReadOnly | CombineHashes)
    }
}
