//! Tables with a history: columns are dropped and added, and rows are written in between.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;
use itertools::Itertools;
use testbed::sql::literal;

use super::catalog::{Catalog, Pool, TYPES, Type, pick};
use super::index::Index;

/// Rows up to this number are written before the table is altered.
const OLD_ROWS: usize = 50;
/// The rows that a large table repeats. Each copy has ids of its own.
const ROWS_PER_COPY: usize = 140;
/// The first seed whose large table has enough rows to be compiled for in adaptive mode.
const FIRST_HOT_SEED: u64 = 7;

/// A label can be used only after the transaction that has added it.
const SCHEMA: &str =
    "DROP SCHEMA IF EXISTS fuzz CASCADE; CREATE SCHEMA fuzz; SET search_path = fuzz;
CREATE TYPE mood AS ENUM ('low', 'high', 'top'); ALTER TYPE mood ADD VALUE 'level' BEFORE 'high';";

/// What the expressions with side effects call. `noted_stable` lies about its volatility, as
/// functions that log often do.
const EFFECTS: &str = "CREATE SEQUENCE steps; SELECT nextval('steps');
CREATE FUNCTION noted(v anyelement) RETURNS anyelement LANGUAGE plpgsql
    AS 'BEGIN RAISE NOTICE ''saw %'', left(v::text, 40); RETURN v; END';
CREATE FUNCTION noted_stable(v anyelement) RETURNS anyelement LANGUAGE plpgsql STABLE STRICT COST 1
    AS 'BEGIN RAISE NOTICE ''saw %'', left(v::text, 40); RETURN v; END';
CREATE DOMAIN audited AS int CHECK (noted(VALUE) IS DISTINCT FROM -1000);";

#[derive(Clone)]
pub struct Table {
    pub name: String,
    is_partitioned: bool,
    pub columns: Vec<Column>,
    /// Each has its number, and a value for every column.
    pub rows: Vec<(usize, Vec<Option<String>>)>,
    /// How many more times the server inserts those rows.
    pub copies: usize,
    pub has_primary_key: bool,
    pub indexes: Vec<Index>,
    /// Only then can an index-only scan skip the heap, and a scan the visibility checks.
    is_vacuumed: bool,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    declared: String,
    /// What follows the type.
    constraints: String,
    storage: Option<&'static str>,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Kept,
    Dropped,
    Added,
}

impl Table {
    fn new(name: &str, copies: usize, catalog: &Catalog, rng: &mut Rng) -> Self {
        let is_large = copies > 0;
        let count = if is_large { ROWS_PER_COPY } else { pick(rng, &[70, 90, 140]) };
        let mut rows = (0..count).map(|id| (id, Vec::new())).collect_vec();
        // A few types at a time, so that operators find columns for both operands.
        let types = (0..rng.usize(3..12))
            .map(|_| pick(rng, &TYPES))
            .chain(["int4", "numeric", "text"])
            .collect_vec();
        let width = if is_large { 7 } else { pick(rng, &[4, 9, 17, 26]) };
        let nullable = pick(rng, &[0.1, 0.6, 0.9]);
        let mut columns = Vec::new();
        for index in 0..width {
            let (ty, edges) = (pick(rng, &types), pick(rng, &[0, 0, 3, 10, 60]));
            let nulls = if rng.f32() < nullable { pick(rng, &[0, 10, 50]) } else { -1 };
            let column = Column::new(format!("c{index}"), ty, edges > 0, nulls < 0, catalog, rng);
            let longest =
                if is_large || column.storage == Some("PLAIN") { 130 } else { usize::MAX };
            for (_, values) in &mut rows {
                let value = std::iter::repeat_with(|| catalog.draw(Pool::Values(ty, edges), rng))
                    .find(|value| value.len() <= longest);
                values.push(value.filter(|_| rng.i32(0..100) >= nulls));
            }
            columns.push(column);
        }
        let is_partitioned = rng.u8(..4) == 0;
        let mut table = Self {
            name: name.into(),
            is_partitioned,
            columns,
            rows,
            copies,
            // A table that is partitioned by an expression can have none.
            has_primary_key: !is_partitioned && rng.u8(..6) > 0,
            indexes: Vec::new(),
            is_vacuumed: rng.bool(),
        };
        table.indexes = Index::several(&table, rng);
        table
    }

    pub fn is_large(&self) -> bool {
        self.copies > 0
    }

    /// Those that queries can name.
    pub fn live_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.fate != Fate::Dropped)
    }

    pub fn without_column(&self, index: usize) -> Self {
        let mut table = self.clone();
        let column = table.columns.remove(index);
        table.indexes.retain(|each| !each.columns.contains(&column.name));
        table.rows.iter_mut().for_each(|(_, values)| drop(values.remove(index)));
        table
    }

    fn insert(&self, f: &mut Formatter<'_>, is_old: bool) -> fmt::Result {
        let absent = if is_old { Fate::Added } else { Fate::Dropped };
        let present =
            || self.columns.iter().enumerate().filter(|(_, column)| column.fate != absent);
        let row = |(id, values): &(usize, Vec<Option<String>>)| {
            let value = |(index, column): (usize, &Column)| match &values[index] {
                Some(value) => format!(", {}::{}", literal(value), column.declared),
                None => ", NULL".into(),
            };
            format!("({id}{})", present().map(value).join(""))
        };
        let rows =
            self.rows.iter().filter(|(id, _)| (*id < OLD_ROWS) == is_old).map(row).join(",\n    ");
        let names = present().map(|(_, column)| format!(", {}", column.name)).join("");
        if rows.is_empty() {
            Ok(())
        } else {
            writeln!(f, "INSERT INTO {} (id{names}) VALUES\n    {rows};", self.name)
        }
    }
}

impl Column {
    fn new(
        name: String,
        ty: Type,
        has_edges: bool,
        not_null: bool,
        catalog: &Catalog,
        rng: &mut Rng,
    ) -> Self {
        let declared = match (ty, rng.u8(..8)) {
            (_, 0) => format!("any_{ty}"),
            ("numeric", 1..4) if !has_edges => format!("numeric(30, {})", pick(rng, &[0, 2, 6])),
            ("bpchar", 1..5) => format!("char({})", pick(rng, &[1, 6, 20])),
            ("text", 1) => "varchar".into(),
            _ => format!("\"{ty}\""),
        };
        let fate = pick(
            rng,
            &[
                Fate::Kept,
                Fate::Kept,
                Fate::Kept,
                Fate::Kept,
                Fate::Kept,
                Fate::Dropped,
                Fate::Added,
            ],
        );
        let mut constraints = String::new();
        if ["text", "bpchar"].contains(&ty) && rng.bool() {
            constraints += " COLLATE \"C\"";
        }
        if fate == Fate::Added && (not_null || rng.bool()) {
            constraints += &format!(
                " DEFAULT {}::{declared}",
                literal(&catalog.draw(Pool::Values(ty, 0), rng))
            );
        }
        constraints += if not_null { " NOT NULL" } else { "" };
        let is_varlena = ["numeric", "text", "bpchar", "bytea", "jsonb"].contains(&ty);
        let storage = (is_varlena && rng.bool()).then(|| pick(rng, &["PLAIN", "MAIN", "EXTERNAL"]));
        Self { name, ty, declared, constraints, storage, fate }
    }

    fn definition(&self) -> String {
        format!("{} {}{}", self.name, self.declared, self.constraints)
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        let with_fate = |fate: Fate| self.columns.iter().filter(move |column| column.fate == fate);
        let original = || self.columns.iter().filter(|column| column.fate != Fate::Added);
        let mut definitions = original().map(Column::definition).collect_vec();
        definitions.insert(definitions.len() / 3, "id int NOT NULL".into());
        write!(f, "CREATE TABLE {name} ({})", definitions.join(", "))?;
        if self.is_partitioned {
            writeln!(f, " PARTITION BY LIST ((id % 2));")?;
            writeln!(f, "CREATE TABLE {name}_even PARTITION OF {name} FOR VALUES IN (0);")?;
            writeln!(f, "CREATE TABLE {name}_odd ({});", definitions.iter().rev().join(", "))?;
            write!(f, "ALTER TABLE {name} ATTACH PARTITION {name}_odd FOR VALUES IN (1)")?;
        }
        writeln!(f, ";")?;
        for (column, storage) in
            original().filter_map(|column| Some((&column.name, column.storage?)))
        {
            writeln!(f, "ALTER TABLE {name} ALTER {column} SET STORAGE {storage};")?;
        }
        self.insert(f, true)?;
        with_fate(Fate::Dropped)
            .try_for_each(|column| writeln!(f, "ALTER TABLE {name} DROP {};", column.name))?;
        with_fate(Fate::Added).try_for_each(|column| {
            writeln!(f, "ALTER TABLE {name} ADD {};", column.definition())
        })?;
        self.insert(f, false)?;
        if self.is_large() {
            let names = self.live_columns().map(|column| format!(", {}", column.name)).join("");
            writeln!(
                f,
                "INSERT INTO {name} (id{names}) SELECT id + {ROWS_PER_COPY} * copy{names} \
                 FROM generate_series(1, {}) copy, {name} ORDER BY 1;",
                self.copies
            )?;
        }
        writeln!(
            f,
            "DELETE FROM {name} WHERE id % 17 = 16; UPDATE {name} SET id = id WHERE id % 13 = 12;"
        )
    }
}

/// Two small tables, and for every fourth seed a large one.
pub fn tables(seed: u64, catalog: &Catalog, rng: &mut Rng) -> Vec<Table> {
    let mut tables = Vec::from(["t", "u"].map(|name| Table::new(name, 0, catalog, rng)));
    if seed % 4 == 3 {
        // The first size spills. The second also gets hot, and is still within ANALYZE's sample,
        // so that a seed always has the same plans.
        let copies = if seed % 32 == FIRST_HOT_SEED { 210 } else { 40 };
        tables.push(Table::new("large", copies, catalog, rng));
    }
    tables
}

/// Those of a seed whose large table gets hot.
pub fn hot_tables(catalog: &Catalog, rng: &mut Rng) -> Vec<Table> {
    tables(FIRST_HOT_SEED, catalog, rng)
}

/// Transactions that replace the schema `fuzz` with one that has these tables.
pub fn script(tables: &[Table]) -> Vec<String> {
    let domains = TYPES.map(|ty| format!("CREATE DOMAIN any_{ty} AS \"{ty}\";")).join(" ");
    let mut script = vec![
        SCHEMA.into(),
        format!(
            "{domains}\n\
         CREATE DOMAIN small AS int CHECK (VALUE < 2000000000);\n{EFFECTS}\n{}",
            tables.iter().join("")
        ),
    ];
    // Indexes come after the commit, and so have no entries for dead rows. The first scan would
    // remove those, and the next Bitmap Index Scan count fewer rows.
    for Table { name, has_primary_key, indexes, is_vacuumed, .. } in tables {
        if *has_primary_key {
            script.push(format!("ALTER TABLE {name} ADD PRIMARY KEY (id);"));
        }
        script.extend(indexes.iter().map(|index| index.definition(name)));
        script.push(format!("{}ANALYZE {name};", if *is_vacuumed { "VACUUM " } else { "" }));
    }
    script
}
