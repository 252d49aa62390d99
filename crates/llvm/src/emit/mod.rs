//! A Program as an LLVM function: an `ExprStateEvalFunc`, or a pipeline.

mod deform;
mod ir;
mod native;
mod stencil;
mod tuple;

use inkwell::attributes::AttributeLoc;
use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::PhiValue;
use jit_program::{Abi, Attribute, Block, Entry, Exit, Field, Input, Inst, Op, Open, Type, Value};

pub(crate) use self::ir::set_attribute;
use self::ir::{Int, Ir, built};
pub(crate) use self::stencil::{declare_holes, stencil};
use self::tuple::{Bits, Short, Walk};
use crate::Function;
use crate::inline::Inlined;

pub(crate) fn function<'ctx>(
    context: &'ctx Context,
    module: &Module<'ctx>,
    abi: &Abi,
    inlined: &Inlined<'ctx>,
    Function { name, program }: &Function,
) {
    let word = context.i64_type();
    let function = module.add_function(name, word.fn_type(&[word.into(); 3], false), None);
    // An ERROR leaves by longjmp, so there is nothing to unwind and no table to register.
    // The frame pointer is what lets debuggers and profilers walk through.
    set_attribute(function, "nounwind");
    let frame_pointer = context.create_string_attribute("frame-pointer", "all");
    function.add_attribute(AttributeLoc::Function, frame_pointer);

    let ir = Ir { context, module, builder: context.create_builder(), function, abi };
    let entry = ir.block("entry");
    let blocks: Vec<_> = (0..program.blocks.len()).map(|n| ir.block(&format!("b{n}"))).collect();
    let names = match program.entry {
        Entry::Expression => ["state", "context", "is_null"],
        Entry::Pipeline => ["bindings", "", ""],
    };
    let [state, expr_context, null_flag] = names.map({
        let mut params = function.get_param_iter();
        move |name| {
            let param = params.next().expect("three parameters");
            param.set_name(name);
            param.into_int_value()
        }
    });
    ir.enter(entry);
    let bindings = match program.entry {
        Entry::Expression => ir.load(state, Field::Bindings),
        Entry::Pipeline => state,
    };
    bindings.set_name("bindings");
    ir.jump(blocks[0]);

    let mut emitter = Emitter {
        registers: vec![Vec::new(); program.registers as usize],
        phis: Vec::with_capacity(blocks.len()),
        ir,
        inlined,
        blocks,
        state,
        expr_context,
        null_flag,
        bindings,
    };
    program.blocks.iter().enumerate().for_each(|(index, block)| emitter.declare(index, block));
    program.blocks.iter().enumerate().for_each(|(index, block)| emitter.block(index, block));
}

struct Emitter<'a, 'ctx> {
    ir: Ir<'a, 'ctx>,
    inlined: &'a Inlined<'ctx>,
    blocks: Vec<BasicBlock<'ctx>>,
    /// Per block, those of its parameters.
    phis: Vec<Vec<PhiValue<'ctx>>>,
    /// Each is one integer, or the words of a value that has several.
    registers: Vec<Vec<Int<'ctx>>>,
    state: Int<'ctx>,
    expr_context: Int<'ctx>,
    null_flag: Int<'ctx>,
    bindings: Int<'ctx>,
}

impl<'ctx> Emitter<'_, 'ctx> {
    fn declare(&mut self, index: usize, block: &Block) {
        self.ir.enter(self.blocks[index]);
        let mut phis = Vec::new();
        for param in &block.params {
            for _ in 0..param.ty.words() {
                let phi = built(self.ir.builder.build_phi(self.ir.ty(param.ty), ""));
                self.registers[param.id as usize].push(phi.as_basic_value().into_int_value());
                phis.push(phi);
            }
        }
        self.phis.push(phis);
    }

    fn block(&mut self, index: usize, block: &Block) {
        self.ir.enter(self.blocks[index]);
        for inst in &block.insts {
            self.inst(inst, None);
        }
        self.exit(&block.exit);
    }

    fn value(&self, value: Value) -> Int<'ctx> {
        match value {
            Value::Register(register) => self.registers[register.id as usize][0],
            Value::Constant(ty, bits) => self.ir.ty(ty).const_int(bits as u64, true),
            // Loaded at each use, so that a rare path's bindings cost the common path nothing.
            Value::Bound(index) => {
                let word =
                    self.ir.load_at(self.bindings, Field::Word, self.ir.word(index as usize));
                self.ir.mark_invariant(word);
                word
            }
            Value::Input(Input::State) => self.state,
            Value::Input(Input::Context) => self.expr_context,
        }
    }

    /// With each decimal as its words.
    fn values(&self, values: &[Value]) -> Vec<Int<'ctx>> {
        let words = |&value: &Value| match value {
            Value::Register(register) => self.registers[register.id as usize].clone(),
            Value::Constant(Type::Decimal, _) => {
                Value::NO_DECIMAL.map(|word| self.ir.word(word as usize)).into()
            }
            scalar => vec![self.value(scalar)],
        };
        values.iter().flat_map(words).collect()
    }

    fn inst(&mut self, inst: &Inst, failed: Option<BasicBlock<'ctx>>) {
        let value = match &inst.op {
            Op::Decimal(words) => self.values(words),
            Op::Open(open) => self.open(open, failed).into(),
            Op::Attribute(attribute) => self.attribute(attribute).into(),
            Op::Helper(helper, args) => self.ir.helper_words(*helper, &self.values(args)),
            Op::Native(builtin, args) => {
                native::lower(&self.ir, builtin.shape(), &self.values(args), failed)
            }
            scalar => Vec::from_iter(self.op(scalar, inst.result.map(|result| result.ty), failed)),
        };
        if let Some(result) = inst.result {
            self.registers[result.id as usize] = value;
        }
    }

    fn open(&self, open: &Open, failed: Option<BasicBlock<'ctx>>) -> [Int<'ctx>; 3] {
        let (ir, short) = (&self.ir, Short::Extend { room: self.value(open.room) });
        let walk = Walk::start(ir, self.value(open.header), ir.word(open.columns), short);
        for &bits in &open.required {
            walk.require(ir, Bits::new(ir, bits), failed.expect("it is attempted"));
        }
        [walk.count, ir.address(walk.bitmap), walk.position(ir)]
    }

    fn attribute(
        &self,
        &Attribute { position, bitmap, index, column }: &Attribute,
    ) -> [Int<'ctx>; 3] {
        let (ir, size) = (&self.ir, self.ir.word(column.size().unwrap_or(0)));
        let mut walk = Walk::resume(ir, self.value(position), self.value(bitmap));
        let (datum, null) = walk.pass(ir, column, Bits::of_column(ir, index), size);
        [datum, null, walk.offset]
    }

    fn op(&self, op: &Op, ty: Option<Type>, failed: Option<BasicBlock<'ctx>>) -> Option<Int<'ctx>> {
        let ir = &self.ir;
        let get = |value: &Value| self.value(*value);
        Some(match op {
            Op::Load(place) => ir.load_at(get(&place.base), place.field, get(&place.index)),
            Op::Address(place) => {
                ir.address(ir.member(get(&place.base), place.field, get(&place.index)))
            }
            Op::Store(place, value) => {
                ir.store_at(get(&place.base), place.field, get(&place.index), get(value));
                return None;
            }
            Op::Convert(value) => ir.convert(get(value), ty?),

            Op::Not(value) => ir.not(get(value)),
            Op::Binary(operator, a, b) => ir.binary(*operator, get(a), get(b)),
            Op::Select(condition, a, b) => ir.select(get(condition), get(a), get(b)),
            Op::Compare(how, a, b) => ir.compare(native::signed(*how), get(a), get(b)),
            Op::Fetch(fetch) => {
                deform::fetch(ir, fetch, get(&fetch.slot), get(&fetch.ops), failed);
                return None;
            }
            Op::Prefetch(address, distance) => {
                ir.prefetch(ir.add(get(address), ir.word(*distance)));
                return None;
            }
            Op::Part(whole, part) => self.values(&[*whole])[*part],
            Op::Decimal(_) | Op::Open(_) | Op::Attribute(_) | Op::Helper(..) | Op::Native(..) => {
                unreachable!("`inst` emits these")
            }

            Op::Call { function, fcinfo, symbol } => {
                match symbol.as_deref().and_then(|symbol| self.inlined.get(symbol)) {
                    Some(&body) => {
                        ir.call(body, &[ir.pointer(get(fcinfo)).into()]).into_int_value()
                    }
                    None => ir.invoke(get(function), &[get(fcinfo)], ty)?,
                }
            }
            Op::Invoke(function, args) => ir.invoke(get(function), &self.values(args), ty)?,
        })
    }

    fn exit(&mut self, exit: &Exit) {
        let ir = &self.ir;
        let returned = match exit {
            Exit::Jump(to, args) => {
                for (phi, arg) in self.phis[to.0].iter().zip(self.values(args)) {
                    phi.add_incoming(&[(&arg, ir.here())]);
                }
                return ir.jump(self.blocks[to.0]);
            }
            Exit::Branch(condition, then, otherwise) => {
                let (then, otherwise) = (self.blocks[then.0], self.blocks[otherwise.0]);
                return ir.branch(self.value(*condition), then, otherwise);
            }
            Exit::Attempt { inst, done, failed } => {
                self.inst(inst, Some(self.blocks[failed.0]));
                return self.ir.jump(self.blocks[done.0]);
            }
            Exit::Return(result) => {
                ir.store(self.null_flag, Field::Flag, self.value(result.null));
                self.value(result.value)
            }
            Exit::Yield(outcome) => ir.word(*outcome as usize),
            Exit::Finish => ir.word(0),
            Exit::Interpret(function) => {
                let args = [self.state, self.expr_context, self.null_flag];
                ir.invoke(self.value(*function), &args, Some(Type::Word)).expect("a result")
            }
        };
        built(ir.builder.build_return(Some(&returned)));
    }
}
