//! Composite SELECTs, which can be nested in each other.

use itertools::Itertools;

use super::Generator;
use crate::fuzz::catalog::{Pool, Type};
use crate::fuzz::tree::{Expr, SELECT};

const DIRECTIONS: [&str; 5] = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"];

/// A SELECT with columns `o0`, `o1` and so on. In a composite one, `o0` serves as its id.
pub struct Relation {
    pub sql: Expr,
    pub types: Vec<Type>,
}

/// The clauses of a SELECT that is being drawn.
pub struct Select {
    pub distinct: &'static str,
    pub items: Vec<Expr>,
    from: Expr,
    pub quals: Vec<Expr>,
    pub groups: Vec<Expr>,
    pub having: Vec<Expr>,
    pub order: Vec<Expr>,
    pub limit: Option<Expr>,
}

impl Select {
    pub fn from(from: Expr) -> Self {
        let [items, quals, groups, having, order] = Default::default();
        Self { distinct: "", items, from, quals, groups, having, order, limit: None }
    }

    pub fn finish(self) -> Relation {
        let types = self.items.iter().map(|item| item.ty).collect();
        let named = |(position, item)| Expr::form("", format!("{{}} AS o{position}"), [item]);
        let items = match self.items.is_empty() {
            true => vec![Expr::fixed("*")],
            false => self.items.into_iter().enumerate().map(named).collect(),
        };
        let clauses = [
            Expr::clause("", ",\n       ", items),
            self.from,
            Expr::clause("\n WHERE ", "\n   AND ", self.quals),
            Expr::clause("\n GROUP BY ", ", ", self.groups),
            Expr::clause("\nHAVING ", " AND ", self.having),
            Expr::clause("\n ORDER BY ", ", ", self.order),
            Expr::clause("\n ", "", self.limit),
        ];
        let template = format!("SELECT {}{{}}\n  FROM {}", self.distinct, "{}".repeat(6));
        Relation { sql: Expr::form(SELECT, template, clauses), types }
    }
}

impl Generator<'_> {
    /// A whole query, which may have CTEs.
    pub(super) fn composite_select(&mut self) -> Expr {
        let ctes = self.several(&[0, 0, 0, 0, 0, 0, 1, 2], Self::cte);
        let operands = [Expr::clause("WITH RECURSIVE ", ",\n", ctes), self.select(None).sql];
        Expr::form(SELECT, "{}\n{}", operands)
    }

    /// With an `outer_id`, it reads only a few rows whose ids are near that.
    pub(super) fn select(&mut self, outer_id: Option<&str>) -> Relation {
        let mut select = match self.rng.u8(..20) {
            0..2 if self.has_room() => return self.set_operation(outer_id),
            2..5 => self.grouped_by_primary_key(outer_id),
            5..10 => self.grouped(outer_id),
            10..12 => self.distinct(outer_id),
            12..15 => self.projected(outer_id, Self::window),
            _ => self.projected(outer_id, |g| g.any(2)),
        };
        if select.order.is_empty() && self.chance(40) {
            select.order = self.order_by_columns(select.items.len());
        }
        select.limit = self.limit(!select.order.is_empty());
        select.finish()
    }

    /// The FROM and WHERE clauses, with what they bring into scope.
    pub(super) fn filtered_rows(&mut self, outer_id: Option<&str>) -> Select {
        let relations = match self.nesting {
            0 if self.aliases < 3 => self.pick(&[1, 1, 1, 2, 2, 2, 3, 3, 4, 5]),
            _ if self.has_room() => self.pick(&[1, 1, 2]),
            _ => 1,
        };
        let from = self.joined(relations);
        self.filtered(from, outer_id)
    }

    pub(super) fn filtered(&mut self, from: Expr, outer_id: Option<&str>) -> Select {
        let mut select = Select::from(from);
        select.quals.extend(outer_id.map(|outer_id| self.correlation(outer_id)));
        // Most rows of a large table must stay, or nothing would spill.
        let index_quals: &[usize] = if self.is_large { &[0, 0, 1] } else { &[0, 1, 1] };
        select.quals.extend(self.several(index_quals, Self::index_qual));
        select.quals.extend(self.several(&[0, 0, 1], |g| g.lenient_qual(2)));
        if self.has_room() && self.chance(15) {
            select.quals.push(self.semi_join());
        }
        select
    }

    /// A condition that lets more rows pass than most, so that the nodes above have work.
    pub(super) fn lenient_qual(&mut self, depth: u32) -> Expr {
        let template = match self.chance(40) {
            true => "({} IS NOT FALSE)".into(),
            false => format!("({{}} OR {} % 3 > 0)", self.some_id()),
        };
        Expr::form("bool", template, [self.varying("bool", depth)])
    }

    /// A condition that an index can serve.
    fn index_qual(&mut self) -> Expr {
        let (id, bound) = (self.some_id(), self.literal("int4", Pool::RowNumber));
        let Some((column, ty)) = self.rng.choice(&self.scope.indexed).cloned() else {
            return Expr::form("bool", format!("{id} >= {{}}"), [bound]);
        };
        let value = self.literal(ty, Pool::Values(ty, self.edges));
        let (template, operands) = match self.rng.u8(..10) {
            0..3 => (
                format!("{column} {} {{}}", self.pick(&["<=", "<=", ">=", ">=", ">", "="])),
                vec![value],
            ),
            3 if self.chance(50) => (
                format!("{column} = ANY ({{}})"),
                vec![self.literal("", Pool::List(ty, self.edges))],
            ),
            4..6 => (format!("({column} = {{}} OR {id} > {{}})"), vec![value, bound]),
            6 => (format!("{column} IS NOT NULL AND {id} >= {{}}"), vec![bound]),
            _ => (format!("{id} >= {{}}"), vec![bound]),
        };
        Expr::form("bool", template, operands)
    }

    fn projected(&mut self, outer_id: Option<&str>, item: fn(&mut Self) -> Expr) -> Select {
        let mut select = self.filtered_rows(outer_id);
        select.items.push(Expr::form("int4", self.some_id(), []));
        select.items.extend(self.several(&[1, 2, 3], item));
        if self.chance(25) {
            select.items.extend(self.some_columns());
        }
        // Keys that are not in the result, and so leave ties whose order shows.
        select.order = self.several(&[0, 0, 0, 1, 2], Self::sort_key);
        select
    }

    /// Several columns as they are, which make wide rows for the nodes below to pass on.
    pub(super) fn some_columns(&mut self) -> Vec<Expr> {
        let count = self.pick(&[2, 5, 9]);
        let columns = self.rng.choose_multiple(&self.scope.columns, count);
        columns.into_iter().map(|(name, ty)| Expr::form(ty, name, [])).collect()
    }

    fn distinct(&mut self, outer_id: Option<&str>) -> Select {
        let mut select = self.filtered_rows(outer_id);
        select.items.push(self.coarse_id());
        select.items.extend(self.several(&[1, 2], Self::key));
        select.distinct = "DISTINCT ";
        if self.is_ordered() && self.chance(35) {
            select.distinct = "DISTINCT ON (2) ";
            select.order = vec![Expr::fixed("2")];
            select.order.extend(self.several(&[0, 1], Self::sort_key));
        }
        select
    }

    /// An id that several rows share. Only a result that nothing joins may have many do so.
    fn coarse_id(&mut self) -> Expr {
        let coarser = if self.nesting == 0 { self.pick(&["% 2", "/ 3"]) } else { "/ 3" };
        Expr::form("int4", format!("{} {coarser}", self.some_id()), [])
    }

    fn set_operation(&mut self, outer_id: Option<&str>) -> Relation {
        let operator = self.pick(&[
            "UNION",
            "UNION ALL",
            "UNION ALL",
            "INTERSECT",
            "INTERSECT ALL",
            "EXCEPT",
            "EXCEPT ALL",
        ]);
        let mut types = Vec::new();
        let [left, right] = [(); 2].map(|()| {
            self.nested(|g| {
                let mut select = g.filtered_rows(outer_id);
                if types.is_empty() {
                    types = (0..g.pick(&[1, 1, 2])).map(|_| g.representative_type()).collect_vec();
                }
                select.items.push(g.coarse_id());
                select.items.extend(types.iter().map(|ty| g.varying(ty, 1)));
                select.finish()
            })
        });
        let order =
            if self.chance(40) { self.order_by_columns(left.types.len()) } else { Vec::new() };
        let limit = Expr::clause("\n ", "", self.limit(!order.is_empty()));
        let operands = [left.sql, right.sql, Expr::clause("\n ORDER BY ", ", ", order), limit];
        let sql = Expr::form(SELECT, format!("({{}})\n{operator}\n({{}}){{}}{{}}"), operands);
        Relation { sql, types: left.types }
    }

    pub(super) fn sort_key(&mut self) -> Expr {
        let key = match self.rng.choice(&self.scope.indexed).cloned() {
            Some((column, ty)) if self.chance(30) => Expr::form(ty, column, []),
            _ if self.chance(15) => Expr::form("int4", self.some_id(), []),
            _ => self.any(1),
        };
        Expr::form("", format!("{{}}{}", self.pick(&DIRECTIONS)), [key])
    }

    fn order_by_columns(&mut self, width: usize) -> Vec<Expr> {
        self.several(&[1, 1, 2], |g| {
            Expr::fixed(format!("{}{}", g.rng.usize(1..=width), g.pick(&DIRECTIONS)))
        })
    }

    fn limit(&mut self, is_sorted: bool) -> Option<Expr> {
        if !self.is_ordered() || !self.chance(25) {
            return None;
        }
        let count = self.literal("int8", Pool::Below(40));
        Some(match self.rng.u8(..4) {
            0 if is_sorted => Expr::form("", "FETCH FIRST ({}) ROWS WITH TIES", [count]),
            1 => {
                Expr::form("", "LIMIT {} OFFSET {}", [count, self.literal("int8", Pool::Below(9))])
            }
            _ => Expr::form("", "LIMIT {}", [count]),
        })
    }
}
