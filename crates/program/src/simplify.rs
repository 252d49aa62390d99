//! Removes what no result or effect depends on.
//!
//! Folding happens in the [`crate::Builder`]. What is left to do is mostly the decoder's caution:
//! it loads and merges every cell that a later step might read.

use crate::{BlockId, Exit, Op, Program, Register, Value};

/// Where a register's value comes from.
#[derive(Clone, Copy)]
enum Definition<'a> {
    /// An operation that is kept anyway.
    Kept,
    Pure(&'a Op),
    /// So many parameters into a block.
    Parameter(BlockId, usize),
}

impl Program {
    pub(crate) fn simplify(&mut self) {
        let live = self.live_registers();
        let is_live = |register: &Register| live[register.id as usize];
        for index in 0..self.blocks.len() {
            if let Exit::Jump(to, ref mut args) = self.blocks[index].exit {
                let args = std::mem::take(args).into_iter().zip(&self.blocks[to.0].params);
                let args = args.filter(|(_, param)| is_live(param)).map(|(arg, _)| arg).collect();
                self.blocks[index].exit = Exit::Jump(to, args);
            }
        }
        for block in &mut self.blocks {
            block.params.retain(is_live);
            block.insts.retain(|inst| inst.op.has_effects() || inst.result.iter().any(is_live));
        }
    }

    /// Follows operands from each effect and exit. A loop's parameter is not live merely because
    /// its own next value depends on it.
    fn live_registers(&self) -> Vec<bool> {
        let mut definitions = vec![Definition::Kept; self.registers as usize];
        let (mut wanted, mut jumps) = (Vec::new(), Vec::new());
        for (index, block) in self.blocks.iter().enumerate() {
            for (position, param) in block.params.iter().enumerate() {
                definitions[param.id as usize] = Definition::Parameter(BlockId(index), position);
            }
            for inst in &block.insts {
                match inst.result {
                    _ if inst.op.has_effects() => inst.op.for_each_operand(|it| wanted.push(it)),
                    Some(result) => definitions[result.id as usize] = Definition::Pure(&inst.op),
                    None => {}
                }
            }
            match &block.exit {
                Exit::Jump(to, args) if !args.is_empty() => jumps.push((*to, args)),
                exit => exit.for_each_operand(|value| wanted.push(value)),
            }
        }
        jumps.sort_unstable_by_key(|&(to, _)| to);

        let mut live = vec![false; definitions.len()];
        while let Some(value) = wanted.pop() {
            let Value::Register(Register { id, .. }) = value else { continue };
            if std::mem::replace(&mut live[id as usize], true) {
                continue;
            }
            match definitions[id as usize] {
                Definition::Kept => {}
                Definition::Pure(op) => op.for_each_operand(|value| wanted.push(value)),
                Definition::Parameter(block, position) => {
                    let first = jumps.partition_point(|&(to, _)| to < block);
                    let incoming = jumps[first..].iter().take_while(|&&(to, _)| to == block);
                    wanted.extend(incoming.map(|(_, args)| args[position]));
                }
            }
        }
        live
    }
}
