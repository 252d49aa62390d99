//! The fast paths of the built-ins.

mod cast;
mod float;
mod integer;

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use jit_program::builtins::{Arithmetic, Lowering, Shape};
use jit_program::{Comparison, Helper, Type, UNCOVERED};

use super::ir::{Int, Ir};

/// The builder, and the way out for values that a fast path does not cover.
struct Fast<'a, 'ctx> {
    ir: &'a Ir<'a, 'ctx>,
    failed: Option<BasicBlock<'ctx>>,
}

impl<'ctx> Fast<'_, 'ctx> {
    /// Leaves the operation to PostgreSQL unless `condition` holds.
    fn require(&self, condition: Int<'ctx>) {
        self.ir.guard(condition, self.failed.expect("the table says that this lowering can fail"));
    }

    fn helper(&self, helper: Helper, args: &[Int<'ctx>]) -> Vec<Int<'ctx>> {
        let result = self.ir.helper_words(helper, args);
        if helper.is_partial() {
            let mark = result[usize::from(helper.result() == Type::Decimal)];
            self.require(self.ir.is(mark, IntPredicate::NE, UNCOVERED));
        }
        result
    }
}

/// A decimal, among the arguments or as the result, is its words.
pub(super) fn lower<'ctx>(
    ir: &Ir<'_, 'ctx>,
    shape: Shape,
    args: &[Int<'ctx>],
    failed: Option<BasicBlock<'ctx>>,
) -> Vec<Int<'ctx>> {
    let fast = Fast { ir, failed };
    let result = match shape.lowering {
        Lowering::CompareSigned(how) => fast.compare_integers(signed(how), args[0], args[1]),
        Lowering::CompareUnsigned(how) => fast.compare_integers(unsigned(how), args[0], args[1]),
        Lowering::CompareFloats(how) => fast.compare_floats(how, args[0], args[1]),
        Lowering::Integer(operation) => fast.integer(operation, args[0], args[1]),
        Lowering::Float(operation) => fast.float(operation, args[0], args[1]),
        Lowering::Bits(operation) => fast.bits(operation, args[0], args[1]),
        Lowering::NegateInteger => fast.negate_integer(args[0]),
        Lowering::AbsInteger => fast.abs_integer(args[0]),
        Lowering::NegateFloat => fast.negate_float(args[0]),
        Lowering::AbsFloat => fast.abs_float(args[0]),
        Lowering::Widen => fast.widen(args[0], shape.args[0], shape.result),
        Lowering::Narrow => fast.narrow(args[0], shape.args[0], shape.result),
        Lowering::Increment => fast.integer(Arithmetic::Add, args[0], ir.word(1)),
        Lowering::PickInteger(how) => {
            ir.select(fast.compare_integers(signed(how), args[0], args[1]), args[0], args[1])
        }
        Lowering::PickFloat(how) => {
            ir.select(fast.compare_floats(how, args[0], args[1]), args[0], args[1])
        }
        Lowering::Helper(helper) | Lowering::Optional(helper) | Lowering::InPlace(helper) => {
            return fast
                .helper(helper, args)
                .into_iter()
                .map(|word| ir.convert(word, shape.result))
                .collect();
        }
        Lowering::Test(helper, how) => ir.is(fast.helper(helper, args)[0], signed(how), 0),
    };
    vec![result]
}

pub(super) fn signed(how: Comparison) -> IntPredicate {
    match how {
        Comparison::Eq => IntPredicate::EQ,
        Comparison::Ne => IntPredicate::NE,
        Comparison::Lt => IntPredicate::SLT,
        Comparison::Le => IntPredicate::SLE,
        Comparison::Gt => IntPredicate::SGT,
        Comparison::Ge => IntPredicate::SGE,
    }
}

fn unsigned(how: Comparison) -> IntPredicate {
    match how {
        Comparison::Eq | Comparison::Ne => signed(how),
        Comparison::Lt => IntPredicate::ULT,
        Comparison::Le => IntPredicate::ULE,
        Comparison::Gt => IntPredicate::UGT,
        Comparison::Ge => IntPredicate::UGE,
    }
}
