//! Patterns, lists, CASE and numeric expressions, under several encodings and collations.

use anyhow::Result;
use postgres::Client;
use testbed::sql::literal;

use crate::support::{
    self, Mode, PARALLEL, check_no_fallbacks, connect, has_icu, same_as_interpreter, test_in_modes,
};

/// Random strings over a few characters, so that patterns often match.
const WORDS: &str = "
    CREATE FUNCTION word(pieces text[], most int) RETURNS text LANGUAGE sql VOLATILE AS $$
        SELECT coalesce(string_agg(pieces[1 + floor(random() * cardinality(pieces))], ''), '')
          FROM generate_series(1, floor(random() * (most + 1))::int) $$;
    SELECT setseed(0.25)";

const ICU_COLLATIONS: &str = "
    CREATE COLLATION turkish (provider = icu, locale = 'tr');
    CREATE COLLATION root (provider = icu, locale = 'und');
    CREATE COLLATION blind (provider = icu, locale = '@colStrength=primary', deterministic = false)";

const LIKE: &str = r"'a', 'b', 'I', 'i', '%', '%', '%', '_', '\%', '\\', '\a'";
const REGEX: &str = r"'a', 'b', 'I', 'i', '.', '^', '$', '|', '(a|i)', '(?:b|)', '(^a)', 'a*', '.+', 'b?', 'i{2}', '(ab){1,2}?',
    '[a-i]', '[^a]', '[^B-I]+', '[-%]', '\d', '\w+', '\W', '\s', '[\d\s]', '\\', '\.', '\y', '(a)\1'";

test_in_modes!(strings_match_the_interpreter {
    stitched: Mode::Baseline,
    called: Mode::Eager,
    inlined: Mode::EagerOptimized,
});

fn strings_match_the_interpreter(mode: Mode) -> Result<()> {
    // In EUC_JP, the bytes of the third character occur across the first two.
    for (encoding, locale, others) in [
        ("UTF8", "C.UTF-8", "'é', 'İ', 'K'"),
        ("LATIN1", "C", "'é', 'É', '²'"),
        ("EUC_JP", "C", "'あ', 'い', '■'"),
    ] {
        let mut cluster = mode.cluster().encoding(encoding).locale(locale).start()?;
        let mut client = connect(&cluster)?;
        client.batch_execute(&format!(
            r"{WORDS};
              CREATE TABLE subject AS
              SELECT g AS id, word(ARRAY['a', 'a', 'b', 'B', 'i', 'I', '1', ' ', '%', '\', E'\n', E'\x1c'] || CASE WHEN g % 4 = 0 THEN ARRAY[{others}] END, 5) AS s
                FROM generate_series(1, 500) g;
              INSERT INTO subject VALUES (501, NULL), (502, repeat('ab', 3000)), (503, repeat('a', 200));
              CREATE TABLE likes AS SELECT word(ARRAY[{LIKE}, {others}], 4) AS p FROM generate_series(1, 60);
              CREATE TABLE regexes AS SELECT word(ARRAY[{REGEX}, {others}], 4) AS p FROM generate_series(1, 60)"
        ))?;
        let mut collations = vec!["\"default\"", "\"C\""];
        if has_icu() {
            client.batch_execute(ICU_COLLATIONS)?;
            collations.extend(["root", "turkish", "blind"]);
        }
        for collation in collations {
            // PostgreSQL's own LIKE takes minutes over long strings under this one.
            let subject = if collation == "blind" { "left(s, 6)" } else { "s" };
            check_strings(&mut client, &format!("{subject} COLLATE {collation}"))?;
        }
        check_no_fallbacks(&mut client)?;
        cluster.stop()?;
    }
    Ok(())
}

/// Some of these are errors under some collations, and must then be the same errors.
fn check_strings(client: &mut Client, s: &str) -> Result<()> {
    for (patterns, operators) in [("likes", ["LIKE", "NOT ILIKE"]), ("regexes", ["!~", "~*"])] {
        for operator in operators {
            let matching = format!("SELECT sum(hashint4(id)) FROM subject WHERE {s} {operator} p");
            drop(same_as_interpreter(client, &format!("SELECT p, ({matching}) FROM {patterns}"))?);
        }
    }
    let tests = [
        "_ LIKE '%a%b%'",
        r"_ LIKE 'a\'",
        "_ ILIKE '%i'",
        "_ ~ '('",
        "_ ~* '^[a-i]+$'",
        "_ = 'a'",
        "_ < 'b'",
        "(_)::char(6) >= 'a '",
        "length(_)",
        "_ IN ('a', 'b ', '', 'A')",
        "_ NOT IN ('a', 'b', 'ab', 'aa', 'ba', 'i', 'I', '1', ' ', NULL)",
        "(_)::char(6) = ANY ('{a, \"b \"}')",
        "CASE _ WHEN 'a' THEN 1 WHEN 'b' THEN 2 WHEN '' THEN NULL WHEN 'a' THEN 4 WHEN 'B' THEN 5 WHEN 'aa' THEN 6 WHEN 'i' THEN 7 ELSE id END",
    ];
    tests.iter().try_for_each(|test| {
        same_as_interpreter(client, &format!("SELECT {} FROM subject", test.replace('_', s)))
            .map(drop)
    })
}

test_in_modes!(a_locale_that_is_gone_fails_where_it_is_first_used {
    stitched: Mode::Baseline,
    inlined: Mode::EagerOptimized,
});

fn a_locale_that_is_gone_fails_where_it_is_first_used(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().set("autovacuum", "off").start()?;
    connect(&cluster)?.batch_execute(
        "CREATE COLLATION gone (locale = 'C');
         CREATE TABLE t (id int, s text COLLATE gone, padded char(3) COLLATE gone, label name COLLATE gone);
         INSERT INTO t SELECT generate_series(1, 400);
         INSERT INTO t VALUES (401, 'a', 'a', 'a');
         UPDATE pg_collation SET collcollate = 'xx_XX', collctype = 'xx_XX' WHERE collname = 'gone'",
    )?;
    let mut client = cluster.connect()?;
    for test in [
        "s = 'b'",
        "padded <> 'b'",
        "label = 'b'",
        "hashtext(s) = 0",
        "lower(s)",
        "strpos(s, 'a')",
        "s IS DISTINCT FROM 'b'",
        "s IN ('b', 'c')",
        "CASE s WHEN 'b' THEN 1 WHEN 'c' THEN 2 WHEN 'd' THEN 3 WHEN 'e' THEN 4 WHEN 'f' THEN 5 WHEN 'g' THEN 6 END",
    ] {
        for (last, fails) in [(400, false), (401, true)] {
            let query = format!("SELECT {test} FROM t WHERE id <= {last}");
            assert_eq!(same_as_interpreter(&mut client, &query)?.is_err(), fails, "{query}");
        }
    }
    cluster.stop()
}

test_in_modes!(lists_and_numerics_match_the_interpreter {
    stitched: Mode::Baseline,
    called: Mode::Eager,
    inlined: Mode::EagerOptimized,
    switching: Mode::SwitchAfter(2),
});

fn lists_and_numerics_match_the_interpreter(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "SELECT setseed(0.5);
         CREATE TABLE t AS
         SELECT g AS id, nullif(g % 41 - 20, 3)::int2 AS small, date '2000-01-01' + g % 30 AS day, (4294967290 + g % 6)::oid AS o,
                nullif(round((random() - 0.5)::numeric * 10::numeric ^ (g % 23), g % 9), 0) AS x,
                round((random() - 0.3)::numeric * 10::numeric ^ (g % 7), g % 21) AS y, (g % 500 / 100.0)::numeric(9, 2) AS price
           FROM generate_series(1, 3000) g;
         CREATE AGGREGATE own_average(numeric) (sfunc = numeric_avg_accum, stype = internal, finalfunc = numeric_avg);
         CREATE AGGREGATE odd_average(int) (sfunc = int4_avg_accum, stype = int8[], initcond = '{1, 2, 3}');
         SET plan_cache_mode = force_generic_plan;
         PREPARE listed(int8[]) AS SELECT small = ANY ($1), small <> ALL ($1), small = ALL ($1) FROM t",
    )?;
    for array in [
        "{}",
        "{NULL}",
        "{1, -20, NULL}",
        "{{1, 2}, {NULL, 4}}",
        "[5:6]={7, 65543}",
        "{0, 9223372036854775807}",
    ] {
        same_as_interpreter(&mut client, &format!("EXECUTE listed({})", literal(array)))?.unwrap();
    }
    let arms = |result: fn(i32) -> String| {
        (-9..9).map(|n| format!("WHEN {} THEN {} ", n * n % 17 - 5, result(n))).collect::<String>()
    };
    let expressions = [
        "small IN (1, 2, 3, 5, 8, 13, -1, -2, -3, -5), small NOT IN (1, 2, 3, 5, 8, 13, -1, -2, -3, -5), id = ANY (NULL::int[])".into(),
        "day IN ('2000-01-02', '2000-01-30'), o IN (4294967295, 4294967290, 1), id = ANY (ARRAY[small, id - id % 3])".into(),
        "id = ANY (ARRAY(SELECT g * g FROM generate_series(1, 50) g))".into(),
        format!("CASE small {} END", arms(|n| format!("{n}.5"))),
        format!("CASE small {} ELSE -1 END * 2", arms(|n| format!("100 / (id + {n})"))),
        format!("CASE {} END", arms(|n| n.to_string()).replace("WHEN", "WHEN small =")),
        "x * y - x, -x + abs(y) * id, x * y * y * price, x < y, x * y >= y * price, (x + y) / 3".into(),
        "CASE WHEN id % 2 = 0 THEN x WHEN id % 3 = 0 THEN -y ELSE 0.0 END * price, coalesce(x * 2, y, 1) + 1, nullif(x - x, 0)".into(),
        "pg_column_size(CASE WHEN id > 9 THEN price ELSE price * 2 END), greatest(x + 1, y), ARRAY[x * y, NULL]".into(),
    ];
    for list in expressions {
        drop(same_as_interpreter(&mut client, &format!("SELECT {list} FROM t"))?);
    }
    assert!(
        same_as_interpreter(&mut client, "SELECT odd_average(id) FILTER (WHERE id > 5) FROM t")?
            .is_err()
    );
    let sums = "SELECT small, sum(x), avg(x), sum(x * y), avg(y), own_average(price), min(x), max(y), stddev(price), count(x * y)
                  FROM t GROUP BY ROLLUP (small) ORDER BY 1, 2";
    for settings in
        ["", "SET enable_hashagg = off", "RESET enable_hashagg; SET work_mem = 64", PARALLEL]
    {
        client.batch_execute(settings)?;
        same_as_interpreter(&mut client, sums)?.unwrap();
        same_as_interpreter(
            &mut client,
            "SELECT id % 900, sum(x), avg(x * y) FROM t GROUP BY 1 ORDER BY 1",
        )?
        .unwrap();
    }
    assert!(support::fallbacks(&mut client)?.iter().all(|reason| reason == "no_gain"));
    cluster.stop()
}
