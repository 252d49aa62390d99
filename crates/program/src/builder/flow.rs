//! Branches, the joins at which their values are merged, and loops.

use itertools::Itertools;

use super::Builder;
use crate::{Block, BlockId, Comparison, Exit, Inst, Nullable, Type, UNCOVERED, Value};

/// More paths meet in stages. LLVM's time for a block grows with the square of its predecessors.
const WIDEST_JOIN: usize = 64;

/// A block that control reaches and that has no exit yet.
#[derive(Debug)]
#[must_use = "a path must be resumed or joined"]
pub struct Path(BlockId);

/// The head of a loop, to which later paths can lead back.
#[derive(Clone, Copy, Debug)]
pub struct Loop(BlockId);

impl Builder {
    /// Goes on in a new loop's head. Gives its variables, which start with these values.
    pub fn begin_loop<const N: usize>(&mut self, initial: [Value; N]) -> (Loop, [Value; N]) {
        let (head, variables) = (self.new_block(), initial.map(|value| self.register(value.ty())));
        self.blocks[head.0].params = variables.into();
        self.exit(Exit::Jump(head, initial.into()));
        self.resume(Path(head));
        (Loop(head), variables.map(Value::Register))
    }

    /// Ends the current path by going round a loop again, with these values of its variables.
    pub fn repeat(&mut self, Loop(head): Loop, next: &[Value]) {
        self.exit(Exit::Jump(head, next.into()));
    }

    /// Ends another path in that way.
    pub fn repeat_from(&mut self, path: Path, Loop(head): Loop, next: &[Value]) {
        self.end(Some(path), |_| Exit::Jump(head, next.into()));
    }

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

    /// Gives the path on which a partial helper has left its values to PostgreSQL.
    pub fn split_uncovered(&mut self, result: Value) -> Option<Path> {
        let is_uncovered = self.compare(Comparison::Eq, result, Value::word(UNCOVERED));
        self.split(is_uncovered)
    }

    /// The other way round.
    pub fn split_covered(&mut self, result: Value) -> Option<Path> {
        let is_covered = self.compare(Comparison::Ne, result, Value::word(UNCOVERED));
        self.split(is_covered)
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

    /// Goes on where these paths and the current one meet, if there are any.
    pub fn meet(&mut self, paths: impl IntoIterator<Item = Path>) {
        let all = self.suspend().into_iter().chain(paths);
        self.join(all.map(|path| (path, Vec::new())).collect());
    }

    /// One path for two, of which either may be absent.
    pub fn unite(&mut self, a: Option<Path>, b: Option<Path>) -> Option<Path> {
        self.gather(a.into_iter().chain(b), |_| {})
    }

    /// One path for some others, if there are any, on which `body` has run.
    pub fn gather(
        &mut self,
        paths: impl IntoIterator<Item = Path>,
        body: impl FnOnce(&mut Self),
    ) -> Option<Path> {
        let current = self.current.take();
        self.meet(paths);
        if self.is_reachable() {
            body(self);
        }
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
