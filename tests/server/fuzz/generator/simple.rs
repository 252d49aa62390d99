//! One SELECT over a table, a join of two, look-ups, or a star. Its expressions are deep, and few enough that
//! an error in one seldom hides the others.

use super::Generator;
use super::selects::Select;
use crate::fuzz::catalog::Pool;
use crate::fuzz::index::LOSSY_KEY;
use crate::fuzz::tree::{Expr, FROM_ITEM};

impl Generator<'_> {
    pub(super) fn simple_select(&mut self) -> Expr {
        let mut select = Select::from(self.simple_sources());
        select.quals = self.several(&[0, 0, 1, 1, 2], |g| g.varying("bool", 3));
        if self.chance(10) {
            select.quals.push(self.hashed_membership());
        }
        if self.may_rescan() && self.chance(4) {
            select.quals.push(self.list_that_changes_with_rescans());
        }
        // An error hides the rows behind it, so each run starts at another.
        if self.chance(50) {
            let template = format!("{} >= {{}}", self.scope.ids[0]);
            let start = self.literal("int4", Pool::RowNumber);
            select.quals.insert(0, Expr::form("bool", template, [start]));
        }
        match self.rng.u8(..10) {
            0..4 => select.items = self.several(&[0, 1, 2, 4], |g| g.any(3)),
            4 => select.items = self.several(&[3, 6], Self::bare_operator),
            5 => select.items = self.several(&[1, 2], Self::running_total),
            6 if self.chance(40) => self.group_by_keys(&mut select, &[1, 2, 3]),
            _ => {
                self.group_by_keys(&mut select, &[0, 1, 1, 2, 3]);
                select.items.extend(self.several(&[1, 2, 4], |g| g.aggregate(5)));
            }
        }
        if select.groups.is_empty() && self.is_ordered() && self.chance(10) {
            select.limit = Some(Expr::fixed(format!("LIMIT {}", self.rng.usize(12..40))));
        }
        select.finish().sql
    }

    /// A table, or its rows as a sort or a bitmap hands them over.
    fn simple_source(&mut self) -> Expr {
        let (table, alias) = (self.some_table(), self.alias());
        self.enter_table(table, &alias, table.live_columns());
        let rows = |clauses: String| format!("(SELECT * FROM {} {clauses})", table.name);
        let source = match self.rng.u8(..100) {
            0..12 => rows(format!("ORDER BY {} OFFSET 0", self.pick(&["-id", "-id / 3"]))),
            12..18 => {
                self.wanted_settings.extend(["enable_seqscan = off", "enable_bitmapscan = on"]);
                rows(format!("WHERE {LOSSY_KEY} < 80"))
            }
            _ => table.name.clone(),
        };
        Expr::form(FROM_ITEM, format!("{source} {alias}"), [])
    }

    fn simple_sources(&mut self) -> Expr {
        if self.chance(if self.is_large { 35 } else { 15 }) {
            return self.star();
        }
        if !self.is_parallel && self.chance(10) {
            return self.lookups();
        }
        let left = self.simple_source();
        if !self.chance(25) {
            return left;
        }
        // Only keys that are plain columns can be hashed ahead.
        let (ty, is_plain) = (self.some_type(), self.chance(40));
        let depth = u32::from(!is_plain);
        let (left_key, outer) = (self.varying(ty, depth), std::mem::take(&mut self.scope));
        let right = self.simple_source();
        let key = Expr::form("bool", "{} = {}", [left_key, self.varying(ty, depth)]);
        let key = if is_plain || self.chance(50) { key } else { Expr::form("bool", "true", []) };
        let (a, b) = (outer.ids[0].clone(), self.scope.ids[0].clone());
        self.scope = outer.and(std::mem::take(&mut self.scope));
        let (kind, near) = match is_plain {
            true if self.is_large || self.chance(50) => {
                (self.pick(&["", "", "RIGHT"]), format!("{a} = {b}"))
            }
            true => (self.pick(&["", "", "RIGHT"]), format!("abs({a} - {b}) < 3")),
            false => (self.pick(&["", "LEFT", "LEFT", "FULL"]), format!("{a} / 2 = {b} / 2")),
        };
        let template = format!("{{}} {kind} JOIN {{}} ON {near} AND {{}} AND {{}} IS NOT FALSE");
        Expr::form(FROM_ITEM, template, [left, right, key, self.varying("bool", 2)])
    }
}
