//! Conditions as branches: a comparison is fused with its jump, and logic becomes control flow.

use jit_program::stencil::Stencil;
use jit_program::{Exit, Op, Operator, Program, Type, Value};

use super::Selector;
use super::operation::comparison;
use crate::sequence::Label;

/// The rest of a larger one is computed as values, which bounds the recursion here.
const LARGEST_CONDITION: usize = 32;

/// For each register, its operation if that only decides the branch at the end of its block.
pub(super) fn fusable(program: &Program) -> Vec<Option<&Op>> {
    let mut uses = vec![0u32; program.registers as usize];
    let mut count = |value: Value| {
        if let Value::Register(register) = value {
            uses[register.id as usize] += 1;
        }
    };
    for block in &program.blocks {
        block.insts.iter().for_each(|inst| inst.op.for_each_operand(&mut count));
        block.exit.for_each_operand(&mut count);
    }

    let (mut fused, mut wanted) = (vec![None; uses.len()], Vec::new());
    for block in &program.blocks {
        let Exit::Branch(condition, ..) = block.exit else { continue };
        wanted.clear();
        wanted.push(condition);
        for inst in block.insts.iter().rev() {
            let Some(result) = inst.result else { continue };
            if uses[result.id as usize] == 1
                && wanted.len() < LARGEST_CONDITION
                && wanted.contains(&Value::Register(result))
            {
                match &inst.op {
                    Op::Not(_) | Op::Binary(Operator::And | Operator::Or, ..) => {
                        inst.op.for_each_operand(|value| wanted.push(value))
                    }
                    Op::Compare(..) | Op::Convert(_) => {}
                    Op::Native(builtin, _) if builtin.shape().is_condition() => {}
                    _ => continue,
                }
                fused[result.id as usize] = Some(&inst.op);
            }
        }
    }
    fused
}

impl Selector<'_> {
    /// Jumps to `to` if the truth of `condition` is `on`, and otherwise goes on.
    pub(super) fn branch(&mut self, condition: Value, on: bool, to: Label) {
        debug_assert_eq!(condition.ty(), Type::Bool);
        let op = match condition {
            Value::Register(register) => self.fused[register.id as usize],
            _ => None,
        };
        match op {
            Some(&Op::Not(operand)) => self.branch(operand, !on, to),
            Some(&Op::Binary(operator, a, b)) => {
                let deciding = operator == Operator::Or;
                let otherwise = (deciding != on).then(|| self.out.label());
                self.branch(a, deciding, otherwise.unwrap_or(to));
                self.branch(b, on, to);
                otherwise.map(|label| self.out.place(label));
            }
            Some(&Op::Compare(how, a, b)) => {
                self.compute(comparison(how, a.ty()), &[a, b], Some(on), Some(to))
            }
            Some(Op::Native(builtin, args)) => {
                self.compute(builtin.shape(), args, Some(on), Some(to))
            }
            Some(&Op::Convert(datum)) => self.test(datum, on, to),
            _ => self.test(condition, on, to),
        }
    }

    fn test(&mut self, value: Value, on: bool, to: Label) {
        let register = self.out.load_anywhere(self.word(value));
        self.out.emit_branch(Stencil::Test { register, on }, &[], Some(to));
    }
}
