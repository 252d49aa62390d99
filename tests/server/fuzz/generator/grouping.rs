//! GROUP BY, with grouping sets and HAVING.

use itertools::Itertools;

use super::Generator;
use super::selects::Select;
use crate::fuzz::catalog::Pool;
use crate::fuzz::tree::Expr;

/// With wide keys, batches then spill again. With less memory they would always do so into four parts.
const SPILLING_TWICE: &str = "work_mem = 200";

impl Generator<'_> {
    pub(super) fn grouped(&mut self, outer_id: Option<&str>) -> Select {
        let mut select = self.filtered_rows(outer_id);
        select.items.push(Expr::form("int4", format!("min({})", self.some_id()), []));
        self.group_by_keys(&mut select, &[0, 1, 1, 2, 2, 3]);
        if !select.groups.is_empty() && self.chance(40) {
            self.make_grouping_sets(&mut select);
        }
        select.items.extend(self.several(&[1, 2, 3], |g| g.aggregate(25)));
        select.having.extend(self.several(&[0, 0, 1], Self::aggregate_qual));
        select
    }

    /// All columns of the table then depend on the key, so the Agg node reads them from the first
    /// row of each group, as it does the keys.
    pub(super) fn grouped_by_primary_key(&mut self, outer_id: Option<&str>) -> Select {
        let tries = [(); 4].map(|()| self.some_table());
        let Some(table) = tries.into_iter().find(|table| table.has_primary_key) else {
            return self.grouped(outer_id);
        };
        let from = self.scan(table);
        let mut select = self.filtered(from, outer_id);
        select.items.push(Expr::form("int4", self.some_id(), []));
        self.group_by_keys(&mut select, &[1, 1, 2]);
        if self.chance(80) {
            self.make_grouping_sets(&mut select);
        }
        select.groups.insert(0, Expr::fixed("1"));
        select.items.extend(self.some_columns());
        select.items.extend(self.several(&[0, 1], |g| g.any(1)));
        select.items.extend(self.several(&[0, 1], |g| g.aggregate(10)));
        select.having.extend(self.several(&[0, 0, 1], |g| g.lenient_qual(1)));
        select
    }

    /// Adds keys to the result, and groups by their positions: a second copy of an expression would
    /// get other literals.
    pub(super) fn group_by_keys(&mut self, select: &mut Select, counts: &[usize]) {
        let mut keys = self.several(counts, Self::key);
        if keys.is_empty() {
            return;
        }
        if self.is_large {
            // The copies of a row differ only in their ids, so those decide on the number of groups.
            let has_few_keys = self.chance(35);
            let by_id = if has_few_keys { "% 7" } else { self.pick(&["/ 2", "% 1500"]) };
            keys[0] = Expr::form("int4", format!("{} {by_id}", self.some_id()), []);
            if has_few_keys {
                keys.truncate(1);
                keys.extend(self.several(&[0, 1], |g| g.varying("bool", 1)));
            } else if self.chance(25) {
                keys[0] = Expr::form("text", "lpad(({})::text, 400)", [keys[0].clone()]);
                self.want_hashing_within(SPILLING_TWICE);
            }
        }
        for key in keys {
            select.items.push(key);
            select.groups.push(Expr::fixed(select.items.len().to_string()));
        }
    }

    /// Turns the plain keys of `select`, of which the last is its last item, into grouping sets.
    fn make_grouping_sets(&mut self, select: &mut Select) {
        select.groups = vec![self.grouping_sets(&select.groups)];
        // GROUPING() must repeat its key exactly, so that key can have no literals.
        let Some(key) = select.items.last().filter(|key| key.is_leaf()) else { return };
        let grouping = Expr::form("int4", "grouping({})", [Expr { ty: "", ..key.clone() }]);
        match self.rng.u8(..4) {
            0 => {}
            1 => select.items.push(grouping),
            // Only the subtotals, or only the details.
            _ => {
                let level = self.literal("int4", Pool::Below(2));
                select.having.push(Expr::form("bool", "{} = {}", [grouping, level]));
            }
        }
    }

    fn grouping_sets(&mut self, keys: &[Expr]) -> Expr {
        let list = |keys: &[Expr]| Expr::clause("", ", ", keys.to_vec());
        match self.rng.u8(..4) {
            0 | 1 => Expr::form("", "ROLLUP ({})", [list(keys)]),
            2 => Expr::form("", "CUBE ({})", [list(keys)]),
            _ => {
                let mut sets = self.several(&[1, 2], |g| {
                    let subset = keys.iter().filter(|_| g.chance(50)).cloned().collect_vec();
                    Expr::form("", "({})", [list(&subset)])
                });
                sets.push(Expr::form("", "({})", [list(keys)]));
                Expr::form("", "GROUPING SETS ({})", [list(&sets)])
            }
        }
    }

    fn aggregate_qual(&mut self) -> Expr {
        let aggregate = self.aggregate(10);
        let template = format!("({{}} {} {{}} OR count(*) % 2 = 0)", self.pick(&["<", ">=", "<>"]));
        let bound = self.constant(aggregate.ty);
        Expr::form("bool", template, [aggregate, bound])
    }
}
