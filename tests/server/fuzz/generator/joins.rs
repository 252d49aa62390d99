//! Trees of joins. Every join has a condition that bounds its size, which shrinking cannot remove.

use std::mem::take;

use super::Generator;
use super::selects::Relation;
use super::sources::Scope;
use crate::fuzz::tree::{Expr, FROM_ITEM};

impl Generator<'_> {
    /// A join of so many relations, whose columns become the scope.
    pub(super) fn joined(&mut self, relations: usize) -> Expr {
        if relations == 1 {
            return self.source();
        }
        let on_right = if self.chance(75) { 1 } else { self.rng.usize(1..relations) };
        let left = self.joined(relations - on_right);
        if on_right == 1
            && self.may_rescan()
            && self.has_room()
            && self.chance(12)
            && self.fan_out()
        {
            return self.lateral(left);
        }
        let (left_id, ty, depth) = (self.some_id(), self.some_type(), self.pick(&[0, 0, 1]));
        let left_key = self.varying(ty, depth);
        let left_scope = take(&mut self.scope);
        let right = self.joined(on_right);
        let right_id = self.some_id();
        let keys = Expr::form("bool", "{} = {}", [left_key, self.varying(ty, depth)]);

        let mut kind = self.pick(&["", "", "", "LEFT", "LEFT", "RIGHT", "FULL"]);
        let mut conditions = Vec::new();
        let bound = match self.rng.u8(..12) {
            // Many rows find the same partner, whose id then is no longer nearly unique.
            0..2 => {
                self.scope.ids.clear();
                format!("{left_id} % {} = {right_id}", self.pick(&["5 + 60", "70"]))
            }
            2..5 if self.fan_out() => {
                self.scope.ids.clear();
                // FULL needs an equality that cannot be folded away, and RIGHT would lose the ids.
                kind = self.pick(&["", "LEFT"]);
                conditions.push(keys.clone());
                format!("{right_id} BETWEEN 60 AND 67")
            }
            5..7 if self.fan_out() => format!("{left_id} / 2 = {right_id} / 2"),
            7 if self.may_rescan() && kind != "FULL" && self.fan_out() => {
                format!("{right_id} BETWEEN {left_id} - 1 AND {left_id} + 1")
            }
            _ => format!("{left_id} = {right_id}{}", self.pick(&["", "", " + 3"])),
        };
        // Few rows agree in two values, so an inner join on both would be nearly empty.
        if conditions.is_empty() && !kind.is_empty() && self.chance(30) {
            conditions.push(keys);
        }
        self.scope = left_scope.and(take(&mut self.scope));
        conditions.extend(self.several(&[0, 0, 1], |g| g.lenient_qual(1)));
        let template = format!("({{}}\n  {kind} JOIN {{}} ON {bound}{{}})");
        Expr::form(FROM_ITEM, template, [left, right, Expr::clause(" AND ", " AND ", conditions)])
    }

    /// Takes one of the few joins that may multiply rows, if any is left.
    pub(super) fn fan_out(&mut self) -> bool {
        if self.fan_outs >= if self.is_large { 1 } else { 2 } {
            return false;
        }
        self.fan_outs += 1;
        true
    }

    /// Has a subquery rescanned for each row of `left`.
    fn lateral(&mut self, left: Expr) -> Expr {
        let outer_id = self.some_id();
        let Relation { sql, types } = self.rescanned(|g| g.select(Some(&outer_id)));
        let left_scope = take(&mut self.scope);
        let alias = self.enter_result(&types);
        self.scope = left_scope.and(Scope { ids: Vec::new(), ..take(&mut self.scope) });
        let kind = self.pick(&["", "LEFT"]);
        let template = format!("({{}}\n  {kind} JOIN LATERAL ({{}}) {alias} ON true)");
        Expr::form(FROM_ITEM, template, [left, sql])
    }

    /// Draws a subquery that runs for each outer row. It gets none of its own, which would be cubic.
    pub(super) fn rescanned<T>(&mut self, draw: impl FnOnce(&mut Self) -> T) -> T {
        self.nesting += 1;
        let result = self.nested(draw);
        self.nesting -= 1;
        result
    }
}
