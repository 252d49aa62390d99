//! The steps of an expression in a form that is the same for every server version.

use jit_program::{Address, Comparison, Datum, Field, Storage};
use pgrx::pg_sys;

use super::cell::Cell;
use super::function::Call;
use super::raw::address;
use super::slot::Stored;
use super::subplan::HashedSubplan;
use super::watch::RescanWatch;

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
    pub per_transition: Address,
    /// The `ExprContext` in whose memory the state lives.
    pub context: Address,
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
    /// Has the node's functions settle a subtotal of ours first. False if one cannot.
    pub fn redirect_functions(&mut self) -> bool {
        // SAFETY: a node builds its transition steps last, and the call is still live.
        unsafe {
            let is_redirected = super::aggregate::settle_before_each_call(self.node, self.index);
            self.call = Call::new(std::ptr::with_exposed_provenance_mut(self.call.fcinfo.word()));
            is_redirected
        }
    }
}

/// `value op ANY (array)` or `value op ALL (array)`. The array is in the step's own cell.
#[derive(Clone, Copy, Debug)]
pub struct Membership {
    /// The operator. The value is its first argument.
    pub call: Call,
    /// The interpreter's helper.
    pub function: Address,
    /// Whether it is ALL.
    pub negated: bool,
    /// The helper uses a hash table, and `call` is the equality even for NOT IN.
    pub hashed: bool,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// The `ExprEvalStep`, which the interpreter's helpers take and cache things in.
    pub address: Address,
    /// Its output, and for many steps also the input.
    pub result: Cell,
    pub kind: Kind,
}

impl Step {
    /// The column of a slot that it reads.
    pub fn column(&self) -> Option<(Slot, usize)> {
        match self.kind {
            Kind::Column { slot, index, .. }
            | Kind::AssignColumn { slot, index, .. }
            | Kind::HashedSubplan { slot, index, .. } => Some((slot, index)),
            _ => None,
        }
    }

    /// Whether a function of the interpreter's is given its `ExprContext` or its plan node.
    pub fn is_delegated(&self) -> bool {
        use Kind::*;
        matches!(
            self.kind,
            Helper(_)
                | Deserialize { .. }
                | SortInput { .. }
                | SlotHelper(_)
                | HashedSubplan { .. }
                | Subscripts { .. }
                | Dispatch { .. }
                | SkipIfRepeated { .. }
        )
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
    Literal(Option<Datum>),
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
    Helper(Address),
    /// Such a function, which also reads the row from its slot.
    SlotHelper(Address),
    /// Such a function, for `column IN (subquery)` with a hash table.
    HashedSubplan {
        function: Address,
        subplan: HashedSubplan,
        slot: Slot,
        index: usize,
    },
    /// Such a function, which returns whether to go on with the next step.
    Subscripts {
        function: Address,
        null: Target,
    },
    /// Such a function, which returns the next step.
    Dispatch {
        function: Address,
        targets: Vec<Target>,
    },

    AggregateResult(usize),
    /// The `WindowFuncExprState`, which gets its number only after the expression is built.
    WindowResult(Address),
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
        function: Address,
        call: Call,
        per_transition: Address,
        to: Target,
    },
    /// `function(state, step, context)` hands its own cell to an aggregate's sort.
    SortInput {
        function: Address,
        /// If an input that has come before may be left out: how the inputs are stored, and the
        /// `ExprContext` of the states.
        distinct: Option<(Storage, Address)>,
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
    pub state: Address,
    pub node: *mut pg_sys::PlanState,
    /// The `ExprStateEvalFunc` that interprets it.
    pub interpreter: Address,
}

impl Steps {
    /// Tells when a [`Kind::PlanParameter`] may have changed, unless that can be at any row.
    pub fn watch_parameter(&self, id: usize) -> Option<RescanWatch> {
        // SAFETY: an expression's node outlives it.
        unsafe { RescanWatch::of_parameter(self.node, id) }
    }
}

/// The server's functions and variables that decoded steps refer to.
pub mod server {
    use super::*;

    pub fn system_column() -> Address {
        address!(ExecEvalSysVar)
    }

    pub fn plan_parameter() -> Address {
        address!(ExecEvalParamExec)
    }

    pub fn call_with_one_argument() -> Address {
        address!(FunctionCall1Coll)
    }

    pub fn start_group() -> Address {
        address!(ExecAggInitGroup)
    }

    /// Moves a new by-reference state into the aggregate's memory, and frees the old.
    pub fn keep_state() -> Address {
        #[cfg(not(since_pg16))]
        return address!(ExecAggTransReparent);
        #[cfg(since_pg16)]
        return address!(ExecAggCopyTransValue);
    }

    pub fn current_memory() -> Address {
        (&raw const pg_sys::CurrentMemoryContext).into()
    }
}
