//! What a FROM clause joins: tables, subqueries and CTEs, and the names that they bring into scope.

use itertools::Itertools;

use super::Generator;
use super::selects::Relation;
use crate::fuzz::catalog::{Pool, Type};
use crate::fuzz::schema::{Column, Table};
use crate::fuzz::tree::{Expr, FROM_ITEM, SELECT};

/// Past this many relations, a query gets no more subqueries.
const ROOM: usize = 6;

#[derive(Clone, Default)]
pub struct Scope {
    pub columns: Vec<(String, Type)>,
    /// Integer columns in which a value comes only a few times, so that a join on them is small.
    pub ids: Vec<String>,
    /// Those of `columns` that are in an index.
    pub indexed: Vec<(String, Type)>,
}

impl Scope {
    pub fn and(mut self, other: Self) -> Self {
        self.columns.extend(other.columns);
        self.ids.extend(other.ids);
        self.indexed.extend(other.indexed);
        self
    }
}

#[derive(Clone)]
pub struct Cte {
    name: String,
    types: Vec<Type>,
}

impl<'a> Generator<'a> {
    pub(super) fn has_room(&self) -> bool {
        self.aliases < ROOM && self.nesting < 2
    }

    pub(super) fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("r{}", self.aliases)
    }

    pub(super) fn some_id(&mut self) -> String {
        self.rng.choice(&self.scope.ids).expect("every relation has an id").clone()
    }

    pub(super) fn some_table(&mut self) -> &'a Table {
        let wants_large = self.is_large && (self.scanned.is_empty() || self.chance(60));
        let tables = self.tables.iter().filter(|each| each.is_large() == wants_large);
        self.rng.choice(tables.collect_vec()).expect("there are tables of that size")
    }

    /// Makes these columns of a table the scope.
    pub(super) fn enter_table(
        &mut self,
        table: &'a Table,
        alias: &str,
        columns: impl Iterator<Item = &'a Column>,
    ) {
        self.scope = Scope { ids: vec![format!("{alias}.id")], ..Scope::default() };
        for Column { name, ty, .. } in columns {
            let entry = (format!("{alias}.{name}::\"{ty}\""), *ty);
            if table.indexes.iter().any(|index| index.columns.contains(name)) {
                self.scope.indexed.push(entry.clone());
            }
            self.scope.columns.push(entry);
        }
        self.scanned.push((alias.into(), table));
    }

    /// Makes the result of a subquery the scope, and gives its alias.
    pub(super) fn enter_result(&mut self, types: &[Type]) -> String {
        let alias = self.alias();
        let column =
            |(position, ty): (usize, &Type)| (format!("{alias}.o{position}::\"{ty}\""), *ty);
        self.scope = Scope {
            columns: types.iter().enumerate().map(column).collect(),
            ids: vec![format!("{alias}.o0")],
            indexed: Vec::new(),
        };
        alias
    }

    /// One relation, whose columns become the scope.
    pub(super) fn source(&mut self) -> Expr {
        if let Some(Cte { name, types }) = self.rng.choice(&self.ctes).cloned()
            && self.chance(60)
        {
            return Expr::form(FROM_ITEM, format!("{name} {}", self.enter_result(&types)), []);
        }
        if self.has_room() && self.chance(18) {
            let Relation { sql, types } = self.nested(|g| g.select(None));
            return Expr::form(FROM_ITEM, format!("({{}}) {}", self.enter_result(&types)), [sql]);
        }
        if self.chance(4) {
            return self.function_scan();
        }
        let table = self.some_table();
        self.scan(table)
    }

    fn function_scan(&mut self) -> Expr {
        let (call, argument) = match self.chance(50) {
            true => ("generate_series(-2, {})", self.literal("int4", Pool::RowNumber)),
            false => ("unnest({})", self.literal("", Pool::List("int4", 0))),
        };
        Expr::form(FROM_ITEM, format!("{call} {}(o0)", self.enter_result(&["int4"])), [argument])
    }

    pub(super) fn scan(&mut self, table: &'a Table) -> Expr {
        let alias = self.alias();
        match self.rng.choice(&table.indexes) {
            // An index-only scan needs a query that names no other column.
            Some(index) if self.chance(25) => {
                let covered =
                    table.live_columns().filter(|each| index.columns.contains(&each.name));
                self.enter_table(table, &alias, covered);
            }
            _ => self.enter_table(table, &alias, table.live_columns()),
        }
        Expr::form(FROM_ITEM, format!("{} {alias}", table.name), [])
    }

    /// Draws a subquery, which leaves the scope as it was.
    pub(super) fn nested<T>(&mut self, draw: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::take(&mut self.scope);
        self.nesting += 1;
        let result = draw(self);
        self.nesting -= 1;
        self.scope = outer;
        result
    }

    /// The definition of a CTE, which later sources may read.
    pub(super) fn cte(&mut self) -> Expr {
        let name = format!("cte{}", self.ctes.len());
        let Relation { sql, types } = match self.chance(25) {
            true => self.nested(|g| g.recursion(&name)),
            false => self.nested(|g| g.select(None)),
        };
        let materialized = self.pick(&["", "MATERIALIZED ", "MATERIALIZED "]);
        let definition = Expr::form("", format!("{name} AS {materialized}({{}})"), [sql]);
        self.ctes.push(Cte { name, types });
        definition
    }

    fn recursion(&mut self, name: &str) -> Relation {
        // Both terms must agree in typmod and collation, and values must not grow with each step.
        let ty = self.pick(&["int4", "int8", "bool", "date"]);
        let table = self.some_table();
        let from = self.scan(table);
        let (first_id, first) = (self.some_id(), self.varying(ty, 1));
        let types = vec!["int4", ty];
        let alias = self.enter_result(&types);
        let template = format!(
            "SELECT {first_id} AS o0, {{}} AS o1 FROM {{}} WHERE {first_id} < 9 UNION {} \
             SELECT {alias}.o0 + 9, {{}} FROM {name} {alias} WHERE {alias}.o0 < {{}}",
            self.pick(&["", "ALL"])
        );
        let operands = [first, from, self.varying(ty, 1), self.literal("int4", Pool::RowNumber)];
        Relation { sql: Expr::form(SELECT, template, operands), types }
    }
}
