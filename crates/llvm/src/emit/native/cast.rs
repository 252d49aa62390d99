//! Casts between Booleans, integers and floats.

use inkwell::FloatPredicate::{OGE, OLT};
use inkwell::IntPredicate::EQ;
use jit_program::Type;

use super::Fast;
use crate::emit::ir::{Int, built};

fn is_float(ty: Type) -> bool {
    matches!(ty, Type::F32 | Type::F64)
}

impl<'ctx> Fast<'_, 'ctx> {
    pub fn widen(&self, value: Int<'ctx>, from: Type, to: Type) -> Int<'ctx> {
        let bits = self.ir.ty(to).get_bit_width();
        match (is_float(from), is_float(to)) {
            (true, _) => self.to_bits(self.with_precision(self.to_float(value), bits)),
            (false, true) => {
                let ty = self.float_type(bits);
                self.to_bits(built(self.ir.builder.build_signed_int_to_float(value, ty, "")))
            }
            (false, false) => self.ir.convert(value, to),
        }
    }

    pub fn narrow(&self, value: Int<'ctx>, from: Type, to: Type) -> Int<'ctx> {
        let ir = self.ir;
        let bits = ir.ty(to).get_bit_width();
        match (is_float(from), is_float(to)) {
            (true, true) => {
                let wide = self.to_float(value);
                let result = self.with_precision(wide, bits);
                self.require_finite(result);
                self.require_no_underflow(result, &[wide]);
                self.to_bits(result)
            }
            (true, false) => {
                let rounded = ir.intrinsic("llvm.rint", &[self.to_float(value)]).into_float_value();
                // A power of two is exact as a float, which the highest integer is not.
                let limit =
                    |sign: f64| rounded.get_type().const_float(sign * 2f64.powi(bits as i32 - 1));
                let above = self.test(rounded, OGE, limit(-1.0));
                self.require(ir.and(above, self.test(rounded, OLT, limit(1.0))));
                built(ir.builder.build_float_to_signed_int(rounded, ir.ty(to), ""))
            }
            (false, _) => {
                let result = ir.signed(value, ir.ty(to));
                self.require(ir.compare(EQ, ir.signed(result, value.get_type()), value));
                result
            }
        }
    }
}
