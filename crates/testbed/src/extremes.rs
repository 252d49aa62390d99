//! Queries that are as large as one likes in one respect, for tests and benchmarks.

use itertools::Itertools;

/// One kind of large query.
pub struct Extreme {
    /// What reports call it.
    pub name: &'static str,
    /// The largest size that is tried.
    pub size: usize,
    /// For a size, psql's script to set it up in an empty schema, and the query.
    pub scripts: fn(usize) -> (String, String),
}

const NUMBERS: &str =
    "CREATE TABLE t AS SELECT g * 37 AS a, g / 7.0::float8 AS f FROM generate_series(1, 60) g;";

/// All kinds.
pub const ALL: [Extreme; 10] = [
    Extreme {
        name: "columns",
        size: 1600,
        scripts: |size| {
            let column = |n: usize| {
                format!("nullif(g, {})::{} AS c{n}", n % 9, ["int2", "text", "int4"][n % 3])
            };
            let setup = format!(
                "CREATE TABLE t AS SELECT {} FROM generate_series(1, 9) g;",
                (0..size).map(column).join(", ")
            );
            let items = (0..size).map(|n| format!("c{n} > '3'")).join(", ");
            (setup, format!("SELECT {items} FROM t WHERE c{} <> '5'", size - 1))
        },
    },
    Extreme {
        name: "aggregates",
        size: 1600,
        scripts: |size| {
            (
                NUMBERS.into(),
                format!("SELECT {} FROM t", (0..size).map(|n| format!("sum(a + {n})")).join(", ")),
            )
        },
    },
    Extreme {
        name: "list",
        size: 100_000,
        scripts: |size| {
            let list = (0..size).map(|n| n * 3).join(", ");
            (
                NUMBERS.into(),
                format!("SELECT count(*) FROM t x, t y, t z WHERE x.a + y.a * z.a IN ({list})"),
            )
        },
    },
    Extreme {
        name: "case_lookup",
        size: 5000,
        scripts: |size| (NUMBERS.into(), case("a", size, |n| format!("WHEN {n} THEN {}", n * 2))),
    },
    Extreme {
        name: "case_floats",
        size: 5000,
        scripts: |size| (NUMBERS.into(), case("f", size, |n| format!("WHEN {n} THEN a"))),
    },
    Extreme {
        name: "case_searched",
        size: 5000,
        scripts: |size| (NUMBERS.into(), case("", size, |n| format!("WHEN a < {n} THEN f"))),
    },
    Extreme {
        name: "partitions",
        size: 5000,
        scripts: |size| {
            let partitions = (0..size)
                .map(|n| {
                    format!("CREATE UNLOGGED TABLE p{n} PARTITION OF t FOR VALUES IN ({n});\n")
                })
                .join("");
            let rows = format!(
                "INSERT INTO t SELECT g / 2, g FROM generate_series(0, 2 * {size} - 1, 25) g, generate_series(1, 3);"
            );
            let setup =
                format!("CREATE TABLE t (k int, a int) PARTITION BY LIST (k);\n{partitions}{rows}");
            (setup, "SELECT k % 3, sum(a) FROM t WHERE a % 7 > 1 GROUP BY 1 ORDER BY 1".into())
        },
    },
    Extreme { name: "nesting", size: 2000, scripts: |size| (NUMBERS.into(), nested(size)) },
    Extreme {
        name: "nested_case",
        size: 1000,
        scripts: |size| {
            let (open, close) = ("a - CASE WHEN f > 1 THEN ".repeat(size), " END".repeat(size));
            (NUMBERS.into(), format!("SELECT {open}a{close} FROM t"))
        },
    },
    Extreme {
        name: "numeric_sums",
        size: 800,
        scripts: |size| {
            let sums = (0..size).map(|n| format!("sum(a * {n}.5)")).join(", ");
            (NUMBERS.into(), format!("SELECT {sums} FROM t"))
        },
    },
];

fn case(tested: &str, arms: usize, arm: fn(usize) -> String) -> String {
    format!("SELECT CASE {tested} {} END FROM t", (0..arms).map(arm).join(" "))
}

/// On the table of any but the first and the partitioned one. Every level waits for the next.
pub fn nested(depth: usize) -> String {
    format!("SELECT {}a{} FROM t", "a - (".repeat(depth), ")".repeat(depth))
}
