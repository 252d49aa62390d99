//! What cases are made of: the server's functions that have a native lowering, and their types.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use itertools::Itertools;
use jit_program::builtins;
use postgres::Client;

/// By its name in `pg_type`.
pub type Type = &'static str;

pub const TYPES: [Type; 22] = [
    "bool",
    "char",
    "oid",
    "int2",
    "int4",
    "int8",
    "float4",
    "float8",
    "numeric",
    "date",
    "timestamp",
    "timestamptz",
    "time",
    "interval",
    "uuid",
    "name",
    "text",
    "bpchar",
    "bytea",
    "jsonb",
    "mood",
    "inet",
];

/// These are inlined or called, and put native code between calls.
const OTHERS: [&str; 9] = [
    "numeric_mod",
    "numeric_float4",
    "numeric_int2",
    "float8_numeric",
    "initcap",
    "text_reverse",
    "timestamp_time",
    "int4shl",
    "dsqrt",
];

pub struct Function {
    pub name: String,
    /// The C name, or for an aggregate that of its transition.
    pub code: String,
    pub args: Vec<Type>,
    pub result: Type,
}

pub struct Catalog {
    pub functions: Vec<Function>,
    pub aggregates: Vec<Function>,
    /// Those of `edges.sql`, by their table.
    edges: BTreeMap<&'static str, Vec<String>>,
}

/// Where a value is drawn from.
#[derive(Clone, Copy, Debug)]
pub enum Pool {
    /// With this many percent of edge values.
    Values(Type, u8),
    List(Type, u8),
    Like,
    Regex,
    Unit,
    Key,
    /// From that table of `edges.sql`.
    Listed(&'static str),
    RowNumber,
    /// For LIMIT, OFFSET and the bounds of a window frame.
    Below(u32),
}

impl Catalog {
    pub fn read(client: &mut Client) -> Result<Self> {
        client.batch_execute(include_str!("../edges.sql"))?;
        let mut edges = BTreeMap::new();
        for ty in TYPES
            .into_iter()
            .chain(["unit", "zone", "format", "pattern", "jsonpath", "spelling", "_text"])
        {
            let values = client.query(&format!("SELECT concat(v) FROM edge.\"{ty}\" WHERE length(concat(v)) < 10000 AND v IS NOT NULL ORDER BY id"), &[])?;
            edges.insert(ty, values.iter().map(|row| row.get(0)).collect());
        }
        client.batch_execute("SET client_min_messages = warning; DROP SCHEMA edge CASCADE")?;

        let names = builtins::all().map(|row| row.name).chain(OTHERS).collect_vec();
        let functions = signatures(client, "p.oid", &names)?;
        let aggregates = signatures(
            client,
            "(SELECT aggtransfn FROM pg_aggregate WHERE aggfnoid = p.oid)",
            &names,
        )?;
        let known = "SELECT DISTINCT prosrc FROM pg_proc
                      WHERE prosrc = ANY ($1) AND prosrc NOT LIKE 'int8inc%' AND prosrc NOT LIKE 'ordered_set%'";
        for code in client.query(known, &[&names])?.iter().map(|row| row.get::<_, String>(0)) {
            ensure!(
                crate::builtins::is_absent(&code)
                    || has_syntax(&code)
                    || functions.iter().chain(&aggregates).any(|each| each.code == code),
                "{code} is never generated"
            );
        }
        // A transition that is called by itself fails, or scribbles on its argument.
        let is_transition =
            |code: &str| builtins::find(code).is_some_and(crate::builtins::is_transition);
        Ok(Self {
            functions: functions.into_iter().filter(|each| !is_transition(&each.code)).collect(),
            aggregates,
            edges,
        })
    }

    /// A value as text. Ordinary ones come from small ranges, so that they are often equal.
    pub fn draw(&self, pool: Pool, rng: &mut Rng) -> String {
        let word = |rng: &mut Rng, parts: &[&str], most: usize| {
            (0..rng.usize(..=most)).map(|_| pick(rng, parts)).join("")
        };
        match pool {
            Pool::Values(ty, edges) if rng.u8(..100) < edges => {
                rng.choice(&self.edges[ty]).unwrap().clone()
            }
            Pool::Values(ty, _) => self.ordinary(ty, rng),
            Pool::List(ty, edges) => {
                let length = pick(rng, &[0, 1, 3, 8, 12, 40]);
                let mut element = || match rng.u8(..40) {
                    0 => "NULL".into(),
                    _ => format!(
                        "\"{}\"",
                        self.draw(Pool::Values(ty, edges), rng)
                            .replace('\\', r"\\")
                            .replace('"', "\\\"")
                    ),
                };
                format!("{{{}}}", (0..length).map(|_| element()).join(","))
            }
            Pool::Like => word(rng, &["%", "%", "%", "_", "a", "b", "A", "é", " ", r"\%", "ab"], 4),
            Pool::Regex => word(
                rng,
                &[
                    "^", "$", ".", "a", "b+", "A?", "é", "[a-b]", "[^a]", "(a|b)*", "|", r"\w",
                    r"\s", "a{2}",
                ],
                4,
            ),
            Pool::Unit if rng.u8(..20) == 0 => rng.choice(&self.edges["unit"]).unwrap().clone(),
            Pool::Unit => pick(
                rng,
                &[
                    "year", "quarter", "month", "week", "day", "day", "dow", "doy", "epoch",
                    "hour", "second",
                ],
            )
            .into(),
            Pool::Key => pick(rng, &["a", "b", "A", "é", ""]).into(),
            Pool::Listed(table) => rng.choice(&self.edges[table]).unwrap().clone(),
            Pool::RowNumber => rng.u32(..60).to_string(),
            Pool::Below(end) => rng.u32(..end).to_string(),
        }
    }

    fn ordinary(&self, ty: Type, rng: &mut Rng) -> String {
        let digits =
            |rng: &mut Rng, count: usize| (0..count).map(|_| rng.digit(10)).collect::<String>();
        let date = |rng: &mut Rng| {
            format!("{}-{}-{}", rng.u32(1999..2002), pick(rng, &[1, 3, 12]), pick(rng, &[1, 2, 31]))
        };
        let time =
            |rng: &mut Rng| pick(rng, &["00:00", "00:00:00.25", "13:14:15", "23:59:59.999999"]);
        match ty {
            "int2" | "int4" | "int8" => pick(rng, &[-3, -2, 1, 2, 3, 4, 5, 7, 11, 100]).to_string(),
            "oid" => rng.u32(..9).to_string(),
            "float4" | "float8" => {
                (f64::from(rng.i32(-9..20)) / pick(rng, &[1.0, 2.0, 7.0]) + 0.5).to_string()
            }
            "numeric" => {
                let [whole, scale] = [[1, 1, 1, 1, 2, 5, 9, 17], [0, 0, 1, 2, 2, 2, 5, 12]]
                    .map(|counts| pick(rng, &counts));
                let fraction = if rng.bool() { digits(rng, scale) } else { "0".repeat(scale) };
                format!("{}{}.{fraction}", pick(rng, &["", "", "-"]), digits(rng, whole))
            }
            "date" => date(rng),
            "timestamp" | "timestamptz" => format!("{} {}", date(rng), time(rng)),
            "time" => time(rng).into(),
            "interval" => format!(
                "{} {}",
                rng.i32(-2..3) * pick(rng, &[1, 24, 30]),
                pick(rng, &["hours", "days", "months"])
            ),
            "text" | "bpchar" | "name" | "bytea" => {
                let parts = (0..rng.usize(..4))
                    .map(|_| pick(rng, &["a", "a", "b", "A", " ", "é", "abababa"]));
                parts.collect()
            }
            "jsonb" => format!(
                r#"{{"a": {}, "b": "{}"}}"#,
                pick(rng, &["1", "2.50", "null", r#""x""#, r#""7""#, "[]", r#"{"b": [1, 2]}"#]),
                self.ordinary("text", rng)
            ),
            _ => rng.choice(&self.edges[ty]).unwrap().clone(),
        }
    }
}

/// Casts, and operators on arrays and paths, which `generator/operators.rs` writes by hand.
fn has_syntax(code: &str) -> bool {
    let starts = ["array", "jsonb_extract", "jsonb_exists_a", "jsonb_path", "regexp_match"];
    starts.iter().any(|start| code.starts_with(start))
        || builtins::find(code).is_some_and(|row| row.needs == builtins::Needs::Cast)
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The functions on our types for which `code` gives one of `names`.
fn signatures(client: &mut Client, code: &str, names: &[&str]) -> Result<Vec<Function>> {
    let query = format!(
        "SELECT p.proname::text, code.prosrc, ARRAY(SELECT replace(typname, 'anyenum', 'mood') FROM unnest(p.prorettype || p.proargtypes::oid[])
                WITH ORDINALITY a(oid, n) JOIN pg_type USING (oid) ORDER BY n)
           FROM pg_proc p JOIN pg_proc code ON code.oid = {code}
          WHERE code.prosrc = ANY ($1) AND p.pronargs > 0 ORDER BY p.oid"
    );
    let rows = client.query(&query, &[&names])?;
    let function = |row: &postgres::Row| {
        let types = row
            .get::<_, Vec<&str>>(2)
            .into_iter()
            .map(|name| TYPES.into_iter().find(|ty| *ty == name));
        let mut args: Vec<Type> = types.collect::<Option<_>>()?;
        Some(Function { name: row.get(0), code: row.get(1), result: args.remove(0), args })
    };
    Ok(rows.iter().filter_map(function).collect())
}
