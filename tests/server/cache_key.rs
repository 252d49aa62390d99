//! Two queries that differ in one detail never get each other's results from cached code.

use anyhow::{Result, ensure};

use crate::support::{
    Mode, check_no_fallbacks, connect, has_icu, same_as_interpreter, stat, test_in_modes,
};

/// Each is a script in which `{}` stands for one detail and then for the other. The table `t` is
/// made anew, so that nothing but the cache can carry anything over.
const PAIRS: &[(&str, [&str; 2])] = &[
    // Literals
    ("t (n numeric); INSERT INTO t VALUES (1.5), (2); SELECT n * {} FROM t", ["2.0", "2.00"]),
    ("t (n numeric); INSERT INTO t VALUES (1.5), (2); SELECT n + {} FROM t", ["1", "1e30"]),
    ("t (n numeric); INSERT INTO t VALUES (1.5), (2); SELECT n < {} FROM t", ["0", "'NaN'"]),
    (
        "t (a int); INSERT INTO t VALUES (1), (NULL); SELECT a IS DISTINCT FROM (a + {}) FROM t",
        ["0", "1"],
    ),
    (
        "t (a int); INSERT INTO t VALUES (1), (2); SELECT a + 1 FROM t WHERE a NOT IN (1, {})",
        ["3", "NULL"],
    ),
    (
        "t (a int); INSERT INTO t VALUES (1), (2); SELECT CASE WHEN a > 1 THEN {} ELSE a END FROM t",
        ["0", "NULL"],
    ),
    (
        "t (s text); INSERT INTO t VALUES ('ab'), ('ba'), ('a'); SELECT s LIKE {} FROM t",
        ["'a%'", "'%a'"],
    ),
    // Operators
    ("t (a int); INSERT INTO t VALUES (1), (2); SELECT a {} 1 FROM t", [">", ">="]),
    (
        "t (s text); INSERT INTO t VALUES ('ab'), ('AB'), ('AB'); SELECT s {} 'a%' FROM t",
        ["LIKE", "ILIKE"],
    ),
    ("t (a int, b int); INSERT INTO t VALUES (1, 2), (5, 3); SELECT {} FROM t", ["a - b", "b - a"]),
    (
        "t (a int, b int); INSERT INTO t VALUES (1, 2), (5, 3); SELECT {}(a), sum(b) FROM t",
        ["min", "max"],
    ),
    // Collations
    (
        "t (s text); INSERT INTO t VALUES ('a'), ('B'); SELECT s < 'b' COLLATE {} FROM t",
        ["\"C\"", "\"en-x-icu\""],
    ),
    (
        "t (s text COLLATE {}); INSERT INTO t VALUES ('a'), ('A'); SELECT s = 'a' FROM t",
        ["\"C\"", "caseless"],
    ),
    (
        "t (s text COLLATE {}); INSERT INTO t VALUES ('a'), ('A'), ('A'); SELECT count(*) FROM t GROUP BY s ORDER BY 1",
        ["\"C\"", "caseless"],
    ),
    // Layouts
    (
        "t (a int {}, b int); INSERT INTO t VALUES (1, 2), (DEFAULT, 3), (DEFAULT, 4); SELECT a + b FROM t",
        ["NOT NULL DEFAULT 0", "NULL"],
    ),
    (
        "t ({}); INSERT INTO t VALUES (1, 2), (3, 4); SELECT a * 2 FROM t",
        ["a int, b int", "b int, a int"],
    ),
    (
        "t (p {}, a int); INSERT INTO t VALUES (1, 2), (3, 4); SELECT a + pg_column_size(p) FROM t",
        ["int2", "int8"],
    ),
    (
        "t (f bool, p {}, a int2); INSERT INTO t VALUES ('t', '08:00:2b:01:02:03', 2), ('t', '08:00:2b:01:02:03', 4); SELECT a + pg_column_size(p) FROM t",
        ["macaddr", "macaddr8"],
    ),
    ("t (a {}); INSERT INTO t VALUES (-1), (1); SELECT a < '2' FROM t", ["int", "oid"]),
    (
        "t (a int); INSERT INTO t VALUES (1), (2); ALTER TABLE t ADD b int {}; SELECT a + b FROM t",
        ["DEFAULT 7", "DEFAULT 8"],
    ),
    (
        "t (a int); INSERT INTO t VALUES (1), (2); ALTER TABLE t ADD b int {}; SELECT a + b FROM t",
        ["DEFAULT 7", ""],
    ),
    // Functions
    (
        "t (a int); INSERT INTO t VALUES (1), (2); CREATE OR REPLACE FUNCTION f(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1 + {}; END'; SELECT f(a) + 1 FROM t",
        ["1", "2"],
    ),
    (
        "t (a int); INSERT INTO t VALUES (1), (-2); CREATE OR REPLACE FUNCTION f(int) RETURNS int LANGUAGE internal STRICT AS '{}'; SELECT f(a) + 1 FROM t",
        ["int4abs", "int4um"],
    ),
    (
        "t (a int); INSERT INTO t VALUES (1), (NULL); CREATE OR REPLACE FUNCTION f(int) RETURNS int LANGUAGE plpgsql {} AS 'BEGIN RETURN 1; END'; SELECT f(a) + 1 FROM t",
        ["STRICT", ""],
    ),
];

test_in_modes!(each_of_a_pair_gets_its_own_result {
    baseline: Mode::Baseline,
    optimized: Mode::EagerOptimized,
});

fn each_of_a_pair_gets_its_own_result(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut client = connect(&cluster)?;
    if has_icu() {
        client.batch_execute("CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")?;
    }
    for scans in ["on", "off"] {
        client.batch_execute(&format!("SET jit_provider.compile_scans = {scans}"))?;
        for (script, details) in
            PAIRS.iter().filter(|(script, _)| has_icu() || !script.contains("COLLATE"))
        {
            let mut run = |detail: &str| {
                let script = script.replace("{}", detail);
                let (setup, query) = script.rsplit_once("; ").unwrap();
                client.batch_execute(&format!(
                    "SET jit = off; DROP TABLE IF EXISTS t; CREATE TABLE {setup}; RESET jit"
                ))?;
                let rows = same_as_interpreter(&mut client, query)?.unwrap();
                anyhow::Ok((
                    rows,
                    stat(&mut client, "compilations")?
                        + stat(&mut client, "baseline_compilations")?,
                ))
            };
            let [first, second, again] = [run(details[0])?, run(details[1])?, run(details[0])?];
            ensure!(first.0 != second.0, "the detail makes no difference: {script}");
            ensure!(
                again == (first.0, second.1),
                "the first is not taken from the cache: {script}"
            );
        }
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}
