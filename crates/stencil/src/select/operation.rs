//! Operations on values. The IR's own comparisons borrow the stencils of the built-ins.

use jit_program::builtins::{Lowering, Shape};
use jit_program::stencil::{ARGUMENTS, Second, Stencil};
use jit_program::{Comparison, Field, Inst, Op, Operator, Place, Type, Value};

use super::Selector;
use crate::Refusal;
use crate::sequence::{Label, Word, binding};

pub(super) fn comparison(how: Comparison, ty: Type) -> Shape {
    let args: &[Type] = match ty {
        Type::I16 => &[Type::I16; 2],
        Type::I32 => &[Type::I32; 2],
        _ => &[Type::Word; 2],
    };
    Shape { lowering: Lowering::CompareSigned(how), args, result: Type::Bool }
}

/// What turns one type into the other, unless a register already holds both alike.
fn conversion(from: Type, to: Type) -> Option<Shape> {
    let extension =
        |args: &'static [Type]| Shape { lowering: Lowering::Widen, args, result: Type::Word };
    match (from, to) {
        (_, Type::Bool) => Some(comparison(Comparison::Ne, Type::Word)),
        (Type::I16, _) => Some(extension(&[Type::I16])),
        (Type::I32 | Type::F32, _) => Some(extension(&[Type::I32])),
        _ => None,
    }
}

/// Where a stencil is to take its second operand from, and what goes into its hole for that.
fn second_operand(word: Word, takes_hole: bool) -> (Second, usize) {
    match word {
        Word::Bound(index) => (Second::Bound, binding(index)),
        Word::Constant(small @ 0..0x8000_0000) if takes_hole => (Second::Hole, small as usize),
        _ => (Second::Register, 0),
    }
}

impl Selector<'_> {
    pub(super) fn operation(
        &mut self,
        Inst { result, op }: &Inst,
        failed: Option<Label>,
    ) -> Result<(), Refusal> {
        let ty = result.map(|result| result.ty);
        let mut same_as = None;
        match *op {
            Op::Load(place) => self.access(Stencil::Load, place, None),
            Op::Address(place) => self.access(Stencil::Address, place, None),
            Op::Store(place, value) => self.access(Stencil::Store, place, Some(value)),
            Op::Convert(value) => match ty.and_then(|to| conversion(value.ty(), to)) {
                Some(shape) => {
                    self.compute(shape, &[value, Value::ZERO][..shape.args.len()], None, None)
                }
                None => same_as = Some(self.parts(value)),
            },
            Op::Decimal(words) => same_as = Some(words.map(|word| self.word(word))),
            Op::Not(value) => self.binary(Operator::Xor, value, Value::TRUE),
            Op::Binary(operator, a, b) => self.binary(operator, a, b),
            Op::Select(condition, a, b) => {
                self.out.load_all(&self.words([condition, a, b]));
                self.out.emit(Stencil::Select, &[]);
            }
            Op::Prefetch(address, distance) => {
                self.out.load(0, self.word(address));
                self.out.emit(Stencil::Prefetch, &[distance]);
            }
            Op::Compare(how, a, b) => self.compute(comparison(how, a.ty()), &[a, b], None, None),
            Op::Fetch(ref fetch) => self.fetch(fetch, failed),
            Op::Open(ref open) => same_as = Some(self.open(open, failed)),
            Op::Attribute(ref attribute) => {
                let is_read = result.is_some_and(|result| self.is_read[result.id as usize]);
                same_as = Some(self.attribute(attribute, is_read));
            }
            Op::Part(whole, part) => same_as = Some([self.parts(whole)[part]; 3]),
            Op::Native(builtin, ref args) => self.compute(builtin.shape(), args, None, failed),
            Op::Call { function, fcinfo, .. } => self.invoke(function, &[self.word(fcinfo)], ty)?,
            Op::Invoke(function, ref args) => {
                self.invoke(function, &self.words(args.iter().copied()), ty)?
            }
            Op::Helper(helper, ref args) => {
                self.pass(&self.words(args.iter().copied()))?;
                self.out.emit(Stencil::Helper(helper), &[]);
            }
        }
        match result.zip(same_as) {
            Some((result, words)) => self.registers[result.id as usize] = words,
            None => self.define(*result),
        }
        Ok(())
    }

    fn binary(&mut self, operator: Operator, a: Value, b: Value) {
        let words = [self.word(a), self.word(b)];
        let (second, number) = second_operand(words[1], true);
        self.out.load_all(&words[..if second == Second::Register { 2 } else { 1 }]);
        self.out.emit(Stencil::Binary(operator, second), &[number]);
    }

    fn access(
        &mut self,
        stencil: fn(Field) -> Stencil,
        Place { base, field, index }: Place,
        stored: Option<Value>,
    ) {
        let (base, index) = match self.word(index) {
            Word::Constant(index) => (self.word(base), index as usize),
            index => {
                self.out.load_all(&[index, self.word(base)]);
                self.out.emit(Stencil::Index, &[self.abi.fields[field].stride]);
                (self.out.result(1), 0)
            }
        };
        if let Some(value) = stored {
            self.out.load_all(&[self.word(value), base]);
        }
        self.member(stencil, base, field, index);
    }

    pub(super) fn member(
        &mut self,
        stencil: fn(Field) -> Stencil,
        base: Word,
        field: Field,
        index: usize,
    ) {
        self.out.load(1, base);
        self.out.emit(stencil(field), &[index * self.abi.fields[field].stride]);
    }

    pub(super) fn compute(
        &mut self,
        shape: Shape,
        args: &[Value],
        branch_on: Option<bool>,
        taken: Option<Label>,
    ) {
        self.compute_words(shape, &self.words(args.iter().copied()), branch_on, taken);
    }

    pub(super) fn compute_words(
        &mut self,
        shape: Shape,
        words: &[Word],
        branch_on: Option<bool>,
        taken: Option<Label>,
    ) {
        let takes_hole =
            matches!(shape.lowering, Lowering::CompareSigned(_)) && shape.args == [Type::Word; 2];
        let (second, number) = match *words {
            [_, second] if shape.is_binary() => second_operand(second, takes_hole),
            _ => (Second::Register, 0),
        };
        self.out.load_all(if second == Second::Register { words } else { &words[..1] });
        self.out.emit_branch(Stencil::Compute { shape, second, branch_on }, &[number], taken);
    }

    pub(super) fn invoke(
        &mut self,
        function: Value,
        args: &[Word],
        result: Option<Type>,
    ) -> Result<(), Refusal> {
        let Value::Bound(function) = function else { return Err(Refusal::NoStencil) };
        self.pass(args)?;
        self.out.emit(Stencil::Invoke { arity: args.len(), result }, &[binding(function)]);
        Ok(())
    }

    fn pass(&mut self, args: &[Word]) -> Result<(), Refusal> {
        if args.len() > ARGUMENTS {
            return Err(Refusal::NoStencil);
        }
        self.out.load_all(args);
        Ok(())
    }
}
