//! A small builder over inkwell's, on which every value is an integer.
//!
//! Pointers are words and floats are their bits, as in a Datum. LLVM folds the casts away.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::types::{BasicMetadataTypeEnum, BasicType, BasicTypeEnum, FunctionType, IntType};
use inkwell::values::{
    BasicMetadataValueEnum, BasicValue, BasicValueEnum, CallSiteValue, FunctionValue,
    InstructionOpcode, InstructionValue, IntValue, PointerValue,
};
use inkwell::{AddressSpace, IntPredicate};
use jit_program::{Abi, Field, Helper, Operator, Type};

pub(crate) type Int<'ctx> = IntValue<'ctx>;

/// A value, and the block at whose end it is available.
pub(crate) type Incoming<'ctx> = (Int<'ctx>, BasicBlock<'ctx>);

/// inkwell fails on a builder without a position and on mismatched types. Both are our bugs, and
/// the panic ends only this compilation.
pub(crate) fn built<T>(result: Result<T, BuilderError>) -> T {
    result.unwrap_or_else(|error| panic!("cannot build IR: {error}"))
}

pub(crate) struct Ir<'a, 'ctx> {
    pub context: &'ctx Context,
    pub module: &'a Module<'ctx>,
    pub builder: Builder<'ctx>,
    pub function: FunctionValue<'ctx>,
    pub abi: &'a Abi,
}

macro_rules! binary_operations {
    ($($name:ident => $opcode:ident),* $(,)?) => {$(
        pub fn $name(&self, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
            built(self.builder.build_binop(InstructionOpcode::$opcode, a, b, "")).into_int_value()
        }
    )*};
}

/// Types and arithmetic.
impl<'ctx> Ir<'_, 'ctx> {
    binary_operations! {
        add => Add, sub => Sub, shl => Shl, sdiv => SDiv, srem => SRem, mul => Mul,
        and => And, or => Or, xor => Xor, lshr => LShr,
    }

    /// Of a value with several words, that of each of its words.
    pub fn ty(&self, ty: Type) -> IntType<'ctx> {
        match ty {
            Type::Bool => self.context.bool_type(),
            Type::I16 => self.context.i16_type(),
            Type::I32 | Type::F32 => self.context.i32_type(),
            Type::Word | Type::F64 | Type::Decimal | Type::Tuple | Type::Attribute => {
                self.context.i64_type()
            }
        }
    }

    /// The integer type of so many bytes.
    pub fn sized(&self, bytes: usize) -> IntType<'ctx> {
        match bytes {
            1 => self.context.i8_type(),
            2 => self.context.i16_type(),
            4 => self.context.i32_type(),
            _ => self.context.i64_type(),
        }
    }

    pub fn word(&self, value: usize) -> Int<'ctx> {
        self.ty(Type::Word).const_int(value as u64, false)
    }

    pub fn not(&self, value: Int<'ctx>) -> Int<'ctx> {
        built(self.builder.build_not(value, ""))
    }

    pub fn binary(&self, operator: Operator, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        let places = || self.and(b, self.word(63));
        match operator {
            Operator::And => self.and(a, b),
            Operator::Or => self.or(a, b),
            Operator::Xor => self.xor(a, b),
            Operator::Add => self.add(a, b),
            Operator::Subtract => self.sub(a, b),
            Operator::Multiply => self.mul(a, b),
            Operator::MultiplyHigh => {
                let [a, b] = [a, b].map(|word| self.unsigned(word, self.context.i128_type()));
                self.unsigned(self.lshr(self.mul(a, b), like(a, 64)), self.ty(Type::Word))
            }
            Operator::ShiftLeft => self.shl(a, places()),
            Operator::RotateLeft32 => {
                let [a, b] = [a, b].map(|word| self.unsigned(word, self.ty(Type::I32)));
                let rotated = self.intrinsic("llvm.fshl", &[a, a, b]).into_int_value();
                self.unsigned(rotated, self.ty(Type::Word))
            }
        }
    }

    pub fn compare(&self, how: IntPredicate, a: Int<'ctx>, b: Int<'ctx>) -> Int<'ctx> {
        built(self.builder.build_int_compare(how, a, b, ""))
    }

    /// Compares with a constant.
    pub fn is(&self, value: Int<'ctx>, how: IntPredicate, constant: i64) -> Int<'ctx> {
        self.compare(how, value, like(value, constant))
    }

    /// Whether any bit of `mask` is set.
    pub fn has_bits(&self, value: Int<'ctx>, mask: i64) -> Int<'ctx> {
        self.is(self.and(value, like(value, mask)), IntPredicate::NE, 0)
    }

    pub fn select(&self, condition: Int<'ctx>, then: Int<'ctx>, otherwise: Int<'ctx>) -> Int<'ctx> {
        built(self.builder.build_select(condition, then, otherwise, "")).into_int_value()
    }

    /// Truncates, or extends with the sign.
    pub fn signed(&self, value: Int<'ctx>, to: IntType<'ctx>) -> Int<'ctx> {
        built(self.builder.build_int_cast_sign_flag(value, to, true, ""))
    }

    /// Truncates, or extends with zeros.
    pub fn unsigned(&self, value: Int<'ctx>, to: IntType<'ctx>) -> Int<'ctx> {
        built(self.builder.build_int_cast_sign_flag(value, to, false, ""))
    }

    /// Between a Datum and a native value, as PostgreSQL's `DatumGet…` and `…GetDatum` do.
    pub fn convert(&self, value: Int<'ctx>, to: Type) -> Int<'ctx> {
        match (value.get_type().get_bit_width(), to) {
            (_, Type::Bool) => self.is(value, IntPredicate::NE, 0),
            (1, _) => self.unsigned(value, self.ty(to)),
            _ => self.signed(value, self.ty(to)),
        }
    }
}

/// A constant of another value's type.
pub(crate) fn like(value: Int<'_>, constant: i64) -> Int<'_> {
    value.get_type().const_int(constant as u64, true)
}

/// Memory.
impl<'ctx> Ir<'_, 'ctx> {
    pub fn pointer(&self, word: Int<'ctx>) -> PointerValue<'ctx> {
        let ty = self.context.ptr_type(AddressSpace::default());
        built(self.builder.build_int_to_ptr(word, ty, ""))
    }

    pub fn address(&self, pointer: PointerValue<'ctx>) -> Int<'ctx> {
        built(self.builder.build_ptr_to_int(pointer, self.ty(Type::Word), ""))
    }

    #[allow(unsafe_code)]
    pub fn offset(&self, base: PointerValue<'ctx>, bytes: Int<'ctx>) -> PointerValue<'ctx> {
        // SAFETY: inkwell asks for indexes that suit the type, and one index suits a byte.
        built(unsafe { self.builder.build_gep(self.context.i8_type(), base, &[bytes], "") })
    }

    /// The address of a member of element `index`.
    pub fn member(&self, base: Int<'ctx>, field: Field, index: Int<'ctx>) -> PointerValue<'ctx> {
        let position = self.abi.fields[field];
        let element = self.mul(index, self.word(position.stride));
        self.offset(self.pointer(base), self.add(element, self.word(position.offset)))
    }

    pub fn read(&self, pointer: PointerValue<'ctx>, bytes: usize) -> Int<'ctx> {
        built(self.builder.build_load(self.sized(bytes), pointer, "")).into_int_value()
    }

    pub fn write(&self, pointer: PointerValue<'ctx>, value: Int<'ctx>) {
        built(self.builder.build_store(pointer, value));
    }

    /// A hint, for any address at all.
    pub fn prefetch(&self, address: Int<'ctx>) {
        let [read, keep, data] =
            [0, 3, 1].map(|flag| self.ty(Type::I32).const_int(flag, false).into());
        let pointer = self.pointer(address);
        let function = self.declare_intrinsic("llvm.prefetch", pointer.get_type().into());
        built(self.builder.build_call(function, &[pointer.into(), read, keep, data], ""));
    }

    pub fn load_at(&self, base: Int<'ctx>, field: Field, index: Int<'ctx>) -> Int<'ctx> {
        let stored = self.read(self.member(base, field, index), self.abi.fields[field].size);
        if field.is_stable() {
            self.mark_invariant(stored);
        }
        match field.ty() {
            Type::Bool => self.convert(stored, Type::Bool),
            ty if field.is_signed() => self.signed(stored, self.ty(ty)),
            ty => self.unsigned(stored, self.ty(ty)),
        }
    }

    pub fn store_at(&self, base: Int<'ctx>, field: Field, index: Int<'ctx>, value: Int<'ctx>) {
        let stored = self.unsigned(value, self.sized(self.abi.fields[field].size));
        self.write(self.member(base, field, index), stored);
    }

    pub fn load(&self, base: Int<'ctx>, field: Field) -> Int<'ctx> {
        self.load_at(base, field, self.word(0))
    }

    pub fn store(&self, base: Int<'ctx>, field: Field, value: Int<'ctx>) {
        self.store_at(base, field, self.word(0), value);
    }

    /// Promises that every load from this address gives the same value.
    pub fn mark_invariant(&self, load: Int<'ctx>) {
        if let Some(instruction) = load.as_instruction() {
            self.annotate(instruction, "invariant.load", &[]);
        }
    }

    fn annotate(
        &self,
        on: InstructionValue<'ctx>,
        kind: &str,
        with: &[BasicMetadataValueEnum<'ctx>],
    ) {
        on.set_metadata(self.context.metadata_node(with), self.context.get_kind_id(kind))
            .expect("a node is metadata");
    }
}

/// Control flow.
impl<'ctx> Ir<'_, 'ctx> {
    pub fn block(&self, name: &str) -> BasicBlock<'ctx> {
        self.context.append_basic_block(self.function, name)
    }

    pub fn here(&self) -> BasicBlock<'ctx> {
        self.builder.get_insert_block().expect("the builder has a position")
    }

    pub fn enter(&self, block: BasicBlock<'ctx>) {
        self.builder.position_at_end(block);
    }

    /// Goes on in `block`, laid out right after the current one.
    pub fn continue_in(&self, block: BasicBlock<'ctx>) {
        block.move_after(self.here()).expect("both blocks are in the function");
        self.enter(block);
    }

    pub fn jump(&self, to: BasicBlock<'ctx>) {
        built(self.builder.build_unconditional_branch(to));
    }

    /// Jumps, and names what this edge brings to a [`Self::phi`].
    pub fn bring(&self, value: Int<'ctx>, to: BasicBlock<'ctx>) -> Incoming<'ctx> {
        self.jump(to);
        (value, self.here())
    }

    pub fn branch(
        &self,
        condition: Int<'ctx>,
        then: BasicBlock<'ctx>,
        otherwise: BasicBlock<'ctx>,
    ) {
        built(self.builder.build_conditional_branch(condition, then, otherwise));
    }

    /// Goes on only if `condition` holds, as it nearly always does.
    pub fn guard(&self, condition: Int<'ctx>, otherwise: BasicBlock<'ctx>) {
        let next = self.block("");
        let branch = built(self.builder.build_conditional_branch(condition, next, otherwise));
        let weight = |times: u64| self.context.i32_type().const_int(times, false).into();
        let name = self.context.metadata_string("branch_weights").into();
        self.annotate(branch, "prof", &[name, weight(2000), weight(1)]);
        self.continue_in(next);
    }

    pub fn phi(&self, incoming: &[Incoming<'ctx>]) -> Int<'ctx> {
        let phi = built(self.builder.build_phi(incoming[0].0.get_type(), ""));
        for (value, block) in incoming {
            phi.add_incoming(&[(value, *block)]);
        }
        phi.as_basic_value().into_int_value()
    }
}

/// Calls.
impl<'ctx> Ir<'_, 'ctx> {
    /// Calls the C function at an address with words. Without a result type, it gives nothing.
    pub fn invoke(
        &self,
        function: Int<'ctx>,
        args: &[Int<'ctx>],
        result: Option<Type>,
    ) -> Option<Int<'ctx>> {
        // Of a C `bool`, only the low byte is defined.
        let returned = result.map(|ty| if ty == Type::Bool { self.sized(1) } else { self.ty(ty) });
        let ty = self.signature(&vec![self.ty(Type::Word).into(); args.len()], returned);
        let args: Vec<_> = args.iter().map(|&arg| arg.into()).collect();
        let call = built(self.builder.build_indirect_call(ty, self.pointer(function), &args, ""));
        Some(self.convert(call.try_as_basic_value().basic()?.into_int_value(), result?))
    }

    /// Calls a helper that gives a word.
    pub fn helper(&self, helper: Helper, args: &[Int<'ctx>]) -> Int<'ctx> {
        self.helper_words(helper, args)[0]
    }

    /// Arguments narrower than a word become Datums. A decimal comes and goes as its words.
    pub fn helper_words(&self, helper: Helper, args: &[Int<'ctx>]) -> Vec<Int<'ctx>> {
        let mut passed: Vec<BasicValueEnum<'ctx>> =
            args.iter().map(|&arg| self.convert(arg, Type::Word).into()).collect();
        let out = (helper.result() == Type::Decimal)
            .then(|| self.local(self.ty(Type::Word).array_type(Type::Decimal.words() as u32)));
        passed.extend(out.map(BasicValueEnum::from));
        let function = self.module.get_function(helper.symbol()).unwrap_or_else(|| {
            let params: Vec<_> = passed.iter().map(|arg| arg.get_type().into()).collect();
            self.module.add_function(
                helper.symbol(),
                self.signature(&params, out.is_none().then(|| self.ty(Type::Word))),
                None,
            )
        });
        let passed: Vec<_> = passed.into_iter().map(Into::into).collect();
        let call = built(self.builder.build_call(function, &passed, ""));
        match out {
            Some(out) => (0..Type::Decimal.words())
                .map(|word| self.read(self.offset(out, self.word(8 * word)), 8))
                .collect(),
            None => vec![call.try_as_basic_value().unwrap_basic().into_int_value()],
        }
    }

    /// Room on the stack. Only that of the entry block can be turned into registers.
    fn local(&self, ty: impl BasicType<'ctx>) -> PointerValue<'ctx> {
        let entry = self.function.get_first_basic_block().expect("the function has begun");
        let builder = self.context.create_builder();
        match entry.get_first_instruction() {
            Some(first) => builder.position_before(&first),
            None => builder.position_at_end(entry),
        }
        built(builder.build_alloca(ty, ""))
    }

    pub fn call(
        &self,
        function: FunctionValue<'ctx>,
        args: &[BasicMetadataValueEnum<'ctx>],
    ) -> BasicValueEnum<'ctx> {
        let call: CallSiteValue<'ctx> = built(self.builder.build_call(function, args, ""));
        call.try_as_basic_value().basic().expect("the function returns a value")
    }

    /// Calls an intrinsic that is overloaded on the type of its first argument.
    pub fn intrinsic<V: BasicValue<'ctx>>(&self, name: &str, args: &[V]) -> BasicValueEnum<'ctx> {
        let args: Vec<BasicValueEnum<'ctx>> = args.iter().map(V::as_basic_value_enum).collect();
        let function = self.declare_intrinsic(name, args[0].get_type());
        self.call(function, &args.into_iter().map(Into::into).collect::<Vec<_>>())
    }

    fn declare_intrinsic(&self, name: &str, overload: BasicTypeEnum<'ctx>) -> FunctionValue<'ctx> {
        let intrinsic = Intrinsic::find(name);
        intrinsic
            .and_then(|known| known.get_declaration(self.module, &[overload]))
            .expect("the intrinsic exists")
    }

    fn signature(
        &self,
        params: &[BasicMetadataTypeEnum<'ctx>],
        result: Option<IntType<'ctx>>,
    ) -> FunctionType<'ctx> {
        match result {
            Some(ty) => ty.fn_type(params, false),
            None => self.context.void_type().fn_type(params, false),
        }
    }
}

/// Sets a function attribute that takes no value.
pub(crate) fn set_attribute(function: FunctionValue<'_>, name: &str) {
    let context = function.get_type().get_context();
    let attribute = context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
    function.add_attribute(AttributeLoc::Function, attribute);
}
