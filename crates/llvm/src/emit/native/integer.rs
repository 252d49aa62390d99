//! Integer arithmetic, in which overflow is an error and so PostgreSQL's to raise.

use inkwell::IntPredicate::{self, SLT, UGT};
use jit_program::builtins::{Arithmetic, Bitwise};

use super::Fast;
use crate::emit::ir::{Int, built, like};

impl<'ctx> Fast<'_, 'ctx> {
    pub fn compare_integers(&self, how: IntPredicate, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        let (a, b) = self.same_width(a, b);
        self.ir.compare(how, a, b)
    }

    pub fn integer(&self, operation: Arithmetic, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        let (a, b) = self.same_width(a, b);
        match operation {
            Arithmetic::Add => self.checked("llvm.sadd.with.overflow", a, b),
            Arithmetic::Subtract => self.checked("llvm.ssub.with.overflow", a, b),
            Arithmetic::Multiply => self.checked("llvm.smul.with.overflow", a, b),
            Arithmetic::Divide => self.ir.sdiv(a, self.divisor(b)),
            Arithmetic::Modulo => self.ir.srem(a, self.divisor(b)),
        }
    }

    pub fn bits(&self, operation: Bitwise, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        match operation {
            Bitwise::And => self.ir.and(a, b),
            Bitwise::Or => self.ir.or(a, b),
            Bitwise::Xor => self.ir.xor(a, b),
        }
    }

    pub fn negate_integer(&self, value: Int<'ctx>) -> Int<'ctx> {
        self.integer(Arithmetic::Subtract, like(value, 0), value)
    }

    pub fn abs_integer(&self, value: Int<'ctx>) -> Int<'ctx> {
        self.ir.select(self.ir.is(value, SLT, 0), self.negate_integer(value), value)
    }

    fn checked(&self, intrinsic: &str, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        let pair = self.ir.intrinsic(intrinsic, &[a, b]).into_struct_value();
        let [result, overflowed] = [0, 1].map(|part| {
            built(self.ir.builder.build_extract_value(pair, part, "")).into_int_value()
        });
        self.require(self.ir.not(overflowed));
        result
    }

    /// Zero is an error, and -1 traps on the lowest dividend. One test excludes both.
    fn divisor(&self, value: Int<'ctx>) -> Int<'ctx> {
        self.require(self.ir.is(self.ir.add(value, like(value, 1)), UGT, 1));
        value
    }

    fn same_width(&self, a: Int<'ctx>, b: Int<'ctx>) -> (Int<'ctx>, Int<'ctx>) {
        let wider = std::cmp::max_by_key(a.get_type(), b.get_type(), |ty| ty.get_bit_width());
        (self.ir.signed(a, wider), self.ir.signed(b, wider))
    }
}
