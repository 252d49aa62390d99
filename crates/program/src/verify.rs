//! Checks a Program before code is generated from it.
//!
//! - Every block is reached from an earlier one. An edge that leads back is a jump to a block that
//!   dominates it, and not to the first: so loops have one way in, and their order is that of the text.
//! - A jump passes one value of the right type per parameter. A block that is entered in any other
//!   way has no parameter and no second predecessor.
//! - A register is defined once, and its definition dominates its uses.
//! - Operands have the types that their operation takes, and bindings exist.
//! - Only a pipeline yields, and only an expression has the other exits.
//! - An operation is attempted exactly if it can fail.

use thiserror::Error;

use crate::{Block, BlockId, Entry, Exit, Inst, Op, Operator, Program, Register, Type, Value};

/// A broken invariant.
#[derive(Debug, Error, Eq, PartialEq)]
#[error("invalid Program: {rule} in block {block}")]
pub struct Invalid {
    /// The index of the block that breaks it.
    pub block: usize,
    /// What is wrong there.
    pub rule: &'static str,
}

type Checked = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(rule) }
}

impl Program {
    /// Checks the invariants listed in this module.
    pub fn verify(&self) -> Result<(), Invalid> {
        let mut verifier = Verifier {
            program: self,
            dominators: vec![None; self.blocks.len()],
            shortcuts: Vec::with_capacity(self.blocks.len()),
            definitions: vec![None; self.registers as usize],
            sealed: vec![false; self.blocks.len()],
        };
        self.blocks.iter().enumerate().try_for_each(|(index, block)| {
            verifier.block(BlockId(index), block).map_err(|rule| Invalid { block: index, rule })
        })
    }
}

struct Verifier<'a> {
    program: &'a Program,
    /// The immediate dominator of each block, as far as the edges seen so far tell.
    dominators: Vec<Option<BlockId>>,
    /// For each block that has been begun, its depth in their tree and a more distant dominator.
    shortcuts: Vec<(usize, BlockId)>,
    definitions: Vec<Option<(BlockId, Type)>>,
    /// The blocks that may have no further predecessor.
    sealed: Vec<bool>,
}

impl Verifier<'_> {
    fn block(&mut self, id: BlockId, block: &Block) -> Checked {
        require(id.0 == 0 || self.dominators[id.0].is_some(), "unreachable block")?;
        self.shortcuts.push(self.dominators[id.0].map_or((0, id), |above| self.shortcut(above)));
        block.params.iter().try_for_each(|&param| self.define(param, id))?;
        for inst in &block.insts {
            require(!inst.op.can_fail(), "unattempted operation that can fail")?;
            self.operands(id, |visit| inst.op.for_each_operand(visit))?;
            require(is_well_typed(inst), "operand of the wrong type")?;
            inst.result.map_or(Ok(()), |result| self.define(result, id))?;
        }
        self.operands(id, |visit| block.exit.for_each_operand(visit))?;
        let jumps = matches!(block.exit, Exit::Jump(..));
        block.exit.successors().into_iter().try_for_each(|to| self.edge(id, to, jumps))?;
        self.exit(&block.exit)
    }

    fn exit(&mut self, exit: &Exit) -> Checked {
        let well_typed = match exit {
            Exit::Jump(to, args) => {
                let params = &self.program.blocks[to.0].params;
                args.iter().map(|arg| arg.ty()).eq(params.iter().map(|param| param.ty))
            }
            Exit::Branch(condition, ..) => condition.ty() == Type::Bool,
            Exit::Attempt { inst, done, .. } => {
                require(inst.op.can_fail(), "attempted operation that cannot fail")?;
                inst.result.map_or(Ok(()), |result| self.define(result, *done))?;
                is_well_typed(inst)
            }
            Exit::Return(result) => {
                (result.value.ty(), result.null.ty()) == (Type::Word, Type::Bool)
            }
            Exit::Interpret(function) => function.ty() == Type::Word,
            Exit::Finish | Exit::Yield(_) => true,
        };
        let is_pipeline = self.program.entry == Entry::Pipeline;
        let suits = !exit.successors().is_empty() || matches!(exit, Exit::Yield(_)) == is_pipeline;
        require(suits, "exit of the other kind of Program")?;
        require(well_typed, "operand of the wrong type")
    }

    fn edge(&mut self, from: BlockId, to: BlockId, jumps: bool) -> Checked {
        require(to.0 < self.program.blocks.len(), "edge to no block")?;
        if to <= from {
            let is_head = to.0 > 0 && !self.sealed[to.0] && self.common_dominator(from, to) == to;
            return require(jumps && is_head, "edge that leads back, but not to a loop's head");
        }
        let known = self.dominators[to.0];
        let alone = known.is_none() && self.program.blocks[to.0].params.is_empty();
        require(!self.sealed[to.0] && (jumps || alone), "branch to a join")?;
        self.sealed[to.0] = !jumps;
        self.dominators[to.0] =
            Some(known.map_or(from, |other| self.common_dominator(from, other)));
        Ok(())
    }

    /// Two leaps of one length make a longer one, so any dominator is a few leaps away.
    fn shortcut(&self, above: BlockId) -> (usize, BlockId) {
        let (depth, near) = self.shortcuts[above.0];
        let (near_depth, far) = self.shortcuts[near.0];
        let are_equal = depth - near_depth == near_depth - self.shortcuts[far.0].0;
        (depth + 1, if are_equal { far } else { above })
    }

    fn common_dominator(&self, a: BlockId, b: BlockId) -> BlockId {
        let (mut earlier, mut later) = (a.min(b), a.max(b));
        while earlier != later {
            let leap = Some(self.shortcuts[later.0].1).filter(|&leap| leap >= earlier);
            let next = leap.or(self.dominators[later.0]).unwrap_or(BlockId(0));
            (earlier, later) = (earlier.min(next), earlier.max(next));
        }
        earlier
    }

    fn define(&mut self, register: Register, block: BlockId) -> Checked {
        let slot = self.definitions.get_mut(register.id as usize).ok_or("unknown register")?;
        require(slot.replace((block, register.ty)).is_none(), "register defined twice")
    }

    fn operands(&self, block: BlockId, each: impl FnOnce(&mut dyn FnMut(Value))) -> Checked {
        let mut available = true;
        each(&mut |value| available &= self.is_available(value, block));
        require(available, "operand that is not defined on every path")
    }

    fn is_available(&self, value: Value, block: BlockId) -> bool {
        match value {
            Value::Register(register) => match self.definitions.get(register.id as usize) {
                Some(&Some((home, ty))) => {
                    ty == register.ty && home <= block && self.common_dominator(home, block) == home
                }
                _ => false,
            },
            Value::Bound(index) => index < self.program.bindings,
            Value::Constant(..) | Value::Input(_) => true,
        }
    }
}

fn is_well_typed(inst: &Inst) -> bool {
    let result = inst.result.map(|register| register.ty);
    let words = |values: &[Value]| values.iter().all(|value| value.ty() == Type::Word);
    match &inst.op {
        Op::Load(place) => words(&[place.base, place.index]) && result == Some(place.field.ty()),
        Op::Address(place) => words(&[place.base, place.index]) && result == Some(Type::Word),
        Op::Store(place, value) => {
            words(&[place.base, place.index]) && value.ty() == place.field.ty()
        }
        Op::Convert(value) => result.is_some_and(|to| (to == Type::Word) != words(&[*value])),
        Op::Decimal(parts) => words(parts) && result == Some(Type::Decimal),
        Op::Prefetch(address, _) => words(&[*address]) && result.is_none(),
        Op::Open(open) => words(&[open.header, open.room]) && result == Some(Type::Tuple),
        Op::Attribute(it) => words(&[it.position, it.bitmap]) && result == Some(Type::Attribute),
        Op::Part(whole, part) => match (whole.ty(), part) {
            (Type::Attribute, 1) => result == Some(Type::Bool),
            (Type::Tuple | Type::Attribute, ..3) => result == Some(Type::Word),
            _ => false,
        },
        Op::Not(value) => value.ty() == Type::Bool && result == Some(Type::Bool),
        Op::Binary(operator, a, b) => {
            let is_logic = matches!(operator, Operator::And | Operator::Or | Operator::Xor);
            let suits = a.ty() == Type::Word || (a.ty() == Type::Bool && is_logic);
            suits && a.ty() == b.ty() && result == Some(a.ty())
        }
        Op::Select(condition, a, b) => {
            condition.ty() == Type::Bool && words(&[*a, *b]) && result == Some(Type::Word)
        }
        Op::Compare(_, a, b) => a.ty() == b.ty() && result == Some(Type::Bool),
        Op::Fetch(fetch) => {
            let not_null = |&index: &usize| fetch.columns.get(index).is_some_and(|c| c.not_null);
            words(&[fetch.slot, fetch.ops]) && fetch.trusted.iter().all(not_null)
        }
        Op::Native(builtin, args) => {
            args.iter().map(|arg| arg.ty()).eq(builtin.args.iter().copied())
                && result == Some(builtin.result)
        }
        Op::Call { function, fcinfo, .. } => {
            words(&[*function, *fcinfo]) && result == Some(Type::Word)
        }
        Op::Invoke(function, args) => words(&[*function]) && words(args),
        Op::Helper(helper, args) => {
            args.iter().map(|arg| arg.ty()).eq(helper.params().iter().copied())
                && result.is_none_or(|ty| ty == helper.result())
        }
    }
}
