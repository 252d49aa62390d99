//! Typed expression trees, and the queries around them.

use fastrand::Rng;
use itertools::Itertools;

use super::catalog::{Catalog, Function, Pool, TYPES, Type, pick};
use super::query::{Expr, Node, Passing, Query};
use super::schema::{Fate, Table};
use crate::support::installation;

/// One worker does all the work, so that the order of rows, sums and errors is fixed. The plan is
/// made for two, or it would not be worth making.
const ONE_WORKER: [&str; 6] = [
    "max_parallel_workers_per_gather = 2",
    "max_parallel_workers = 1",
    "parallel_leader_participation = off",
    "parallel_setup_cost = 0",
    "parallel_tuple_cost = 0",
    "min_parallel_table_scan_size = 0",
];

/// Each with the percentage of queries that have it.
const SETTINGS: [(&str, u8); 8] = [
    ("jit_provider.compile_scans = off", 25),
    ("jit_tuple_deforming = off", 5),
    ("enable_hashjoin = off", 40),
    ("enable_mergejoin = off", 40),
    ("enable_hashagg = off", 15),
    ("enable_sort = off", 50),
    ("work_mem = 64", 15),
    ("timezone = 'America/New_York'", 50),
];

pub struct Generator<'a> {
    catalog: &'a Catalog,
    tables: &'a [Table],
    rng: &'a mut Rng,
    /// The columns that can be named here.
    scope: Vec<(String, Type)>,
    /// The percentage of edge values among the literals.
    edges: u8,
    has_parameters: bool,
}

impl<'a> Generator<'a> {
    pub fn query(catalog: &'a Catalog, tables: &'a [Table], rng: &'a mut Rng) -> Query {
        let (edges, has_parameters) = (pick(rng, &[0, 10, 40]), rng.u8(..3) == 0);
        Self { catalog, tables, rng, scope: Vec::new(), edges, has_parameters }.select()
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn several(&mut self, counts: &[usize], mut each: impl FnMut(&mut Self) -> Expr) -> Vec<Expr> {
        (0..pick(self.rng, counts)).map(|_| each(self)).collect()
    }

    fn select(&mut self) -> Query {
        let mut settings = SETTINGS
            .into_iter()
            .filter(|(_, percent)| self.chance(*percent))
            .map(|(each, _)| each.to_owned())
            .collect_vec();
        settings.push(format!("jit_provider.switch_after = {}", pick(self.rng, &[1, 1, 2, 3, 9])));
        let has_worker = self.chance(2);
        if has_worker {
            let force = if installation().release.major < 16 {
                "force_parallel_mode"
            } else {
                "debug_parallel_query"
            };
            settings
                .extend(ONE_WORKER.map(String::from).into_iter().chain([format!("{force} = on")]));
        }

        let from = self.sources();
        let mut quals = self.several(&[0, 0, 1, 1, 2], |g| g.varying("bool", 3));
        // An error hides the rows behind it, so each run starts at another.
        if self.chance(50) {
            quals.insert(
                0,
                Expr::form("bool", "a.id >= {}", [self.literal("int4", Pool::RowNumber)]),
            );
        }
        let (keys, items) = match self.rng.u8(..10) {
            0..5 => (Vec::new(), self.several(&[0, 1, 2, 4], |g| g.any(3))),
            5 => (Vec::new(), self.several(&[1, 2], Self::window)),
            6 if self.chance(40) => {
                (self.several(&[1, 2, 3], |g| g.any(1)), vec![Expr::form("int4", "0", [])])
            }
            _ => (
                self.several(&[0, 1, 1, 2, 3], |g| g.any(1)),
                self.several(&[1, 2, 4], Self::aggregate),
            ),
        };
        let limit =
            (keys.is_empty() && !has_worker && self.chance(10)).then(|| self.rng.usize(12..40));
        let items = if items.is_empty() { vec![Expr::form("", "*", [])] } else { items };
        Query { settings, keys, items, from, quals, limit }
    }

    /// A table, or its rows as a sort hands them over. Its columns come into scope.
    fn source(&mut self, alias: &str) -> String {
        let table = &self.tables[self.rng.usize(..self.tables.len())];
        let columns = table.columns.iter().filter(|column| column.fate != Fate::Dropped);
        self.scope.extend(
            columns
                .map(|column| (format!("{alias}.{}::\"{}\"", column.name, column.ty), column.ty)),
        );
        match self.chance(12) {
            true => format!("(SELECT * FROM {} ORDER BY -id OFFSET 0) {alias}", table.name),
            false => format!("{} {alias}", table.name),
        }
    }

    fn sources(&mut self) -> Expr {
        let left = self.source("a");
        if !self.chance(25) {
            return Expr::form("", left, []);
        }
        // Only a join on plain columns has its outer rows sieved.
        let (ty, is_plain) = (self.some_type(), self.chance(40));
        let depth = u32::from(!is_plain);
        let (left_key, outer) = (self.varying(ty, depth), std::mem::take(&mut self.scope));
        let right = self.source("b");
        let key = Expr::form("bool", "{} = {}", [left_key, self.varying(ty, depth)]);
        let key = if is_plain || self.chance(50) { key } else { Expr::form("bool", "true", []) };
        self.scope.extend(outer);
        let (kind, near) = match is_plain {
            true => (
                pick(self.rng, &["", "", "RIGHT"]),
                pick(self.rng, &["a.id = b.id", "abs(a.id - b.id) < 3"]),
            ),
            false => (pick(self.rng, &["", "LEFT", "LEFT", "FULL"]), "a.id / 2 = b.id / 2"),
        };
        let template =
            format!("{left} {kind} JOIN {right} ON {near} AND {{}} AND {{}} IS NOT FALSE");
        Expr::form("", template, [key, self.varying("bool", 2)])
    }

    /// Mostly that of a column.
    fn some_type(&mut self) -> Type {
        let column = self.rng.choice(&self.scope).map(|(_, ty)| *ty);
        column.filter(|_| self.chance(85)).unwrap_or_else(|| pick(self.rng, &TYPES))
    }

    fn any(&mut self, depth: u32) -> Expr {
        let ty = if depth > 1 && self.chance(20) { "bool" } else { self.some_type() };
        let depth = self.rng.u32(..=depth);
        self.varying(ty, depth)
    }

    fn aggregate(&mut self) -> Expr {
        let ty = self.some_type();
        let function = self
            .rng
            .choice(self.catalog.aggregates.iter().filter(|each| each.args == [ty]).collect_vec());
        let (name, result) = function
            .filter(|_| self.chance(90))
            .map_or(("count", "int8"), |each| (&*each.name, each.result));
        let depth = self.rng.u32(..3);
        let input = self.varying(ty, depth);
        match self.rng.u8(..20) {
            0 => Expr::form("int8", "count(*)", []),
            1 => Expr::form(result, format!("{name}(DISTINCT {{}})"), [input]),
            2..6 => Expr::form(
                result,
                format!("{name}({{}}) FILTER (WHERE {{}})"),
                [input, self.varying("bool", 1)],
            ),
            _ => Expr::form(result, format!("{name}({{}})"), [input]),
        }
    }

    fn window(&mut self) -> Expr {
        let aggregate = std::iter::repeat_with(|| self.aggregate())
            .find(|each| !matches!(&each.node, Node::Form(text, _) if text.contains("DISTINCT")))
            .unwrap();
        Expr::form(
            aggregate.ty,
            "{} OVER (PARTITION BY {} ORDER BY a.id)",
            [aggregate, self.any(1)],
        )
    }

    fn literal(&mut self, ty: Type, pool: Pool) -> Expr {
        let passing = match self.rng.u8(..10) {
            0..7 if self.has_parameters => Passing::Parameter,
            9 => Passing::InitPlan,
            _ => Passing::Inline,
        };
        Expr { ty, node: Node::Literal { value: self.catalog.draw(pool, self.rng), pool, passing } }
    }

    fn constant(&mut self, ty: Type) -> Expr {
        if self.chance(2) { Expr::null(ty) } else { self.literal(ty, Pool::Values(ty, self.edges)) }
    }

    fn operand(&mut self, ty: Type, depth: u32) -> Expr {
        if self.chance(45) { self.constant(ty) } else { self.varying(ty, depth) }
    }

    /// An expression that the planner cannot fold.
    fn varying(&mut self, ty: Type, depth: u32) -> Expr {
        if depth == 0 || self.chance(12) {
            return self.column(ty);
        }
        match self.rng.u8(..100) {
            0..35 if ty == "bool" => self.predicate(depth - 1),
            35..55 => self.choice(ty, depth - 1),
            _ => self.call(ty, depth - 1).unwrap_or_else(|| self.choice(ty, depth - 1)),
        }
    }

    fn column(&mut self, ty: Type) -> Expr {
        match self.rng.choice(self.scope.iter().filter(|(_, other)| *other == ty).collect_vec()) {
            Some((name, _)) => Expr::form(ty, name, []),
            None => {
                let id = if self.scope.first().is_some_and(|(name, _)| name.starts_with('b')) {
                    "b.id"
                } else {
                    "a.id"
                };
                let template =
                    format!("CASE {id} % 4 WHEN 0 THEN {{}} WHEN 1 THEN {{}} WHEN 2 THEN {{}} END");
                Expr::form(ty, template, self.several(&[3], |g| g.constant(ty)))
            }
        }
    }

    fn call(&mut self, ty: Type, depth: u32) -> Option<Expr> {
        let (wanted, giving) = (
            self.some_type(),
            self.catalog.functions.iter().filter(|each| each.result == ty).collect_vec(),
        );
        let suited =
            giving.iter().copied().filter(|each| each.args.contains(&wanted)).collect_vec();
        let Function { name, code, args, .. } =
            self.rng.choice(if suited.is_empty() { giving } else { suited })?;
        let special = match &**code {
            code if code.contains("like") => Some((1, Pool::Like)),
            code if code.contains("regex") => Some((1, Pool::Regex)),
            "jsonb_object_field_text" => Some((1, Pool::Key)),
            _ if ["extract", "date_part", "date_trunc"].contains(&&**name) => Some((0, Pool::Unit)),
            // A large second argument makes these slow, or their results huge.
            "numeric_round" | "numeric_trunc" | "numeric" => Some((1, Pool::Values("int4", 0))),
            _ => None,
        };
        let anchor =
            special.map_or_else(|| self.rng.usize(..args.len()), |(position, _)| 1 - position);
        let operands = args.iter().enumerate().map(|(index, &ty)| match special {
            _ if index == anchor => self.varying(ty, depth),
            Some((_, Pool::Like)) if self.chance(10) => self.varying(ty, 0),
            Some((_, pool)) => self.literal(ty, pool),
            None => self.operand(ty, depth),
        });
        let operands = operands.collect_vec();
        Some(Expr::form(
            ty,
            format!("pg_catalog.\"{name}\"({})", vec!["{}"; args.len()].join(", ")),
            operands,
        ))
    }

    fn predicate(&mut self, depth: u32) -> Expr {
        let ty = self.some_type();
        let (template, operands) = match self.rng.u8(..12) {
            0..4 => {
                let operands = self.several(&[2, 2, 3], |g| g.varying("bool", depth));
                (vec!["{}"; operands.len()].join(pick(self.rng, &[" AND ", " OR "])), operands)
            }
            4 => (
                pick(
                    self.rng,
                    &[
                        "NOT {}",
                        "{} IS TRUE",
                        "{} IS NOT TRUE",
                        "{} IS FALSE",
                        "{} IS NOT FALSE",
                        "{} IS UNKNOWN",
                    ],
                )
                .into(),
                vec![self.varying("bool", depth)],
            ),
            5 => (
                pick(self.rng, &["{} IS NULL", "{} IS NOT NULL"]).into(),
                vec![self.varying(ty, depth)],
            ),
            6 => (
                pick(self.rng, &["{} IS DISTINCT FROM {}", "{} IS NOT DISTINCT FROM {}"]).into(),
                vec![self.varying(ty, depth), self.operand(ty, depth)],
            ),
            7 => {
                let other = self.some_type();
                let operands = vec![
                    self.varying(ty, depth),
                    self.column(other),
                    self.operand(ty, 0),
                    self.operand(other, 0),
                ];
                (
                    format!(
                        "({{}}, {{}}) {} ({{}}, {{}})",
                        pick(self.rng, &["<", "<=", ">", ">="])
                    ),
                    operands,
                )
            }
            8 => (
                "EXISTS (SELECT FROM generate_series(1, 2) g WHERE g = 2 AND {} OFFSET 0)".into(),
                vec![self.varying("bool", depth)],
            ),
            _ => {
                let list = self.literal("", Pool::List(ty, self.edges));
                (
                    pick(
                        self.rng,
                        &["{} = ANY ({})", "{} = ANY ({})", "{} <> ALL ({})", "{} < ANY ({})"],
                    )
                    .into(),
                    vec![self.varying(ty, depth), list],
                )
            }
        };
        Expr::form("bool", format!("({template})"), operands)
    }

    fn choice(&mut self, ty: Type, depth: u32) -> Expr {
        let (template, operands) = match self.rng.u8(..12) {
            0..3 => (
                "CASE WHEN {} THEN {} ELSE {} END".into(),
                vec![self.varying("bool", depth), self.operand(ty, depth), self.operand(ty, depth)],
            ),
            3..6 => {
                let (tested, arms, is_table) =
                    (self.some_type(), pick(self.rng, &[1, 3, 7, 9]), self.chance(50));
                let mut operands = vec![self.varying(tested, depth.min(1))];
                for _ in 0..arms {
                    operands.push(self.constant(tested));
                    operands.push(if is_table { self.constant(ty) } else { self.operand(ty, 0) });
                }
                (format!("CASE {{}}{} END", " WHEN {} THEN {}".repeat(arms)), operands)
            }
            6 if ty == "int4" => ("({})::small::int4".into(), vec![self.varying(ty, depth)]),
            6 if ty == "numeric" => (
                format!("({{}})::numeric({})", pick(self.rng, &["12, 2", "20", "38, 9", "60, 20"])),
                vec![self.varying(ty, depth)],
            ),
            7 if ty == "text" => ("({})::text".into(), vec![self.any(depth)]),
            8 => (
                "(ARRAY[{}, {}])[1]".into(),
                vec![self.varying(ty, depth), self.operand(ty, depth)],
            ),
            _ => {
                let name = pick(self.rng, &["coalesce", "coalesce", "nullif", "greatest"]);
                (
                    format!("{name}({{}}, {{}})"),
                    vec![self.varying(ty, depth), self.operand(ty, depth)],
                )
            }
        };
        Expr::form(ty, template, operands)
    }
}
