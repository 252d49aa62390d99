//! Removes what no result or effect depends on.
//!
//! Folding happens in the [`crate::Builder`]. What is left to do is mostly the decoder's caution:
//! it loads and merges every cell that a later step might read.

use crate::{Exit, Program, Register, Value};

impl Program {
    pub(crate) fn simplify(&mut self) {
        let mut live = Liveness(vec![false; self.registers as usize]);
        // Edges lead forward, so one backward sweep meets every use before its definition.
        for index in (0..self.blocks.len()).rev() {
            let (earlier, later) = self.blocks.split_at_mut(index + 1);
            let block = &mut earlier[index];
            if let Exit::Jump(to, args) = &mut block.exit {
                let mut params = later[to.0 - index - 1].params.iter();
                args.retain(|_| params.next().is_some_and(|&param| live.contains(param)));
            }
            block.exit.for_each_operand(|value| live.insert(value));
            block.insts.reverse();
            block.insts.retain(|inst| {
                let needed = inst.op.has_effects() || inst.result.is_some_and(|r| live.contains(r));
                if needed {
                    inst.op.for_each_operand(|value| live.insert(value));
                }
                needed
            });
            block.insts.reverse();
        }
        for block in &mut self.blocks {
            block.params.retain(|&param| live.contains(param));
        }
    }
}

struct Liveness(Vec<bool>);

impl Liveness {
    fn insert(&mut self, value: Value) {
        if let Value::Register(register) = value {
            self.0[register.id as usize] = true;
        }
    }

    fn contains(&self, register: Register) -> bool {
        self.0[register.id as usize]
    }
}
