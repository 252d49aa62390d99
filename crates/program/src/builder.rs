//! Builds a Program block by block, folding what is already known.

use itertools::Itertools;

use crate::builtins::Builtin;
use crate::{
    Bindings, Block, BlockId, Comparison, Exit, Helper, Inst, Nullable, Op, Place, Program,
    Register, Type, Value,
};

/// More paths meet in stages. LLVM's time for a block grows with the square of its predecessors.
const WIDEST_JOIN: usize = 64;

/// A block that control reaches and that has no exit yet.
#[derive(Debug)]
#[must_use = "a path must be resumed or joined"]
pub struct Path(BlockId);

/// A Program under construction, with its Bindings.
///
/// Instructions go to the current path. After an exit, or a branch that is known to be taken,
/// there is none until a path is resumed or several are joined.
#[derive(Debug)]
pub struct Builder {
    blocks: Vec<Block>,
    current: Option<BlockId>,
    /// Per register, the value that it was converted from.
    sources: Vec<Option<Value>>,
    bindings: Vec<usize>,
    open_literal: OpenLiteral,
}

/// Gives the words of the decimal for a numeric literal's Datum.
pub type OpenLiteral = fn(usize) -> [usize; 3];

/// Values and instructions.
impl Builder {
    /// Starts in the entry block.
    pub fn new(open_literal: OpenLiteral) -> Self {
        let (blocks, current) = (vec![Block::default()], Some(BlockId(0)));
        Self { blocks, current, sources: Vec::new(), bindings: Vec::new(), open_literal }
    }

    /// Gives the simplified Program.
    pub fn finish(self) -> (Program, Bindings) {
        let mut program = Program {
            blocks: self.blocks,
            registers: self.sources.len() as u32,
            bindings: self.bindings.len() as u32,
            page: None,
        };
        program.simplify();
        (program, self.bindings.into())
    }

    /// An address or a literal. Equal words are not shared: that would put their equality, which
    /// is a fact about a user's values, into the Program.
    pub fn bind(&mut self, word: usize) -> Value {
        self.bindings.push(word);
        Value::Bound(self.bindings.len() as u32 - 1)
    }

    fn register(&mut self, ty: Type) -> Register {
        self.sources.push(None);
        Register { id: self.sources.len() as u32 - 1, ty }
    }

    fn block(&mut self) -> &mut Block {
        &mut self.blocks[self.current.expect("control reaches this point").0]
    }

    /// Appends an operation that gives a value.
    pub fn compute(&mut self, ty: Type, op: Op) -> Value {
        let result = self.register(ty);
        self.block().insts.push(Inst { result: Some(result), op });
        Value::Register(result)
    }

    /// Appends an operation for its effect.
    pub fn perform(&mut self, op: Op) {
        self.block().insts.push(Inst { result: None, op });
    }

    /// Reads memory.
    pub fn load(&mut self, place: Place) -> Value {
        self.compute(place.field.ty(), Op::Load(place))
    }

    /// Writes memory, converting to the member's type.
    pub fn store(&mut self, place: Place, value: Value) {
        let value = self.convert(value, place.field.ty());
        self.perform(Op::Store(place, value));
    }

    /// The same SQL value in another representation. It must not be NULL if that is a decimal.
    pub fn convert(&mut self, value: Value, to: Type) -> Value {
        self.convert_nullable(Nullable::some(value), to)
    }

    fn convert_nullable(&mut self, Nullable { value, null }: Nullable, to: Type) -> Value {
        if value.ty() == to {
            return value;
        }
        match value {
            Value::Constant(_, bits @ (0 | 1)) => return Value::Constant(to, bits),
            Value::Register(register) => {
                if let Some(source) = self.sources[register.id as usize]
                    && source.ty() == to
                {
                    return source;
                }
            }
            _ => {}
        }
        let from = if to == Type::Word { value } else { self.datum(value) };
        let converted = match (from, to) {
            (Value::Bound(index), Type::Decimal) => {
                let words =
                    (self.open_literal)(self.bindings[index as usize]).map(|word| self.bind(word));
                self.compute(to, Op::Decimal(words))
            }
            (_, Type::Decimal) => self.helper(Helper::DecimalOpen, &[from, null]),
            _ if from.ty() == Type::Decimal => self.helper(Helper::DecimalPack, &[from]),
            _ => self.compute(to, Op::Convert(from)),
        };
        *self.sources.last_mut().expect("just computed") = Some(from);
        converted
    }

    /// A value as a Datum.
    pub fn datum(&mut self, value: Value) -> Value {
        self.convert(value, Type::Word)
    }

    /// A value of type `ty` as a word, in which an integer is extended with its sign. An oid's
    /// Datum may come either way.
    pub fn extended(&mut self, value: Value, ty: Type) -> Value {
        match self.convert(value, ty) {
            word if ty == Type::Word => word,
            narrow => self.compute(Type::Word, Op::Convert(narrow)),
        }
    }

    /// A value as a Boolean.
    pub fn truth(&mut self, value: Value) -> Value {
        self.convert(value, Type::Bool)
    }

    /// Boolean negation.
    pub fn not(&mut self, value: Value) -> Value {
        match self.truth(value) {
            Value::Constant(_, bit) => Value::flag(bit == 0),
            value => self.compute(Type::Bool, Op::Not(value)),
        }
    }

    /// Bitwise conjunction, of Booleans or of words.
    pub fn and(&mut self, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::FALSE, _) | (_, Value::FALSE) => Value::FALSE,
            (Value::TRUE, other) | (other, Value::TRUE) => other,
            _ => self.compute(a.ty(), Op::And(a, b)),
        }
    }

    /// Bitwise disjunction, of Booleans or of words.
    pub fn or(&mut self, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::TRUE, _) | (_, Value::TRUE) => Value::TRUE,
            (Value::FALSE, other) | (other, Value::FALSE) => other,
            _ => self.compute(a.ty(), Op::Or(a, b)),
        }
    }

    /// Compares signed integers of one type.
    pub fn compare(&mut self, how: Comparison, a: Value, b: Value) -> Value {
        self.compute(Type::Bool, Op::Compare(how, a, b))
    }

    /// Compares a signed integer with zero.
    pub fn compare_zero(&mut self, how: Comparison, value: Value) -> Value {
        self.compare(how, value, Value::Constant(value.ty(), 0))
    }

    /// Whether any of these is NULL.
    pub fn any_null(&mut self, values: &[Nullable]) -> Value {
        values.iter().fold(Value::FALSE, |any, each| self.or(any, each.null))
    }

    /// SQL's `IS TRUE` or `IS FALSE`.
    pub fn is(&mut self, input: Nullable, expected: bool) -> Value {
        let matches = if expected { self.truth(input.value) } else { self.not(input.value) };
        let present = self.not(input.null);
        self.and(present, matches)
    }

    /// Calls a helper, converting each argument to what it takes.
    pub fn helper(&mut self, helper: Helper, args: &[Value]) -> Value {
        let args = self.convert_all(args, helper.params());
        self.compute(helper.result(), Op::Helper(helper, args))
    }

    fn convert_all(&mut self, values: &[Value], types: &[Type]) -> Vec<Value> {
        values.iter().zip(types).map(|(&value, &ty)| self.convert(value, ty)).collect()
    }

    /// The fast path of a built-in. If it can fail, also gives the path on which it did.
    pub fn native(&mut self, builtin: &'static Builtin, args: &[Value]) -> (Value, Option<Path>) {
        let args = self.convert_all(args, builtin.args);
        let result = self.register(builtin.result);
        let failed = self.attempt(Inst { result: Some(result), op: Op::Native(builtin, args) });
        (Value::Register(result), failed)
    }
}

/// Control flow.
impl Builder {
    /// Whether control can reach the point where the next instruction would go.
    pub fn is_reachable(&self) -> bool {
        self.current.is_some()
    }

    fn new_block(&mut self) -> BlockId {
        self.blocks.push(Block::default());
        BlockId(self.blocks.len() - 1)
    }

    /// Ends the current path.
    pub fn exit(&mut self, exit: Exit) {
        self.block().exit = exit;
        self.current = None;
    }

    /// Ends another path, if there is one, and goes on with the current one.
    pub fn end(&mut self, path: Option<Path>, exit: impl FnOnce(&mut Self) -> Exit) {
        if let Some(Path(block)) = path {
            let current = self.current.replace(block);
            let exit = exit(self);
            self.exit(exit);
            self.current = current;
        }
    }

    /// Sets the current path aside, if there is one.
    pub fn suspend(&mut self) -> Option<Path> {
        self.current.take().map(Path)
    }

    /// Makes a path the current one. There must be none.
    pub fn resume(&mut self, path: Path) {
        assert!(self.current.replace(path.0).is_none(), "a path was left without an exit");
    }

    /// Goes on where `condition` is false, and gives the path on which it is true.
    pub fn split(&mut self, condition: Value) -> Option<Path> {
        match condition {
            Value::FALSE => None,
            Value::TRUE => self.suspend(),
            _ => {
                let (taken, rest) = (self.new_block(), self.new_block());
                self.exit(Exit::Branch(condition, taken, rest));
                self.resume(Path(rest));
                Some(Path(taken))
            }
        }
    }

    /// Goes on where the operation succeeded, and gives the path on which it failed, if it can.
    pub fn attempt(&mut self, inst: Inst) -> Option<Path> {
        if !inst.op.can_fail() {
            self.block().insts.push(inst);
            return None;
        }
        let (done, failed) = (self.new_block(), self.new_block());
        self.exit(Exit::Attempt { inst, done, failed });
        self.resume(Path(done));
        Some(Path(failed))
    }

    /// Goes on where these paths meet. Each brings equally many values, which are merged.
    pub fn join(&mut self, mut paths: Vec<(Path, Vec<Nullable>)>) -> Vec<Nullable> {
        if paths.len() < 2 {
            let Some((path, values)) = paths.pop() else { return Vec::new() };
            self.resume(path);
            return values;
        }
        if paths.len() > WIDEST_JOIN {
            let groups = paths.into_iter().chunks(WIDEST_JOIN);
            let joined = groups.into_iter().map(|group| {
                let values = self.join(group.collect());
                (self.suspend().expect("a group has paths"), values)
            });
            paths = joined.collect();
            return self.join(paths);
        }
        let target = self.new_block();
        for (path, _) in &paths {
            self.blocks[path.0.0].exit = Exit::Jump(target, Vec::new());
        }
        let merged = (0..paths[0].1.len())
            .map(|index| {
                let incoming = || paths.iter().map(|(path, values)| (path.0, values[index]));
                let flags = incoming().map(|(from, each)| (from, Nullable::some(each.null)));
                Nullable { value: self.merge(target, incoming()), null: self.merge(target, flags) }
            })
            .collect();
        self.current = Some(target);
        merged
    }

    /// One value for what each edge brings: a parameter of `target`, unless they all agree.
    fn merge(
        &mut self,
        target: BlockId,
        incoming: impl Iterator<Item = (BlockId, Nullable)> + Clone,
    ) -> Value {
        let mut values = incoming.clone().map(|(_, each)| each.value);
        let first = values.clone().next().expect("a join has paths");
        if values.clone().all(|value| value == first) {
            return first;
        }
        // A native type wins over Datums, which hold the same SQL type and are cheaper to convert.
        let ty = values.find(|value| value.ty() != Type::Word).map_or(Type::Word, Value::ty);
        let agreed = incoming.clone().all(|(_, each)| [ty, Type::Word].contains(&each.value.ty()));
        let param = self.register(if agreed { ty } else { Type::Word });
        self.blocks[target.0].params.push(param);
        for (from, value) in incoming {
            self.current = Some(from);
            let value = self.convert_nullable(value, param.ty);
            if let Exit::Jump(_, args) = &mut self.block().exit {
                args.push(value);
            }
        }
        Value::Register(param)
    }

    /// One path for two, of which either may be absent.
    pub fn unite(&mut self, a: Option<Path>, b: Option<Path>) -> Option<Path> {
        let current = self.current.take();
        self.join(a.into_iter().chain(b).map(|path| (path, Vec::new())).collect());
        std::mem::replace(&mut self.current, current).map(Path)
    }

    /// Runs `body` on the current path and `aside` on the other, and merges their results.
    /// One of the two paths must exist.
    pub fn rejoin(
        &mut self,
        other: Option<Path>,
        aside: impl FnOnce(&mut Self) -> Nullable,
        body: impl FnOnce(&mut Self) -> Nullable,
    ) -> Nullable {
        let mut paths = Vec::with_capacity(2);
        if self.is_reachable() {
            let result = body(self);
            paths.extend(self.suspend().map(|path| (path, vec![result])));
        }
        if let Some(other) = other {
            self.resume(other);
            let result = aside(self);
            paths.extend(self.suspend().map(|path| (path, vec![result])));
        }
        self.join(paths).pop().unwrap_or(Nullable::NULL)
    }

    /// `if condition { then } else { otherwise }`, as an expression.
    pub fn choose(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Nullable,
        otherwise: impl FnOnce(&mut Self) -> Nullable,
    ) -> Nullable {
        let taken = self.split(condition);
        self.rejoin(taken, then, otherwise)
    }

    /// `if condition { then } else { otherwise }`, for their effects.
    pub fn either(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        self.choose(condition, without_result(then), without_result(otherwise));
    }

    /// Runs `body` on another path, if there is one, which then joins the current one.
    pub fn aside(&mut self, other: Option<Path>, body: impl FnOnce(&mut Self)) {
        self.rejoin(other, without_result(body), |_| Nullable::NULL);
    }

    /// `if condition { then }`.
    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        self.either(condition, then, |_| {});
    }
}

fn without_result(body: impl FnOnce(&mut Builder)) -> impl FnOnce(&mut Builder) -> Nullable {
    |builder| {
        body(builder);
        Nullable::NULL
    }
}
