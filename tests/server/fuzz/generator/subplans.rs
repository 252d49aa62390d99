//! Subqueries in expressions, which become InitPlans, SubPlans, and semi and anti joins.

use super::Generator;
use super::selects::Select;
use crate::fuzz::catalog::Type;
use crate::fuzz::tree::Expr;

impl Generator<'_> {
    /// Ties the rows in scope to a few for each value of `outer_id`.
    pub(super) fn correlation(&mut self, outer_id: &str) -> Expr {
        let id = self.some_id();
        Expr::fixed(match self.rng.u8(..3) {
            0 => format!("{id} = {outer_id}"),
            1 => format!("{id} / 4 = {outer_id} % 18"),
            _ => format!("{id} BETWEEN {outer_id} AND {outer_id} + 3"),
        })
    }

    /// Often leaves most rows, which gives a long array that differs from one outer row to the next.
    fn wide_correlation(&mut self, outer_id: &str) -> Expr {
        match self.chance(50) {
            true => Expr::fixed(format!("{} % 5 <> {outer_id} / 8 % 5", self.some_id())),
            false => self.correlation(outer_id),
        }
    }

    pub(super) fn subplan(&mut self, ty: Type) -> Expr {
        if ty == "bool" && self.chance(80) {
            return self.membership();
        }
        if !self.is_ordered() {
            // The one value that does not depend on which row comes first.
            let rows = self.subquery(Self::correlation, |_| Expr::fixed("count(*) % 2"));
            return Expr::form(ty, "CASE ({}) WHEN 0 THEN {} END", [rows, self.column(ty)]);
        }
        let template = self.pick(&["({} LIMIT 1)", "({} LIMIT 1)", "(ARRAY({}))[2]"]);
        Expr::form(ty, template, [self.subquery(Self::correlation, |g| g.varying(ty, 1))])
    }

    fn membership(&mut self) -> Expr {
        let ty = self.some_type();
        let tested = self.column(ty);
        let templates = [
            "({} = ANY (ARRAY({})))",
            "({} <> ALL (ARRAY({})))",
            "({} < ALL ({}))",
            "({} IN ({}))",
            "({} NOT IN ({}))",
        ];
        // All but the arrays may stop at the first row that decides, and so might miss an error in a later one.
        let template = self.pick(if self.is_ordered() { &templates } else { &templates[..2] });
        let rows = self.subquery(Self::wide_correlation, |g| g.varying(ty, 1));
        Expr::form("bool", template, [tested, rows])
    }

    /// A condition on a subquery that tests its rows against an InitPlan's array, which each outer row changes.
    pub(super) fn list_that_changes_with_rescans(&mut self) -> Expr {
        let (outer_id, table) = (self.some_id(), &self.tables[1].name);
        let key = self.pick(&["id", "id::int8 * 1000", "id::text"]);
        let list = format!("SELECT {key} FROM {table} WHERE id % 5 <> {outer_id} / 8 % 5");
        let sum =
            format!("SELECT sum(id) FROM {table} WHERE ({key} = ANY (ARRAY({list}))) IS TRUE");
        Expr::form("bool", format!("(({sum}) % 3 > 0) IS NOT FALSE"), [])
    }

    /// A SELECT of one column from small tables. It is often correlated with the outer rows.
    fn subquery(
        &mut self,
        correlation: fn(&mut Self, &str) -> Expr,
        item: impl FnOnce(&mut Self) -> Expr,
    ) -> Expr {
        let outer_id = Some(self.some_id()).filter(|_| self.may_rescan() && self.chance(65));
        let was_large = std::mem::replace(&mut self.is_large, false);
        let ctes = if was_large { std::mem::take(&mut self.ctes) } else { self.ctes.clone() };
        let select = self.rescanned(|g| {
            let relations = g.pick(&[1, 1, 1, 2]);
            let from = g.joined(relations);
            let mut select = g.filtered(from, None);
            select.quals.extend(outer_id.map(|outer_id| correlation(g, &outer_id)));
            select.items.push(item(g));
            select
        });
        (self.is_large, self.ctes) = (was_large, ctes);
        select.finish().sql
    }

    /// A condition that the planner turns into a join, if it is among the terms of WHERE.
    pub(super) fn semi_join(&mut self) -> Expr {
        let (outer_id, ty) = (self.some_id(), self.some_type());
        let outer_value = self.column(ty);
        self.rescanned(|g| {
            let mut select = Select::from(g.source());
            // The join stops at the first match, and so might miss an error in a later row.
            if g.is_ordered() {
                select.quals = g.several(&[0, 1], |g| g.lenient_qual(1));
            }
            let (id, value) = (g.some_id(), g.column(ty));
            if !g.is_large && g.chance(30) {
                select.items.push(value);
                return Expr::form("bool", "{} IN ({})", [outer_value, select.finish().sql]);
            }
            select.quals.push(Expr::fixed(format!("{id} / 2 * 3 = {outer_id}")));
            if g.chance(40) {
                let template = g.pick(&["{} = {}", "{} <> {}", "{} <= {}"]);
                select.quals.push(Expr::form("bool", template, [value, outer_value]));
            }
            Expr::form("bool", g.pick(&["EXISTS ({})", "NOT EXISTS ({})"]), [select.finish().sql])
        })
    }
}
