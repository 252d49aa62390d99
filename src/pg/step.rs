//! The steps of an expression in a form that is the same for every server version.

use jit_program::{Column, Comparison, Field, SlotKind};
use pgrx::pg_sys::{self, Datum, NullableDatum};

use super::function::Call;
use super::raw::address;
use super::watch::RescanWatch;

/// Where the executor keeps one value and its null flag. The flag's address identifies it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Cell {
    value: *mut Datum,
    null: *mut bool,
}

impl Cell {
    /// # Safety
    /// The pointers belong to a live expression, or are never read through [`Self::contents`].
    pub(super) unsafe fn new(value: *mut Datum, null: *mut bool) -> Self {
        Self { value, null }
    }

    /// # Safety
    /// As for [`Self::new`].
    pub(super) unsafe fn nullable(pair: *mut NullableDatum) -> Self {
        // SAFETY: only addresses are taken.
        unsafe { Self { value: &raw mut (*pair).value, null: &raw mut (*pair).isnull } }
    }

    pub fn value_address(self) -> usize {
        self.value as usize
    }

    pub fn null_address(self) -> usize {
        self.null as usize
    }

    /// What an argument's cell holds now: its Datum, unless it is NULL.
    pub fn contents(self) -> Option<usize> {
        // SAFETY: the executor zeroes a call's arguments when it allocates them.
        unsafe { (!*self.null).then(|| (*self.value).value()) }
    }
}

/// The slots of an `ExprContext`.
#[derive(Clone, Copy, Debug, enum_map::Enum, Eq, PartialEq)]
pub enum Slot {
    Inner,
    Outer,
    Scan,
    Old,
    New,
}

impl Slot {
    pub fn field(self) -> Field {
        match self {
            Self::Inner => Field::InnerSlot,
            Self::Outer => Field::OuterSlot,
            Self::Scan => Field::ScanSlot,
            Self::Old => Field::OldSlot,
            Self::New => Field::NewSlot,
        }
    }
}

/// What the plan promises about the tuples in a slot.
#[derive(Clone, Debug)]
pub struct Stored {
    pub kind: SlotKind,
    /// The address of its `TupleTableSlotOps`.
    pub ops: usize,
    pub columns: Vec<Column>,
}

/// The index of a step.
pub type Target = usize;

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Always,
    Null,
    NotNull,
    NotTrue,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Operand {
    First,
    Middle,
    Last,
}

/// One call of an aggregate's transition function, for one grouping set.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    /// The first argument is the state.
    pub call: Call,
    /// The `AggStatePerTrans`.
    pub per_transition: usize,
    /// The `ExprContext` in whose memory the state lives.
    pub context: usize,
    pub set: usize,
    /// Which of the node's arrays of group states, and which element of it.
    pub groups: usize,
    pub index: usize,
    pub by_value: bool,
    /// Whether the first input becomes the state.
    pub starts_from_input: bool,
    pub(super) node: *mut pg_sys::AggState,
}

impl Transition {
    /// Lets the state carry a subtotal of ours, if that can be arranged.
    pub fn allow_subtotal(&self) -> bool {
        // SAFETY: a node builds its transition steps last.
        unsafe { super::aggregate::settle_before_reading(self.node, self.index) }
    }
}

/// `value op ANY (array)` or `value op ALL (array)`. The array is in the step's own cell.
#[derive(Clone, Copy, Debug)]
pub struct Membership {
    /// The operator. The value is its first argument.
    pub call: Call,
    /// The interpreter's helper.
    pub function: usize,
    /// Whether it is ALL.
    pub negated: bool,
    /// The helper uses a hash table, and `call` is the equality even for NOT IN.
    pub hashed: bool,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// The `ExprEvalStep`, which the interpreter's helpers take and cache things in.
    pub address: usize,
    /// Its output, and for many steps also the input.
    pub result: Cell,
    pub kind: Kind,
}

impl Step {
    /// The column of a slot that it reads.
    pub fn column(&self) -> Option<usize> {
        match self.kind {
            Kind::Column { index, .. } | Kind::AssignColumn { index, .. } => Some(index),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(not(since_pg18), expect(dead_code, reason = "some steps are newer"))]
pub enum Kind {
    /// Returns the expression's result cell.
    Return,
    /// Ends an expression that is run for its effects.
    Finish,

    Fetch {
        slot: Slot,
        count: usize,
        stored: Option<Stored>,
    },
    Column {
        slot: Slot,
        index: usize,
        /// The type that it had when the statement was planned.
        expected: pg_sys::Oid,
    },
    SystemColumn {
        slot: Slot,
    },
    AssignColumn {
        slot: Slot,
        index: usize,
        output: usize,
    },
    AssignResult {
        output: usize,
        read_only: bool,
    },

    /// A constant, or a parameter that is fixed for the execution.
    Literal(Option<usize>),
    Copy {
        from: Cell,
        read_only: bool,
    },
    /// The value that the caller left in the `ExprContext`, for CASE or a domain.
    Supplied {
        value: Field,
        null: Field,
    },
    /// A parameter that the executor sets, perhaps by running an InitPlan on first use.
    PlanParameter(usize),

    Call(Call),
    Distinct {
        call: Call,
        negate: bool,
    },
    NullIf {
        call: Call,
        read_only: bool,
    },
    CoerceViaText {
        output: Call,
        input: Call,
    },
    CompareRows {
        call: Call,
        null: Target,
        decided: Target,
    },
    RowOrder(Comparison),
    Membership(Membership),
    /// Hashes one key, on top of `previous`. A NULL key jumps to `null`, if there is one.
    Hash {
        call: Call,
        previous: Option<Cell>,
        null: Option<Target>,
    },

    /// One operand of an AND, which false decides, or of an OR, which true decides.
    Logic {
        deciding: bool,
        operand: Operand,
        any_null: Cell,
        done: Target,
    },
    Not,
    Qual {
        failed: Target,
    },
    Jump {
        condition: Condition,
        to: Target,
    },
    IsNull {
        negate: bool,
    },
    Is {
        expected: bool,
        negate: bool,
    },
    /// OLD or NEW in RETURNING, which is NULL while this flag of the `ExprState` is set.
    Returning {
        absent: u8,
        done: Target,
    },

    /// A function of `(state, step, context)` does the work.
    Helper(usize),
    /// Likewise, and reads or fills slots.
    SlotHelper(usize),
    /// Likewise, and returns whether to go on with the next step.
    Subscripts {
        function: usize,
        null: Target,
    },
    /// Likewise, and returns the next step.
    Dispatch {
        function: usize,
        targets: Vec<Target>,
    },

    AggregateResult(usize),
    /// The `WindowFuncExprState`, which gets its number only after the expression is built.
    WindowResult(usize),
    Deserialize {
        call: Call,
        null: Option<Target>,
    },
    SkipIfAnyNull {
        cells: Vec<Cell>,
        to: Target,
    },
    SkipIfSpilled {
        groups: usize,
        to: Target,
    },
    /// `function(node, per_transition)` reads the call's arguments and says if they are new.
    SkipIfRepeated {
        function: usize,
        call: Call,
        per_transition: usize,
        to: Target,
    },
    Transition(Transition),
}

/// A whole expression.
#[derive(Debug)]
pub struct Steps {
    pub steps: Vec<Step>,
    /// The `ExprState`'s own cell.
    pub result: Cell,
    /// The `ExprState` and its `PlanState`.
    pub state: usize,
    pub node: usize,
    /// The `ExprStateEvalFunc` that interprets it.
    pub interpreter: usize,
}

impl Steps {
    /// Tells when a [`Kind::PlanParameter`] may have changed, unless that can be at any row.
    pub fn watch_parameter(&self, id: usize) -> Option<RescanWatch> {
        // SAFETY: an expression's node outlives it.
        unsafe { RescanWatch::of_parameter(self.node as *mut _, id) }
    }
}

/// The server's functions and variables that decoded steps refer to.
pub mod server {
    use super::*;

    pub fn system_column() -> usize {
        address!(ExecEvalSysVar)
    }

    pub fn plan_parameter() -> usize {
        address!(ExecEvalParamExec)
    }

    pub fn start_group() -> usize {
        address!(ExecAggInitGroup)
    }

    /// Moves a new by-reference state into the aggregate's memory, and frees the old.
    pub fn keep_state() -> usize {
        #[cfg(not(since_pg16))]
        return address!(ExecAggTransReparent);
        #[cfg(since_pg16)]
        return address!(ExecAggCopyTransValue);
    }

    pub fn current_memory() -> usize {
        &raw const pg_sys::CurrentMemoryContext as usize
    }
}
