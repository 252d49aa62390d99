//! Quotients, rounding and casts of numerics of every length and scale, and of exact halves.

use anyhow::Result;

use crate::support::{Mode, check_no_fallbacks, connect, same_as_interpreter, test_in_modes};

/// A quotient's scale turns on which operand has the larger first digit, so those are often equal.
const TABLE: &str = "
    SELECT setseed(0.25);
    CREATE FUNCTION any_number() RETURNS numeric LANGUAGE sql AS $$
        SELECT concat(CASE WHEN random() < 0.3 THEN '-' END,
                      left(CASE (random() * 7)::int WHEN 0 THEN '1' || repeat('0', 40) WHEN 1 THEN repeat('9', 40)
                                                    WHEN 2 THEN '25' || repeat('0', 40) WHEN 3 THEN repeat('5', 40)
                                                    ELSE translate(md5(random()::text) || md5(random()::text), 'abcdef', '001459') END,
                           1 + (random() ^ 3 * 39)::int),
                      'e', 3 - (random() ^ 2 * 28)::int)::numeric $$;
    CREATE TABLE t AS SELECT any_number() AS x, any_number() AS y, g % 27 - 2 AS places FROM generate_series(1, 20000) g";

const SELECTS: [&str; 6] = [
    "x / y, pg_column_size(x / y), x / 7, 1 / y, x * y / y, round(x / y, places) FROM t WHERE y <> 0",
    "round(x, places), trunc(x, places), round(x * y, places), pg_column_size(round(x, places)), round(x) FROM t",
    "x::float8, (x * y)::float8, (x + y)::numeric(60, 4), x::numeric(50, -1) FROM t",
    "x::numeric(6, 2), x::int4, (x * 1000000)::int8 FROM t WHERE abs(x) < 9999.995",
    "places, sum(x / y), avg(round(x, 3)), max(x / y) FROM t WHERE y <> 0 GROUP BY 1 ORDER BY 1",
    "(x / 100)::numeric(2, 4) FROM t WHERE abs(x) < 0.995",
];

/// The least that each cast has no room for.
const OVERFLOWS: [&str; 4] = [
    "(x - x + 9999.995)::numeric(6, 2)",
    "(x - x - 0.00995)::numeric(2, 4)",
    "(x - x + 2147483647.5)::int4",
    "(x - x - 9223372036854775808.5)::int8",
];

test_in_modes!(numerics_match_the_interpreter {
    stitched: Mode::Baseline,
    inlined: Mode::EagerOptimized,
});

fn numerics_match_the_interpreter(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(TABLE)?;
    for select in SELECTS {
        same_as_interpreter(&mut client, &format!("SELECT {select}"))?.unwrap();
    }
    for cast in OVERFLOWS {
        let query = format!("SELECT {cast} FROM t WHERE x = 1");
        assert!(same_as_interpreter(&mut client, &query)?.is_err(), "{cast}");
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}
