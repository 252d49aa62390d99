//! The functions that cut, search and fold strings, under several encodings and collations.

use anyhow::Result;
use testbed::sql;

use crate::support::{
    Mode, check_no_fallbacks, connect, has_icu, programs, same_as_interpreter, test_in_modes,
};

/// With `s` for a string, `part` for another, and `m` and `n` for integers.
const CALLS: [&str; 11] = [
    "substr(s, m, greatest(n, 0))",
    "substr(s, m)",
    "left(s, m)",
    "right(s, m)",
    "ltrim(s)",
    "rtrim(s)",
    "btrim(s)",
    "lower(s)",
    "upper(s)",
    "strpos(s, part)",
    "split_part(s, part, nullif(n, 0))",
];

test_in_modes!(string_functions_match_the_interpreter {
    stitched: Mode::Baseline,
    inlined: Mode::EagerOptimized,
});

fn string_functions_match_the_interpreter(mode: Mode) -> Result<()> {
    // In EUC_JP, the bytes of the last character occur across the other two.
    for (encoding, locale, [one, two, last]) in [
        ("UTF8", "C.UTF-8", ["é", "İ", "𝄞"]),
        ("LATIN1", "C", ["é", "É", "²"]),
        ("EUC_JP", "C", ["あ", "い", "■"]),
    ] {
        let mut cluster = mode.cluster().encoding(encoding).locale(locale).start()?;
        let mut client = connect(&cluster)?;
        // A character beyond ASCII takes each place in the first words of a string.
        client.batch_execute(&format!(
            "CREATE TABLE subject AS
             SELECT unnest(ARRAY['', ' ', ' a,,B , ', 'aaaaa', '{one}{two}', ' {one},{last} ', NULL, repeat('a,', 3000),
                                 (SELECT string_agg(chr(g), '') FROM generate_series(1, 127) g)]) AS s
              UNION ALL SELECT overlay('ab,cd,EF,gh,ij,KL,m' PLACING '{one}' FROM g) FROM generate_series(1, 19) g;
             CREATE VIEW cases AS
             SELECT * FROM subject, unnest(ARRAY['', ',', 'aa', '{last}']) part,
                    unnest(ARRAY[-2147483648, -20, -2, 0, 1, 2, 8, 9, 17, 2147483647]) m,
                    unnest(ARRAY[-1, 0, 1, 2, 3, 9, 2147483647]) n"
        ))?;
        for call in CALLS {
            let programs =
                programs(&mut client, &format!("SELECT {call} FROM (TABLE cases OFFSET 0) c"))?;
            assert!(programs.contains("native "), "{call}");
            let digest = format!("sum(hashtext({call}::text)), sum(pg_column_size({call}))");
            let query = format!("SELECT left(s, 20), {digest} FROM cases GROUP BY s ORDER BY s");
            same_as_interpreter(&mut client, &query)?.unwrap();
        }
        for call in ["substr(s, 1, n)", "split_part(s, part, n)"] {
            let query = format!("SELECT {call} FROM cases");
            assert!(same_as_interpreter(&mut client, &query)?.is_err(), "{call}");
        }
        check_no_fallbacks(&mut client)?;
        cluster.stop()?;
    }
    Ok(())
}

test_in_modes!(strings_with_zero_bytes_or_half_characters_match_the_interpreter {
    stitched: Mode::Baseline,
    inlined: Mode::EagerOptimized,
});

/// A cast from `"char"` makes them. Each string is tried by itself, since some raise errors.
fn strings_with_zero_bytes_or_half_characters_match_the_interpreter(mode: Mode) -> Result<()> {
    const OTHERS: [&str; 12] = [
        "length(s)",
        "length(s::bpchar)",
        "s < part COLLATE \"C\"",
        "s LIKE '%b_'",
        "s LIKE '_%' || part",
        "s LIKE '%' || odd || '%'",
        "s ILIKE '%B%'",
        "s ILIKE odd || '%'",
        "s ~ 'b.$'",
        "s ~* '^[^c]*B'",
        "s ~ '\\w$'",
        "'ab' ~ ('a' || odd || 'x')",
    ];
    for encoding in ["UTF8", "LATIN1", "EUC_JP"] {
        let mut cluster = mode.cluster().encoding(encoding).locale("C").start()?;
        let mut client = connect(&cluster)?;
        client.batch_execute(
            "CREATE FUNCTION unchecked(bytea) RETURNS text LANGUAGE internal AS 'byteasend';
             CREATE TABLE cases AS
             SELECT dense_rank() OVER (ORDER BY byte, place) AS id, odd, part, m, n,
                    left('ab,a bcd,ab', place) || odd || substr('ab,a bcd,ab', place + 1) AS s
               FROM unnest(ARRAY[0, 233, 169]) byte, unchecked(set_byte('x', 0, byte)) odd,
                    unnest(ARRAY[0, 2, 8, 10, 11]) place, unnest(ARRAY[',', 'b']) part,
                    generate_series(-12, 13) m, generate_series(1, 6) n;
             CREATE FUNCTION each_string(call text) RETURNS SETOF text LANGUAGE plpgsql AS $$
             BEGIN
                 FOR id IN 1..15 LOOP
                     BEGIN
                         RETURN QUERY EXECUTE format(
                             'SELECT sum(hashtext((%s)::text))::text FROM cases WHERE id = %s', call, id);
                     EXCEPTION WHEN OTHERS THEN RETURN NEXT sqlstate;
                     END;
                 END LOOP;
             END $$",
        )?;
        for call in CALLS.into_iter().chain(OTHERS) {
            let query = format!("SELECT each_string({})", sql::literal(call));
            same_as_interpreter(&mut client, &query)?.unwrap();
        }
        check_no_fallbacks(&mut client)?;
        cluster.stop()?;
    }
    Ok(())
}

#[test]
fn a_turkish_database_has_its_own_cases_of_i() -> Result<()> {
    if !has_icu() {
        return Ok(());
    }
    let mut cluster = Mode::Baseline.cluster().start()?;
    for (language, expected) in [("en", "ii II"), ("tr", "ıi Iİ")] {
        cluster.connect()?.batch_execute(&format!(
            "CREATE DATABASE {language} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE '{language}'"
        ))?;
        let mut client = cluster.connect_to(language)?;
        client.batch_execute("CREATE EXTENSION jit_provider; CREATE TABLE t AS SELECT 'Ii' s")?;
        let query = "SELECT concat(lower(s), ' ', upper(s)) FROM t";
        assert_eq!(programs(&mut client, query)?.contains("native lower("), language == "en");
        same_as_interpreter(&mut client, query)?.unwrap();
        assert_eq!(sql::value(&mut client, query)?, expected);
    }
    cluster.stop()
}
