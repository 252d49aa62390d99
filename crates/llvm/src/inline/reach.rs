//! Decides whether a copy of a function behaves as the original does.

use std::collections::HashSet;

use super::exports::Exports;
use super::source::{Kind, Node, Source};

/// The most operands that the constants copied with one function may have.
const CONSTANT_BUDGET: usize = 1000;

/// What a function refers to, directly or through the private functions and constants that have
/// to be copied with it.
pub(super) struct Reach<'a> {
    /// Globals that the copy must share with the process.
    pub shared: Vec<Node<'a>>,
    exports: &'a Exports,
    /// The names of the shared functions that it calls.
    pub callees: Vec<String>,
    seen: HashSet<Node<'a>>,
    bodies: Vec<Node<'a>>,
    constant_operands: usize,
}

impl<'a> Reach<'a> {
    /// `None` if the copy would differ, or have more than `budget` instructions.
    pub fn of(
        source: &'a Source,
        exports: &'a Exports,
        root: Node<'a>,
        budget: usize,
    ) -> Option<Self> {
        let mut reach = Self {
            exports,
            bodies: vec![root],
            shared: Vec::new(),
            callees: Vec::new(),
            seen: HashSet::new(),
            constant_operands: 0,
        };
        let mut size = 0;
        while let Some(function) = reach.bodies.pop() {
            let instructions = source.instructions(function);
            size += instructions.len();
            if size > budget || instructions.is_empty() {
                return None;
            }
            for instruction in instructions {
                // Compilers differ in which products they fuse with a sum, and so in the result.
                (!instruction.multiplies_floats()).then_some(())?;
                let mut operands = instruction.operands();
                if instruction.is_call() {
                    reach.call(operands.next_back()?, root)?;
                }
                operands.try_for_each(|operand| reach.refer(operand, root))?;
            }
        }
        Some(reach)
    }

    fn call(&mut self, callee: Node<'a>, root: Node<'a>) -> Option<()> {
        if !matches!(callee.kind(), Kind::Function) {
            return self.refer(callee, root);
        }
        let name = callee.name();
        // The first is such a product too, and setjmp needs its frame.
        if name.starts_with("llvm.fmuladd")
            || callee.has_attribute("returns_twice")
            || callee == root
        {
            return None;
        }
        if name.starts_with("llvm.") || !self.seen.insert(callee) {
            return Some(());
        }
        if callee.is_exported(self.exports) {
            self.shared.push(callee);
            if !callee.has_attribute("cold") && !callee.has_attribute("noreturn") {
                self.callees.push(name);
            }
        } else {
            callee.is_defined().then(|| self.bodies.push(callee))?;
        }
        Some(())
    }

    /// Any use but a call.
    fn refer(&mut self, node: Node<'a>, root: Node<'a>) -> Option<()> {
        let kind = node.kind();
        let exported = match kind {
            Kind::Local => return Some(()),
            Kind::Exotic => return None,
            Kind::Constant => false,
            // The address of a copied function could be compared, or kept after the code is gone.
            Kind::Function => (node != root && node.is_exported(self.exports)).then_some(true)?,
            Kind::Variable => (!node.is_thread_local()).then(|| node.is_exported(self.exports))?,
        };
        if !self.seen.insert(node) {
            return Some(());
        }
        if exported {
            self.shared.push(node);
            return Some(());
        }
        // A copy of a mutable static would go its own way.
        if matches!(kind, Kind::Variable) && !node.is_copyable() {
            return None;
        }
        node.operands().try_for_each(|operand| {
            self.constant_operands += 1;
            (self.constant_operands <= CONSTANT_BUDGET).then_some(())?;
            self.refer(operand, root)
        })
    }
}
