//! One table joined to several others on its own columns, and `IN` over a subquery that is hashed.
//! Other queries seldom have these shapes, which get sieves, look-ahead and our own tables.

use std::mem::take;

use super::Generator;
use super::selects::Select;
use crate::fuzz::tree::{Expr, FROM_ITEM};

/// Hash joins in the order in which they are written, although the most selective is the last.
const SETTINGS: [&str; 4] = [
    "join_collapse_limit = 1",
    "enable_nestloop = off",
    "enable_mergejoin = off",
    "enable_hashjoin = on",
];

impl Generator<'_> {
    /// Its columns become the scope.
    pub(super) fn star(&mut self) -> Expr {
        self.wanted_settings.extend(SETTINGS);
        let table = self.some_table();
        let mut from = self.scan(table);
        let (centre, mut all) = (self.scope.clone(), self.scope.clone());
        let id = &centre.ids[0];
        if self.chance(30) {
            from = self.with_large_partner(from, id);
        }
        for remaining in (0..self.pick(&[2, 2, 3])).rev() {
            self.scope = centre.clone();
            let ty = self.some_type();
            let key = self.column(ty);
            let (table, alias) = (self.some_table(), self.alias());
            self.enter_table(table, &alias, table.live_columns());

            let mut conditions = Vec::new();
            let (rows, kind, bound) = match self.rng.u8(..4) {
                // Keys of any type, with NULLs and several partners.
                0 if self.fan_out() => {
                    conditions.push(Expr::form("", "{} = {}", [key, self.column(ty)]));
                    ("id BETWEEN 60 AND 65", self.pick(&["", "LEFT"]), "true".into())
                }
                _ => {
                    let rows = if remaining == 0 { "id % 3 = 0" } else { "id + 0 > 4" };
                    let kind = self.pick(&["", "", "", "", "LEFT", "RIGHT", "FULL"]);
                    (rows, kind, format!("{id} = {alias}.id"))
                }
            };
            all = all.and(take(&mut self.scope));
            self.scope = all.clone();
            // These may raise an error or a notice for a row that a later join would drop.
            conditions.extend(self.several(&[0, 0, 1], |g| g.lenient_qual(1)));
            let template = format!(
                "({{}}\n  {kind} JOIN (SELECT * FROM {} WHERE {rows}) {alias} ON {bound}{{}})",
                table.name
            );
            let conditions = Expr::clause(" AND ", " AND ", conditions);
            from = Expr::form(FROM_ITEM, template, [from, conditions]);
        }
        from
    }

    /// Joins a scan to a hash table of over 1 MB, which the planner takes for tiny. The scan's qual
    /// is then tested ahead if it is simple enough, so the query's other clauses are kept out of it.
    fn with_large_partner(&mut self, scan: Expr, id: &str) -> Expr {
        let (alias, centre) = (self.alias(), id.trim_end_matches(".id"));
        let template = format!(
            "((SELECT * FROM {{}} WHERE {{}} < {{}} OR {id} % 3 > 0 OFFSET 0) {centre}\n  JOIN (SELECT g AS id, repeat('x', 1500) AS pad FROM generate_series(1, (SELECT 900)) g
          WHERE g + 0 = g OFFSET 0) {alias} ON {id} = {alias}.id AND octet_length({alias}.pad) > {id} % 2)"
        );
        let (ty, depth) = (self.pick(&["numeric", "int4", "float8"]), self.pick(&[0, 0, 1]));
        Expr::form(FROM_ITEM, template, [scan, self.varying(ty, depth), self.column(ty)])
    }

    /// A condition that the planner cannot turn into a join, and that lets most rows pass.
    pub(super) fn hashed_membership(&mut self) -> Expr {
        // Only a plain column of integers or strings is looked up in our own table.
        let (id, integers) = (self.some_id(), ["int2", "int4", "int8"]);
        let ty = if self.chance(40) { "text" } else { self.some_type() };
        let (tested, listed) = match self.chance(40) {
            true => (Expr::fixed(&id), self.pick(&integers)),
            false if integers.contains(&ty) => (self.column(ty), self.pick(&integers)),
            false => (self.column(ty), ty),
        };
        let rows = self.nested(|g| {
            let mut select = Select::from(g.scan(&g.tables[1]));
            let (id, filter) = (g.some_id(), g.pick(&["% 3 > 0", "% 3 > 0", "< 9", "< 0"]));
            select.quals.push(Expr::fixed(format!("{id} {filter}")));
            select.items.push(g.column(listed));
            select.finish().sql
        });
        let (test, truth) = (self.pick(&["IN", "NOT IN"]), self.pick(&["TRUE", "FALSE", "NULL"]));
        let template = format!("(({{}} {test} ({{}})) IS NOT {truth} OR {id} % 3 = 0)");
        Expr::form("bool", template, [tested, rows])
    }
}
