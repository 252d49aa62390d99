//! Chooses the stencils for a Program, block by block.

mod condition;
mod operation;
mod tuple;

use jit_program::stencil::{REGISTERS, Stencil};
use jit_program::{
    Abi, Block, BlockId, Column, Exit, Field, Input, Op, Outcome, Program, Register, Type, Value,
};

use self::tuple::Rows;
use crate::sequence::{Label, Sequence, Word};
use crate::{Refusal, frame};

/// The stencils of a Program, with everything that goes into their holes.
pub fn select(program: &Program, abi: &Abi) -> Result<Sequence, Refusal> {
    improves(program).then_some(()).ok_or(Refusal::NoGain)?;
    let mut out = Sequence::new(program.blocks.len(), 8 * program.registers as usize + 16);
    out.emit(Stencil::Enter { loops: program.page.is_some() }, &[]);
    let arguments = [0, 1, 2].map(|register| out.result(register));
    let mut selector = Selector {
        program,
        abi,
        out,
        arguments,
        registers: vec![[Word::Constant(0); 3]; program.registers as usize],
        fused: condition::fusable(program),
        rows: None,
    };
    for param in program.blocks.iter().flat_map(|block| &block.params) {
        selector.registers[param.id as usize] = [(); 3].map(|()| Word::Local(selector.out.local()));
    }
    let ends = program.page.as_deref().map(|columns| selector.begin_loop(columns));
    selector.out.jump(label(BlockId(0)));
    for (index, block) in program.blocks.iter().enumerate() {
        if selector.out.place(label(BlockId(index))) {
            selector.block(block)?;
        }
    }
    for (end, outcome) in ends.into_iter().flatten() {
        if selector.out.place(end) {
            selector.stop(outcome);
        }
    }
    let reserved = if program.page.is_some() { Column::BITMAP_BYTES } else { 0 };
    frame::allocate(&mut selector.out, reserved, arguments.len())?;
    Ok(selector.out)
}

fn improves(program: &Program) -> bool {
    let saves_work =
        |op: &Op| matches!(op, Op::Fetch(_) | Op::Native(..) | Op::Call { .. } | Op::Compare(..));
    program.page.is_some()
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
    /// The words of each of the Program's registers. Only a decimal has more than the first.
    registers: Vec<[Word; 3]>,
    /// The operations that are left to the branch that uses them, by their results.
    fused: Vec<Option<&'a Op>>,
    rows: Option<Rows<'a>>,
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
        let mut words = Vec::with_capacity(REGISTERS);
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

    fn block(&mut self, block: &Block) -> Result<(), Refusal> {
        for inst in &block.insts {
            if inst.result.is_none_or(|result| self.fused[result.id as usize].is_none()) {
                self.operation(inst, None)?;
            }
        }
        match &block.exit {
            Exit::Jump(to, args) => self.jump(*to, args),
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
            Exit::NextRow { absorbed } => self.next_row(*absorbed),
            Exit::Yield(outcome) => self.stop(*outcome),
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
            Block { insts, exit: Exit::NextRow { absorbed: false }, .. } if insts.is_empty() => {
                self.rows().filtered
            }
            _ => label(id),
        }
    }

    /// A block's parameters come in the first registers, as far as there are any.
    fn jump(&mut self, to: BlockId, args: &[Value]) {
        let params =
            self.words(self.program.blocks[to.0].params.iter().copied().map(Value::Register));
        for (index, (param, arg)) in
            params.into_iter().zip(self.words(args.iter().copied())).enumerate().rev()
        {
            let Word::Local(param) = param else { unreachable!("`select` names the parameters") };
            self.out.load(index % REGISTERS, arg);
            self.out.assign(param, index % REGISTERS);
        }
        self.out.jump(label(to));
    }

    fn stop(&mut self, outcome: Outcome) {
        self.finish(Word::Constant(outcome as i64));
    }

    fn finish(&mut self, result: Word) {
        self.out.load(0, result);
        self.out.emit(Stencil::Return, &[]);
    }
}
