//! Chooses the stencils for a Program, block by block.

mod condition;
mod operation;
mod tuple;

use jit_program::stencil::{ARGUMENTS, Stencil};
use jit_program::{
    Abi, Block, BlockId, Entry, Exit, Field, Input, Op, Program, Register, Type, Value,
};

use crate::sequence::{Label, Sequence, Word};
use crate::{Refusal, frame};

/// The stencils of a Program, with everything that goes into their holes.
pub fn select(program: &Program, abi: &Abi) -> Result<Sequence, Refusal> {
    if !improves(program) {
        return Err(Refusal::NoGain);
    }
    let mut out = Sequence::new(program.blocks.len(), 8 * program.registers as usize + 16);
    out.emit(Stencil::Enter(program.entry), &[]);
    let arguments = [0, 1, 2].map(|register| out.result(register));
    let mut selector = Selector {
        program,
        abi,
        out,
        arguments,
        registers: vec![[Word::Constant(0); 3]; program.registers as usize],
        fused: condition::fusable(program),
        is_read: tuple::read_attributes(program),
    };
    for param in program.blocks.iter().flat_map(|block| &block.params) {
        selector.registers[param.id as usize] = [(); 3].map(|()| Word::Local(selector.out.local()));
    }
    let mut is_loop_head = vec![false; program.blocks.len()];
    for (index, block) in program.blocks.iter().enumerate() {
        if let Exit::Jump(to, _) = block.exit {
            is_loop_head[to.0] |= to.0 <= index;
        }
    }
    selector.out.jump(label(BlockId(0)));
    for (index, block) in program.blocks.iter().enumerate() {
        let place = if is_loop_head[index] { Sequence::place_loop_head } else { Sequence::place };
        if place(&mut selector.out, label(BlockId(index))) {
            selector.block(BlockId(index), block)?;
        }
    }
    frame::allocate(&mut selector.out)?;
    Ok(selector.out)
}

fn improves(program: &Program) -> bool {
    let saves_work =
        |op: &Op| matches!(op, Op::Fetch(_) | Op::Native(..) | Op::Call { .. } | Op::Compare(..));
    program.entry == Entry::Pipeline
        || program.ops().any(saves_work)
        || !program.ops().any(|op| matches!(op, Op::Invoke(..)))
}

fn label(block: BlockId) -> Label {
    Label(block.0 as u32)
}

struct Selector<'a> {
    program: &'a Program,
    abi: &'a Abi,
    out: Sequence,
    /// Those of the C function.
    arguments: [Word; 3],
    /// The words of each of the Program's registers. Most types have only the first.
    registers: Vec<[Word; 3]>,
    /// The operations that are left to the branch that uses them, by their results.
    fused: Vec<Option<&'a Op>>,
    /// For each register that is an attribute, whether its Datum or null flag is used.
    is_read: Vec<bool>,
}

impl Selector<'_> {
    fn parts(&self, value: Value) -> [Word; 3] {
        match value {
            Value::Register(register) => self.registers[register.id as usize],
            Value::Constant(Type::Decimal, _) => Value::NO_DECIMAL.map(Word::Constant),
            Value::Constant(_, bits) => [Word::Constant(bits); 3],
            Value::Bound(index) => [Word::Bound(index); 3],
            Value::Input(Input::State) => [self.arguments[0]; 3],
            Value::Input(Input::Context) => [self.arguments[1]; 3],
        }
    }

    fn word(&self, value: Value) -> Word {
        self.parts(value)[0]
    }

    /// With each decimal as its words.
    fn words(&self, values: impl IntoIterator<Item = Value>) -> Vec<Word> {
        let mut words = Vec::with_capacity(ARGUMENTS);
        for value in values {
            words.extend_from_slice(&self.parts(value)[..value.ty().words()]);
        }
        words
    }

    /// Takes a result from the first registers.
    fn define(&mut self, result: Option<Register>) {
        let Some(Register { id, ty }) = result else { return };
        for register in 0..ty.words() {
            self.registers[id as usize][register] = self.out.result(register);
        }
    }

    fn block(&mut self, id: BlockId, block: &Block) -> Result<(), Refusal> {
        for inst in &block.insts {
            if inst.result.is_none_or(|result| self.fused[result.id as usize].is_none()) {
                self.operation(inst, None)?;
            }
        }
        match &block.exit {
            Exit::Jump(to, args) => self.jump(id, *to, args),
            &Exit::Branch(condition, then, otherwise) => {
                let (then, otherwise) = (self.entry(then), self.entry(otherwise));
                // Labels are laid out in order, and control runs on into the nearer.
                let on = then.0 > otherwise.0;
                let (far, near) = if on { (then, otherwise) } else { (otherwise, then) };
                self.branch(condition, on, far);
                self.out.jump(near);
            }
            Exit::Attempt { inst, done, failed } => {
                self.operation(inst, Some(label(*failed)))?;
                self.out.jump(label(*done));
            }
            Exit::Return(result) => {
                self.out.load_all(&[self.word(result.null), self.arguments[2]]);
                self.out.emit(Stencil::Store(Field::Flag), &[]);
                self.finish(self.word(result.value));
            }
            Exit::Finish => self.finish(Word::Constant(0)),
            Exit::Interpret(function) => {
                self.invoke(*function, &self.arguments.clone(), Some(Type::Word))?;
                self.out.emit(Stencil::Return, &[]);
            }
            Exit::Yield(outcome) => self.finish(Word::Constant(*outcome as i64)),
        }
        Ok(())
    }

    /// Where to branch for a block, past any that only leads on.
    fn entry(&self, id: BlockId) -> Label {
        match &self.program.blocks[id.0] {
            Block { insts, exit: Exit::Jump(to, args), .. }
                if insts.is_empty() && args.is_empty() =>
            {
                label(*to)
            }
            _ => label(id),
        }
    }

    /// A block's parameters come in the first registers, as far as there are any.
    fn jump(&mut self, from: BlockId, to: BlockId, args: &[Value]) {
        let params =
            self.words(self.program.blocks[to.0].params.iter().copied().map(Value::Register));
        let mut args = self.words(args.iter().copied());
        // Round a loop, one parameter's next value may be another's present one. They are assigned
        // from the last to the first, so one that would be gone by then is copied beforehand.
        if to <= from {
            for (index, arg) in args.iter_mut().enumerate() {
                if params[index + 1..].contains(arg) {
                    self.out.load(0, *arg);
                    *arg = self.out.result(0);
                }
            }
        }
        for (index, (param, arg)) in params.into_iter().zip(args).enumerate().rev() {
            let Word::Local(local) = param else { unreachable!("`select` names the parameters") };
            if arg != param {
                self.out.load(index % ARGUMENTS, arg);
                self.out.assign(local, index % ARGUMENTS);
            }
        }
        self.out.jump(label(to));
    }

    fn finish(&mut self, result: Word) {
        self.out.load(0, result);
        self.out.emit(Stencil::Return, &[]);
    }
}
