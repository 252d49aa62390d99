//! A stencil as an LLVM function, which ends in a tail call. See [`jit_program::stencil`].

use inkwell::IntPredicate::NE;
use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::FunctionType;
use inkwell::values::{CallSiteValue, GlobalValue};
use jit_program::builtins::Shape;
use jit_program::stencil::{
    ARGUMENTS, BITMAP, CONSTANT, HOLES, NEXT, POSITION, PREFIX, REGISTERS, Second, Stencil, TAKEN,
    VALID,
};
use jit_program::{Abi, Entry, Field, Type};
use llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;

use super::ir::{Int, Ir, built, set_attribute};
use super::tuple::{Bits, Short, Walk};
use super::{deform, native};

/// `preserve_none`, under which a stencil saves no register. The first four arguments come in
/// those that a C function preserves, and the next six where a C function takes its own.
const CONVENTION: u32 = 21;
const STATE_WORDS: usize = 2 + REGISTERS;

/// What one stencil hands to the next.
#[derive(Clone, Copy)]
struct State<'ctx> {
    frame: Int<'ctx>,
    bindings: Int<'ctx>,
    registers: [Int<'ctx>; REGISTERS],
}

/// Declares the symbols that are patched.
pub(crate) fn declare_holes<'ctx>(context: &'ctx Context, module: &Module<'ctx>) {
    for name in [NEXT, TAKEN] {
        module
            .add_function(name, signature(context, STATE_WORDS), None)
            .set_call_conventions(CONVENTION);
    }
    // LLVM takes the address of anything but a weak symbol to be other than zero.
    let weak = |name: &str| {
        let global = module.add_global(context.i8_type(), None, name);
        global.set_linkage(Linkage::ExternalWeak);
        global
    };
    weak(CONSTANT);
    let range = [0, 1 << 31].map(|bound| context.i64_type().const_int(bound, false).into());
    for name in HOLES {
        weak(name)
            .set_metadata(context.metadata_node(&range), context.get_kind_id("absolute_symbol"));
    }
}

/// Which of a stencil's parameters holds a register. See [`CONVENTION`].
fn parameter(register: usize) -> usize {
    2 + (register + REGISTERS - ARGUMENTS) % REGISTERS
}

fn signature(context: &Context, words: usize) -> FunctionType<'_> {
    context.i64_type().fn_type(&vec![context.i64_type().into(); words], false)
}

pub(crate) fn stencil<'ctx>(
    context: &'ctx Context,
    module: &Module<'ctx>,
    abi: &Abi,
    stencil: Stencil,
) {
    let words = if let Stencil::Enter(_) = stencil { 4 } else { STATE_WORDS };
    let name = format!("{PREFIX}{:016x}", stencil.key());
    assert!(module.get_function(&name).is_none(), "{stencil:?} has another's key");
    let function = module.add_function(&name, signature(context, words), None);
    set_attribute(function, "nounwind");
    let ir = Ir { context, module, builder: context.create_builder(), function, abi };
    ir.enter(ir.block("entry"));
    let params: Vec<_> = function.get_param_iter().map(|param| param.into_int_value()).collect();
    if let Stencil::Enter(entry) = stencil {
        return enter(&ir, &params, entry);
    }
    function.set_call_conventions(CONVENTION);

    let unknown = ir.ty(Type::Word).get_poison();
    let given = std::array::from_fn(|register| params[parameter(register)]);
    let registers =
        std::array::from_fn(|n| if stencil.kept() >> n & 1 == 1 { given[n] } else { unknown });
    let kept = State { frame: params[0], bindings: params[1], registers };
    let mut body = Body { ir: &ir, given, state: kept, taken: ir.block(TAKEN) };
    let result = body.emit(stencil).unwrap_or_else(|| tail_call(&ir, NEXT, body.state));
    built(ir.builder.build_return(Some(&result)));
    ir.enter(body.taken);
    built(ir.builder.build_return(Some(&tail_call(&ir, TAKEN, kept))));
}

fn enter<'ctx>(ir: &Ir<'_, 'ctx>, params: &[Int<'ctx>], entry: Entry) {
    let unknown = ir.ty(Type::Word).get_poison();
    let frame =
        ir.address(built(ir.builder.build_array_alloca(ir.sized(1), symbol(ir, CONSTANT), "")));
    let registers = std::array::from_fn(|n| if n < 3 { params[n] } else { unknown });
    let bindings = params[if entry == Entry::Pipeline { 0 } else { 3 }];
    let call = hand_over(ir, NEXT, State { frame, bindings, registers });
    built(ir.builder.build_return(Some(&call.try_as_basic_value().unwrap_basic())));
}

fn hand_over<'ctx>(ir: &Ir<'_, 'ctx>, to: &str, state: State<'ctx>) -> CallSiteValue<'ctx> {
    let (arguments, preserved) = state.registers.split_at(ARGUMENTS);
    let words = [&[state.frame, state.bindings], preserved, arguments].concat().into_iter();
    let function = ir.module.get_function(to).expect("the holes are declared");
    let call = built(ir.builder.build_call(function, &Vec::from_iter(words.map(Into::into)), ""));
    call.set_call_convention(CONVENTION);
    call
}

fn tail_call<'ctx>(ir: &Ir<'_, 'ctx>, to: &str, state: State<'ctx>) -> Int<'ctx> {
    let call = hand_over(ir, to, state);
    call.set_tail_call_kind(LLVMTailCallKindMustTail);
    call.try_as_basic_value().unwrap_basic().into_int_value()
}

fn symbol<'ctx>(ir: &Ir<'_, 'ctx>, name: &str) -> Int<'ctx> {
    ir.address(
        ir.module
            .get_global(name)
            .map(GlobalValue::as_pointer_value)
            .expect("the holes are declared"),
    )
}

fn hole<'ctx>(ir: &Ir<'_, 'ctx>, number: usize) -> Int<'ctx> {
    symbol(ir, HOLES[number])
}

struct Body<'a, 'ctx> {
    ir: &'a Ir<'a, 'ctx>,
    /// The registers on entry.
    given: [Int<'ctx>; REGISTERS],
    state: State<'ctx>,
    taken: BasicBlock<'ctx>,
}

impl<'ctx> Body<'_, 'ctx> {
    /// Gives what is returned, if control does not go on.
    fn emit(&mut self, stencil: Stencil) -> Option<Int<'ctx>> {
        let (ir, r, State { frame, bindings, .. }) = (self.ir, self.given, self.state);
        let h = [0, 1, 2].map(|number| hole(ir, number));
        let at = |base: Int<'ctx>, bytes: Int<'ctx>| ir.address(ir.offset(ir.pointer(base), bytes));
        let word_at = |base: Int<'ctx>| ir.load(at(base, h[0]), Field::Word);
        let bits = Bits { byte: h[0], mask: h[1] };
        let operand = |second: Second| match second {
            Second::Register => r[1],
            Second::Bound => word_at(bindings),
            Second::Hole => h[0],
        };
        match stencil {
            Stencil::Enter(_) => unreachable!("it has a signature of its own"),
            Stencil::Return => return Some(r[0]),
            Stencil::Jump => return Some(tail_call(ir, TAKEN, self.state)),
            Stencil::Test { register, on } => self.branch(ir.is(r[register], NE, 0), on),
            Stencil::Move { to, from } => self.give(to, &[r[from]]),
            Stencil::Spill(register) => ir.store(at(frame, h[0]), Field::Word, r[register]),
            Stencil::Reload(register) => self.give(register, &[word_at(frame)]),
            Stencil::Bound(register) => self.give(register, &[word_at(bindings)]),
            Stencil::Constant(register) => self.give(register, &[symbol(ir, CONSTANT)]),
            Stencil::Load(field) => self.give(0, &[ir.load(at(r[1], h[0]), field)]),
            Stencil::Address(field) => {
                self.give(0, &[ir.address(ir.member(at(r[1], h[0]), field, ir.word(0)))]);
            }
            Stencil::Store(field) => ir.store(at(r[1], h[0]), field, r[0]),
            Stencil::Index => self.give(1, &[ir.add(r[1], ir.mul(r[0], h[0]))]),
            Stencil::Binary(operator, second) => {
                self.give(0, &[ir.binary(operator, r[0], operand(second))])
            }
            Stencil::Select => self.give(0, &[ir.select(ir.is(r[0], NE, 0), r[1], r[2])]),
            Stencil::Compute { shape, second, branch_on } => {
                let mut words = r;
                words[1] = operand(second);
                self.compute(shape, words, branch_on);
            }
            Stencil::Helper(helper) => {
                self.give(0, &ir.helper_words(helper, &r[..Type::words_of(helper.params())]));
            }
            Stencil::Invoke { arity, result } => {
                self.give(0, ir.invoke(word_at(bindings), &r[..arity], result).as_slice());
            }
            Stencil::Prefetch => ir.prefetch(at(r[0], h[0])),
            Stencil::OpenTuple => {
                self.open(&Walk::start(ir, r[0], h[0], Short::Extend { room: r[1] }))
            }
            Stencil::OpenSlot(kind) => {
                self.open(&deform::open(ir, kind, [r[0], r[1]], h[0], Some(h[1]), self.taken))
            }
            Stencil::Require => self.walk().require(ir, bits, self.taken),
            Stencil::Column { column, is_read } => {
                let mut walk = self.walk();
                let (datum, null) = walk.pass(ir, column, bits, h[2]);
                self.give(POSITION, &[walk.offset]);
                if is_read {
                    self.give(0, &[datum, null][..if column.not_null { 1 } else { 2 }]);
                }
            }
            Stencil::Fill { not_null } => {
                let null = if not_null { ir.word(0) } else { r[1] };
                deform::put(ir, [r[2], r[3]], h[0], Some(r[VALID]), (r[0], null));
            }
            Stencil::CloseSlot(kind) => {
                deform::close(ir, kind, r[0], h[0], deform::offset_of(ir, kind, r[0], r[POSITION]));
            }
        }
        None
    }

    /// Sets the registers from `first` on.
    fn give(&mut self, first: usize, values: &[Int<'ctx>]) {
        for (register, &value) in self.state.registers[first..].iter_mut().zip(values) {
            *register = self.ir.unsigned(value, self.ir.ty(Type::Word));
        }
    }

    fn branch(&self, condition: Int<'ctx>, on: bool) {
        self.ir.guard(if on { self.ir.not(condition) } else { condition }, self.taken);
    }

    fn compute(&mut self, shape: Shape, words: [Int<'ctx>; REGISTERS], branch_on: Option<bool>) {
        let ir = self.ir;
        let types = shape.args.iter().flat_map(|&ty| std::iter::repeat_n(ir.ty(ty), ty.words()));
        let args: Vec<_> =
            words.into_iter().zip(types).map(|(word, ty)| ir.unsigned(word, ty)).collect();
        let result = native::lower(ir, shape, &args, Some(self.taken));
        match branch_on {
            Some(on) => self.branch(result[0], on),
            None => self.give(0, &result),
        }
    }

    fn open(&mut self, walk: &Walk<'ctx>) {
        self.give(POSITION, &[walk.position(self.ir)]);
        self.give(0, &[walk.count]);
        self.give(BITMAP, &[self.ir.address(walk.bitmap)]);
    }

    fn walk(&self) -> Walk<'ctx> {
        Walk::resume(self.ir, self.given[POSITION], self.given[BITMAP])
    }
}
