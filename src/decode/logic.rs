//! Three-valued logic, as branches.

use jit_program::{Nullable, Value};

use super::Decoder;
use crate::pg::cell::Cell;
use crate::pg::step::{Condition, Operand, Target};

impl Decoder<'_> {
    /// An operand with the `deciding` value is the result. Failing that, a NULL operand makes the
    /// result NULL.
    pub(super) fn logic(
        &mut self,
        cell: Cell,
        deciding: bool,
        operand: Operand,
        any_null: Cell,
        done: Target,
    ) {
        let input = self.take(cell);
        let earlier =
            if operand == Operand::First { Value::FALSE } else { self.read_null(any_null) };
        let null = self.b.or(earlier, input.null);
        let decides = self.b.is(input, deciding);
        self.leave_with(decides, done, cell, Nullable::some(Value::flag(deciding)));
        if self.b.is_reachable() {
            let undecided = Nullable { value: Value::flag(!deciding), null };
            self.write(if operand == Operand::Last { cell } else { any_null }, undecided);
        }
    }

    /// A clause of a WHERE, in which NULL counts as false.
    pub(super) fn qual(&mut self, cell: Cell, failed: Target) {
        let fails = self.is_not_true(cell);
        self.leave_with(fails, failed, cell, Nullable::some(Value::FALSE));
        if self.b.is_reachable() {
            self.write(cell, Nullable::some(Value::TRUE));
        }
    }

    pub(super) fn jump(&mut self, cell: Cell, condition: Condition, to: Target) {
        let taken = match condition {
            Condition::Always => Value::TRUE,
            Condition::Null => self.read_null(cell),
            Condition::NotNull => {
                let null = self.read_null(cell);
                self.b.not(null)
            }
            Condition::NotTrue => self.is_not_true(cell),
        };
        self.leave(taken, to);
    }

    /// The result of an IS test, which is never NULL.
    pub(super) fn test(&mut self, holds: Value, negate: bool) -> Nullable {
        Nullable::some(if negate { self.b.not(holds) } else { holds })
    }

    pub(super) fn is_not_true(&mut self, cell: Cell) -> Value {
        let input = self.take(cell);
        let is_true = self.b.is(input, true);
        self.b.not(is_true)
    }
}
