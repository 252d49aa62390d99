//! Programs: blocks of instructions in SSA form. An edge leads forward, or back to a loop's head.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use crate::builtins::Builtin;
use crate::{Column, Field, Helper, Nullable, Outcome, Register, SlotKind, Value};

/// What one expression or pipeline computes, apart from any execution of it.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Program {
    /// The first block is the entry.
    pub blocks: Vec<Block>,
    /// One more than the highest register.
    pub registers: u32,
    /// How many words its [`crate::Bindings`] hold.
    pub bindings: u32,
    /// How its code is called.
    pub entry: Entry,
}

/// The two signatures that code can have.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Entry {
    /// An `ExprStateEvalFunc`.
    Expression,
    /// A function of its bindings, which gives an [`Outcome`].
    Pipeline,
}

/// An index into [`Program::blocks`].
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct BlockId(pub usize);

/// Instructions that run in a row.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Block {
    /// What each [`Exit::Jump`] to this block passes.
    pub params: Vec<Register>,
    /// The body.
    pub insts: Vec<Inst>,
    /// Where control goes next.
    pub exit: Exit,
}

/// An operation and the name of its result.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Inst {
    /// Absent where the operation gives nothing.
    pub result: Option<Register>,
    /// What to do.
    pub op: Op,
}

/// A member of the struct at `base`, or of element `index` of the array there.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Place {
    /// A pointer.
    pub base: Value,
    /// The member.
    pub field: Field,
    /// A word.
    pub index: Value,
}

impl Place {
    /// A member of a struct.
    pub fn of(base: Value, field: Field) -> Self {
        Self::at(base, field, 0)
    }

    /// A member of an array's element.
    pub fn at(base: Value, field: Field, index: usize) -> Self {
        Self { base, field, index: Value::word(index as i64) }
    }
}

/// An ordering or equality test.
#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Hash, PartialEq, Serialize)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "the names are PostgreSQL's own suffixes")]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// An operation on two words, which wraps around. The first three also take Booleans.
#[derive(Clone, Copy, Debug, Deserialize, Display, EnumIter, Eq, Hash, PartialEq, Serialize)]
#[strum(serialize_all = "snake_case")]
pub enum Operator {
    /// Bitwise conjunction.
    And,
    /// Bitwise disjunction.
    Or,
    /// Bitwise difference.
    Xor,
    /// The sum.
    Add,
    /// The difference.
    Subtract,
    /// The low word of the product.
    Multiply,
    /// The high word of the unsigned product.
    MultiplyHigh,
    /// A shift by the second operand's low six bits.
    ShiftLeft,
    /// Rotates the low 32 bits to the left, and clears the others.
    RotateLeft32,
}

/// A C function whose bitcode may be installed.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Symbol {
    /// Absent for the server's own functions.
    pub library: Option<Library>,
    /// The C name.
    pub name: String,
}

/// One build of an extension's shared library.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Library {
    /// Its path below `$libdir`, without the suffix.
    pub name: PathBuf,
    /// Changes when the file is replaced, so that code inlined from the old one is not reused.
    pub stamp: [u64; 3],
}

/// Makes the first columns of a slot valid, and leaves alone those that already are.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Fetch {
    /// The `TupleTableSlot`.
    pub slot: Value,
    /// The `TupleTableSlotOps` that it is expected to have. With others, PostgreSQL deforms.
    pub ops: Value,
    /// What those stand for.
    pub kind: SlotKind,
    /// The columns to deform.
    pub columns: Vec<Column>,
    /// The NOT NULL columns that the Program reads unchecked. It fails if one is NULL.
    pub trusted: Vec<usize>,
}

impl Fetch {
    /// With more columns valid than this, PostgreSQL deforms the rest. Compiled deforming always
    /// starts at the first column, which keeps offsets constant, and is about four times as fast.
    pub fn restart_limit(&self) -> usize {
        (self.columns.len() - self.columns.len() / 4).max(8)
    }
}

/// Starts on a physical tuple, and gives a [`crate::Type::Tuple`].
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Open {
    /// Its `HeapTupleHeader`.
    pub header: Value,
    /// Where to write a null bitmap if the tuple has fewer than `columns`.
    pub room: Value,
    /// How many columns the bitmap must cover.
    pub columns: usize,
    /// Bytes of the bitmap, each with the bits that it must have. It fails if one is clear.
    pub required: Vec<(usize, usize)>,
}

/// Passes one column of a tuple, and gives a [`crate::Type::Attribute`].
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Attribute {
    /// The address after the column before.
    pub position: Value,
    /// The tuple's null bitmap.
    pub bitmap: Value,
    /// The column's bit in that.
    pub index: usize,
    /// How it is stored.
    pub column: Column,
}

/// An operation.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Op {
    /// Reads memory.
    Load(Place),
    /// Where a load would read.
    Address(Place),
    /// Writes memory.
    Store(Place, Value),
    /// Turns a Datum into the result's native type, or a native value into a Datum.
    Convert(Value),
    /// A decimal, from its three words.
    Decimal([Value; 3]),
    /// Boolean negation.
    Not(Value),
    /// Arithmetic.
    Binary(Operator, Value, Value),
    /// The first word if the Boolean holds, and else the second.
    Select(Value, Value, Value),
    /// Compares signed integers.
    Compare(Comparison, Value, Value),
    /// Hints that the memory so many bytes after an address will soon be read.
    Prefetch(Value, usize),
    /// Deforms a slot's tuple.
    Fetch(Box<Fetch>),
    /// Starts on a tuple.
    Open(Box<Open>),
    /// Passes one of its columns.
    Attribute(Box<Attribute>),
    /// One of the three words that the two operations above give.
    Part(Value, usize),
    /// The fast path of a built-in. Where it fails, it has changed nothing.
    Native(&'static Builtin, Vec<Value>),
    /// Calls a `PGFunction` whose arguments are already in `fcinfo`.
    Call {
        /// Its address.
        function: Value,
        /// Its `FunctionCallInfo`.
        fcinfo: Value,
        /// Its name, where the body may stand in for the call.
        symbol: Option<Box<Symbol>>,
    },
    /// Calls the C function at an address, with words as arguments.
    Invoke(Value, Vec<Value>),
    /// Calls one of our helpers.
    Helper(Helper, Vec<Value>),
}

/// How a block ends.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Exit {
    /// Goes on in a block, with values for its parameters. Only this exit can lead back.
    Jump(BlockId, Vec<Value>),
    /// Goes on in the first block if the Boolean holds, else in the second.
    Branch(Value, BlockId, BlockId),
    /// Tries an operation that can fail.
    Attempt {
        /// Its result is defined from `done` on.
        inst: Inst,
        /// Where success leads.
        done: BlockId,
        /// Where failure leads, which is taken to be rare.
        failed: BlockId,
    },
    /// Returns a Datum and its null flag.
    Return(Nullable),
    /// Returns without touching the caller's null flag, which may be absent.
    #[default]
    Finish,
    /// Has the `ExprStateEvalFunc` at this address evaluate the row from the start.
    Interpret(Value),
    /// Returns from a pipeline.
    Yield(Outcome),
}

impl Op {
    /// Visits each operand.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        let mut all = |values: &[Value]| values.iter().copied().for_each(&mut visit);
        match self {
            Self::Load(place) | Self::Address(place) => all(&[place.base, place.index]),
            Self::Store(place, value) => all(&[place.base, place.index, *value]),
            Self::Convert(value)
            | Self::Not(value)
            | Self::Prefetch(value, _)
            | Self::Part(value, _) => all(&[*value]),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) => all(&[*a, *b]),
            Self::Select(condition, a, b) => all(&[*condition, *a, *b]),
            Self::Decimal(words) => all(words),
            Self::Open(open) => all(&[open.header, open.room]),
            Self::Attribute(attribute) => all(&[attribute.position, attribute.bitmap]),
            Self::Fetch(fetch) => all(&[fetch.slot, fetch.ops]),
            Self::Native(_, args) | Self::Helper(_, args) => all(args),
            Self::Call { function, fcinfo, .. } => all(&[*function, *fcinfo]),
            Self::Invoke(function, args) => {
                all(&[*function]);
                all(args);
            }
        }
    }

    /// Whether it matters even when its result is unused.
    pub fn has_effects(&self) -> bool {
        match self {
            Self::Store(..)
            | Self::Fetch(_)
            | Self::Prefetch(..)
            | Self::Call { .. }
            | Self::Invoke(..) => true,
            Self::Helper(helper, _) => helper.has_effects(),
            _ => false,
        }
    }

    /// Whether it belongs in an [`Exit::Attempt`].
    pub fn can_fail(&self) -> bool {
        match self {
            Self::Fetch(fetch) => !fetch.trusted.is_empty(),
            Self::Open(open) => !open.required.is_empty(),
            Self::Native(builtin, _) => builtin.lowering.can_fail(),
            _ => false,
        }
    }
}

impl Exit {
    /// Visits each operand.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        match self {
            Self::Jump(_, args) => args.iter().copied().for_each(visit),
            Self::Branch(value, ..) | Self::Interpret(value) => visit(*value),
            Self::Attempt { inst, .. } => inst.op.for_each_operand(visit),
            Self::Return(result) => [result.value, result.null].into_iter().for_each(visit),
            Self::Finish | Self::Yield(_) => {}
        }
    }

    /// The blocks that can follow.
    pub fn successors(&self) -> Vec<BlockId> {
        match self {
            Self::Jump(to, _) => vec![*to],
            Self::Branch(_, a, b) | Self::Attempt { done: a, failed: b, .. } => vec![*a, *b],
            _ => Vec::new(),
        }
    }
}

impl Program {
    /// Every operation, attempted ones included.
    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.blocks.iter().flat_map(|block| {
            let attempted = match &block.exit {
                Exit::Attempt { inst, .. } => Some(inst),
                _ => None,
            };
            block.insts.iter().chain(attempted).map(|inst| &inst.op)
        })
    }

    /// The functions whose bodies could stand in for a call, once per call.
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.ops().filter_map(|op| match op {
            Op::Call { symbol, .. } => symbol.as_deref(),
            _ => None,
        })
    }

    /// A measure of the work that compiling it takes: one per block and operation, and more for
    /// the operations that expand.
    pub fn size(&self) -> usize {
        let weight = |op: &Op| match op {
            Op::Fetch(fetch) => 8 + 4 * fetch.columns.len(),
            Op::Attribute(_) => 3,
            Op::Helper(helper, _) if helper.is_inlined() => 8,
            Op::Native(builtin, _) if builtin.lowering.helper().is_some_and(Helper::is_inlined) => {
                8
            }
            _ => 1,
        };
        self.blocks.len() + self.ops().map(weight).sum::<usize>()
    }
}
