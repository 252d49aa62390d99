//! Float arithmetic. No operation carries a fast-math flag, so none is fused or reordered.

use inkwell::FloatPredicate::{self, OEQ, OLE, OLT, ONE, UNO};
use inkwell::types::FloatType;
use inkwell::values::FloatValue;
use jit_program::Comparison;
use jit_program::builtins::Arithmetic;

use super::Fast;
use crate::emit::ir::{Int, built, like};

pub(super) type Float<'ctx> = FloatValue<'ctx>;

impl<'ctx> Fast<'_, 'ctx> {
    /// In SQL, NaN equals NaN and is greater than every other value.
    pub fn compare_floats(&self, how: Comparison, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        let ir = self.ir;
        let (a, b) = self.same_precision(a, b);
        let is_nan = |x: Float<'ctx>| self.test(x, UNO, x);
        let equal = || ir.or(self.test(a, OEQ, b), ir.and(is_nan(a), is_nan(b)));
        let at_most = |x: Float<'ctx>, y: Float<'ctx>| ir.or(self.test(x, OLE, y), is_nan(y));
        match how {
            Comparison::Eq => equal(),
            Comparison::Ne => ir.not(equal()),
            Comparison::Le => at_most(a, b),
            Comparison::Gt => ir.not(at_most(a, b)),
            Comparison::Ge => at_most(b, a),
            Comparison::Lt => ir.not(at_most(b, a)),
        }
    }

    /// Division by zero gives no finite result, so it needs no test of its own.
    pub fn float(&self, operation: Arithmetic, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        let builder = &self.ir.builder;
        let (a, b) = self.same_precision(a, b);
        let result = built(match operation {
            Arithmetic::Add => builder.build_float_add(a, b, ""),
            Arithmetic::Subtract => builder.build_float_sub(a, b, ""),
            Arithmetic::Multiply => builder.build_float_mul(a, b, ""),
            Arithmetic::Divide => builder.build_float_div(a, b, ""),
            Arithmetic::Modulo => unreachable!("SQL has no remainder of floats"),
        });
        self.require_finite(result);
        match operation {
            Arithmetic::Multiply => self.require_no_underflow(result, &[a, b]),
            Arithmetic::Divide => self.require_no_underflow(result, &[a]),
            _ => {}
        }
        self.to_bits(result)
    }

    pub fn negate_float(&self, value: Int<'ctx>) -> Int<'ctx> {
        self.ir.xor(value, like(value, sign_bit(value)))
    }

    pub fn abs_float(&self, value: Int<'ctx>) -> Int<'ctx> {
        self.ir.and(value, like(value, !sign_bit(value)))
    }

    pub(super) fn require_finite(&self, value: Float<'ctx>) {
        let magnitude = self.ir.intrinsic("llvm.fabs", &[value]).into_float_value();
        self.require(self.test(magnitude, OLT, value.get_type().const_float(f64::INFINITY)));
    }

    /// A result of zero is exact only if one of `factors` is zero.
    pub(super) fn require_no_underflow(&self, result: Float<'ctx>, factors: &[Float<'ctx>]) {
        let versus_zero = |x: Float<'ctx>, how| self.test(x, how, x.get_type().const_zero());
        let exact = factors.iter().map(|&factor| versus_zero(factor, OEQ));
        self.require(exact.fold(versus_zero(result, ONE), |a, b| self.ir.or(a, b)));
    }

    pub(super) fn test(&self, a: Float<'ctx>, how: FloatPredicate, b: Float<'ctx>) -> Int<'ctx> {
        built(self.ir.builder.build_float_compare(how, a, b, ""))
    }

    pub(super) fn float_type(&self, bits: u32) -> FloatType<'ctx> {
        if bits == 32 { self.ir.context.f32_type() } else { self.ir.context.f64_type() }
    }

    pub(super) fn to_float(&self, bits: Int<'ctx>) -> Float<'ctx> {
        let ty = self.float_type(bits.get_type().get_bit_width());
        built(self.ir.builder.build_bit_cast(bits, ty, "")).into_float_value()
    }

    pub(super) fn to_bits(&self, value: Float<'ctx>) -> Int<'ctx> {
        let ty = self.ir.sized(value.get_type().get_bit_width() as usize / 8);
        built(self.ir.builder.build_bit_cast(value, ty, "")).into_int_value()
    }

    pub(super) fn with_precision(&self, value: Float<'ctx>, bits: u32) -> Float<'ctx> {
        built(self.ir.builder.build_float_cast(value, self.float_type(bits), ""))
    }

    fn same_precision(&self, a: Int<'ctx>, b: Int<'ctx>) -> (Float<'ctx>, Float<'ctx>) {
        let bits = a.get_type().get_bit_width().max(b.get_type().get_bit_width());
        (self.with_precision(self.to_float(a), bits), self.with_precision(self.to_float(b), bits))
    }
}

fn sign_bit(value: Int<'_>) -> i64 {
    -1 << (value.get_type().get_bit_width() - 1)
}
