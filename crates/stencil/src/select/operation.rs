//! Operations on values. The IR's own arithmetic borrows the stencils of the built-ins.

use jit_program::builtins::{Bitwise, Lowering, Shape};
use jit_program::stencil::{REGISTERS, Second, Stencil};
use jit_program::{Comparison, Field, Inst, Op, Place, Type, Value};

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

fn bitwise(how: Bitwise) -> Shape {
    Shape { lowering: Lowering::Bits(how), args: &[Type::Word; 2], result: Type::Word }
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
            Op::Not(value) => {
                self.compute(bitwise(Bitwise::Xor), &[value, Value::TRUE], None, None)
            }
            Op::And(a, b) => self.compute(bitwise(Bitwise::And), &[a, b], None, None),
            Op::Or(a, b) => self.compute(bitwise(Bitwise::Or), &[a, b], None, None),
            Op::Compare(how, a, b) => self.compute(comparison(how, a.ty()), &[a, b], None, None),
            Op::Fetch(ref fetch) => self.fetch(fetch, failed),
            Op::Walk(count) => self.walk_to(count),
            Op::Column(index) => same_as = Some([self.rows().values[index][0]; 3]),
            Op::ColumnNull(index) => same_as = Some([self.rows().values[index][1]; 3]),
            Op::ColumnAbsent(index) => {
                let words = [self.rows().count, Word::Constant(index as i64)];
                self.compute_words(comparison(Comparison::Le, Type::Word), &words, None, None);
            }
            Op::Row => self.member(Stencil::Load, self.arguments[2], Field::CursorRow, 0),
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
        let (second, in_registers, bound) = match *words {
            [_, Word::Bound(index)] if shape.is_binary() => {
                (Second::Bound, &words[..1], binding(index))
            }
            _ => (Second::Register, words, 0),
        };
        self.out.load_all(in_registers);
        self.out.emit_branch(Stencil::Compute { shape, second, branch_on }, &[bound], taken);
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
        (args.len() <= REGISTERS).then(|| self.out.load_all(args)).ok_or(Refusal::NoStencil)
    }
}
