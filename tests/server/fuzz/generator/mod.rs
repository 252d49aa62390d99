//! Draws queries. This file chooses what kind of query comes next, and the others fill it in.

mod aggregates;
mod expressions;
mod extras;
mod grouping;
mod joins;
mod lookups;
mod operators;
mod selects;
mod settings;
mod simple;
mod sources;
mod stars;
mod statements;
mod subplans;
mod windows;

use fastrand::Rng;

use self::extras::Extras;
use self::sources::{Cte, Scope};
use super::catalog::{Catalog, Type, pick};
use super::query::{Order, Query};
use super::schema::Table;
use super::tree::Expr;

/// The types whose equal values are also identical, unlike `1.0` and `1.00`, or `0` and `-0`.
const IDENTICAL_IF_EQUAL: [Type; 14] = [
    "bool",
    "char",
    "oid",
    "int2",
    "int4",
    "int8",
    "date",
    "timestamp",
    "timestamptz",
    "time",
    "uuid",
    "name",
    "text",
    "bytea",
];

pub struct Generator<'a> {
    catalog: &'a Catalog,
    tables: &'a [Table],
    rng: Rng,
    order: Order,
    /// True if the query may read the large table, and so must do nothing quadratic.
    is_large: bool,
    is_parallel: bool,
    /// The percentage of edge values among the literals.
    edges: u8,
    has_parameters: bool,
    extras: Extras,

    /// What can be named here.
    scope: Scope,
    ctes: Vec<Cte>,
    /// How many SELECTs are around the one that is being drawn.
    nesting: u32,

    /// The aliases that have been given out. Their number bounds the time that compiling takes.
    aliases: usize,
    /// The base tables that are read, each with its alias.
    scanned: Vec<(String, &'a Table)>,
    /// The joins that give several rows for one. Their number bounds the size of results.
    fan_outs: u32,
    /// Those that a shape needs for its plan. They come last, and so hold over those that are drawn.
    wanted_settings: Vec<&'static str>,
}

impl<'a> Generator<'a> {
    pub fn query(catalog: &'a Catalog, tables: &'a [Table], rng: &mut Rng) -> Query {
        Self::new(catalog, tables, rng.u64(..)).draw()
    }

    fn new(catalog: &'a Catalog, tables: &'a [Table], seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            catalog,
            tables,
            order: Order::Fixed,
            is_large: tables.iter().any(Table::is_large) && rng.u8(..100) < 60,
            is_parallel: false,
            edges: 0,
            has_parameters: rng.u8(..3) == 0,
            extras: Extras::default(),
            scope: Scope::default(),
            ctes: Vec::new(),
            nesting: 0,
            aliases: 0,
            scanned: Vec::new(),
            fan_outs: 0,
            wanted_settings: Vec::new(),
            rng,
        }
    }

    fn draw(&mut self) -> Query {
        // Simple queries have the deepest expressions, and composite ones the plans.
        let is_simple = self.chance(if self.is_large { 30 } else { 48 });
        self.is_parallel = self.chance(if self.is_large { 25 } else { 3 });
        if self.is_parallel {
            self.order = Order::Free;
        }
        // Among many rows or many expressions, edge values would nearly always raise an error.
        self.edges = self.pick(if is_simple { &[0, 10, 40] } else { &[0, 0, 10] });
        let mut settings = self.settings(is_simple);
        self.extras = self.choose_extras(is_simple);
        let (body, usage) = self.statement(is_simple);
        settings.extend(self.wanted_settings.drain(..).map(String::from));
        Query {
            settings,
            body,
            usage,
            order: self.order,
            is_large: self.is_large,
            is_explained: false,
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }

    fn several(&mut self, counts: &[usize], mut each: impl FnMut(&mut Self) -> Expr) -> Vec<Expr> {
        (0..self.pick(counts)).map(|_| each(self)).collect()
    }

    fn is_ordered(&self) -> bool {
        self.order == Order::Fixed
    }

    /// False if a rescan for each outer row would take seconds: there are too many rows, or each
    /// would start new workers.
    fn may_rescan(&self) -> bool {
        !self.is_large && !self.is_parallel
    }

    /// A type for values of which one will stand for all that are equal to it. Which one does
    /// depends on the order, so without a fixed order they must be identical.
    fn representative_type(&mut self) -> Type {
        loop {
            let ty = self.some_type();
            if self.is_ordered() || IDENTICAL_IF_EQUAL.contains(&ty) {
                return ty;
            }
        }
    }

    /// An expression to group by, or to remove duplicates of.
    fn key(&mut self) -> Expr {
        let (ty, depth) = (self.representative_type(), self.rng.u32(..=1));
        self.varying(ty, depth)
    }
}
