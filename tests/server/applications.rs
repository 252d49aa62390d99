//! What applications write around the built-ins: chains, subscripts, zones from columns, `unnest`.

use anyhow::{Result, ensure};
use itertools::Itertools;
use postgres::Client;
use testbed::sql;

use crate::scans::{EXPLAINED, same_on_path, same_with_counts};
use crate::sorts::digest;
use crate::support::{
    Mode, connect, has_icu, programs, rows_by_path, same_as_interpreter, taking_rows, test_in_modes,
};

const EVENTS: &str = r#"
    SET jit = off;
    CREATE TABLE events AS SELECT g AS id, timestamptz '2023-01-01' + g * interval '7 hours 1 minute' AS at,
        (ARRAY['UTC', 'Europe/Berlin', 'America/Sao_Paulo', 'Australia/Lord_Howe', 'PST', '+05:30', NULL])[1 + g % 7] AS zone,
        jsonb_build_object('n', g % 9 / 2.0, 'ok', g % 2 = 0, 'list', ARRAY[g % 3, g % 5], 'user', jsonb_build_object('name', 'u' || g % 4),
                           'filler', CASE g % 50 WHEN 0 THEN repeat('x', 9000) WHEN 1 THEN repeat(md5(g::text), g) END) AS props,
        (ARRAY['a', 'b', NULL, repeat('é', 200)])[g % 3 : g % 6] AS tags, md5((g % 40)::text)::uuid AS token,
        format('[0:1]={%s,-2}', g)::int2[] AS numbers, point(g, 1) AS spot,
        (ARRAY['Привет, МИР', 'ΟΔΟΣ οδός', 'Straße İstanbul', 'ǅ ŉ ÿ', 'order-12/x 345', '東京 Tokyo', ''])[1 + g % 7] AS title
      FROM generate_series(1, 1500) g;
    ANALYZE events; RESET jit"#;

/// Each with the built-in that must do its work.
const EXPRESSIONS: [(&str, &str); 21] = [
    ("props -> 'user' ->> 'name', props -> 'list' -> -1", "jsonb_object_field"),
    ("props['user']['name'], props['list'][id % 3] ->> 0, props['none']['x']", "jsonb_"),
    ("(props ->> 'n')::numeric, (props #>> '{list,0}')::int, (props ->> 'ok')::bool", "numeric_in"),
    ("(props -> 'n')::int, (props -> 'ok')::bool, length(props ->> 'filler')", "jsonb_int4"),
    (r#"props @> '{"list": [1], "user": {"name": "u1"}}', props ?& '{n,ok}'"#, "jsonb_contains"),
    (
        r#"props @? '$.user ? (@.name == "u2" || @.name == "u333")', props @@ '$.list[*] > 3'"#,
        "jsonb_path",
    ),
    ("at AT TIME ZONE zone, at::timestamp AT TIME ZONE zone", "timestamptz_zone"),
    ("date_trunc('day', at, zone), date_trunc('week', at, 'Asia/Tokyo')", "timestamptz_trunc_zone"),
    (
        "to_char(at, 'YYYY-MM-DD\"T\"HH24:MI'), date_bin('15 min', at, '2001-01-01')",
        "timestamptz_to_char",
    ),
    ("to_timestamp(floor(extract(epoch FROM at) / 300) * 300)", "numeric_floor"),
    (
        "tags && '{b}', tags @> '{a,b}', 'b' = ANY (tags), cardinality(tags), tags[2]",
        "arrayoverlap",
    ),
    ("md5(id || '-' || token || replace(title, 'o', '00'))", "md5_text"),
    (
        "token IN (md5('1')::uuid, md5('2')::uuid), token = ANY (ARRAY(SELECT md5(g::text)::uuid FROM generate_series(1, 20) g))",
        "uuid_eq",
    ),
    (
        "at::text, at::date::text, (at + id * interval '1001 us')::timestamp::text",
        "timestamptz_out",
    ),
    (
        r#"props::text, props ->> 'user', to_jsonb(ARRAY[id / 7.0, 1e30])::text, to_jsonb(title || E'\\n\\001"')::text"#,
        "jsonb_out",
    ),
    ("tags[id % 4], (ARRAY[id, -id])[id % 3] + 1, numbers[id % 4 - 1], spot[id % 2]", "int4pl"),
    (
        "title ~* 'мир$', title ~* '[а-п]{2}', title ~* 'ΟΔΌΣ', title ~* 'tokyo', title ~* 'İs|ſ'",
        "texticregexeq",
    ),
    ("lower(title), upper(title)", "lower"),
    ("title ILIKE '%мир%', title ILIKE 'strasse%', title NOT ILIKE '_δοσ%'", "texticlike"),
    (
        r"substring(title FROM '-([0-9]+)/'), regexp_match(title, '^([a-z]+)-([0-9]+)')",
        "textregexsubstr",
    ),
    (
        r"regexp_replace(title, '[0-9]+', '<\&>', 'g'), regexp_replace(title, ' +', '')",
        "textregexreplace",
    ),
];

test_in_modes!(expressions_match { stitched: Mode::Baseline, optimized: Mode::EagerOptimized });

fn expressions_match(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut providers = vec!["LOCALE 'C.UTF-8'"];
    if has_icu() {
        providers.push("LOCALE_PROVIDER icu ICU_LOCALE 'el'");
    }
    for (number, provider) in providers.into_iter().enumerate() {
        let name = format!("shop{number}");
        cluster
            .connect()?
            .batch_execute(&format!("CREATE DATABASE {name} TEMPLATE template0 {provider}"))?;
        let mut client = cluster.connect_to(&name)?;
        client.batch_execute(&format!(
            "{EVENTS}; CREATE EXTENSION jit_provider; SET timezone = 'America/New_York'"
        ))?;
        EXPRESSIONS.into_iter().try_for_each(|(list, code)| check(&mut client, list, code))?;
    }
    cluster.stop()
}

fn check(client: &mut Client, list: &str, code: &str) -> Result<()> {
    let query = format!("SELECT {list} FROM events");
    ensure!(programs(client, &query)?.contains(&format!("native {code}")), "{list} has no {code}");
    same_as_interpreter(client, &query)?.unwrap();
    Ok(())
}

test_in_modes!(chains_match_on_every_value {
    stitched: Mode::Baseline,
    optimized: Mode::EagerOptimized
});

fn chains_match_on_every_value(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut client = connect(&cluster)?;
    sql::with_jit(&mut client, false, |client| {
        client.batch_execute(include_str!("edges.sql"))?;
        Ok(client.batch_execute(
            "CREATE TABLE nested AS SELECT row_number() OVER () AS id, jsonb_build_object('a', v, 'b', ARRAY[v, v]) AS v
               FROM (SELECT v FROM edge.jsonb UNION ALL SELECT to_jsonb(v) FROM edge.spelling UNION ALL
                     SELECT to_jsonb(v) FROM edge.numeric) t",
        )?)
    })?;
    let paths = ["-> 'b' ->> -1", "-> 'b' -> 0", "->> 'a'", "-> 'a'"];
    let types = ["bool", "int4", "int8", "float8", "numeric"];
    let casts =
        paths.iter().cartesian_product(types).map(|(path, ty)| format!("(a.v {path})::{ty}"));
    let plain = ["a.v -> 'a' -> 0", "a.v -> 'a' ->> 'a'", "a.v -> 'b' -> 1 -> 'a' -> 'b'"];
    for chain in casts.chain(plain.map(String::from)) {
        let one = format!(
            "SELECT concat({chain}, ' ', pg_column_size({chain})) FROM nested a, edge.bool b WHERE %s"
        );
        let all = format!(
            "SELECT edge.outcomes({}, (SELECT count(*) FROM nested)::int, 1)",
            sql::literal(&one)
        );
        taking_rows(&mut client, "chain", |client| same_as_interpreter(client, &all))?.unwrap();
    }
    cluster.stop()
}

#[test]
fn values_are_built_as_postgresql_builds_them() -> Result<()> {
    let mut cluster = Mode::Baseline.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(EVENTS)?;
    let values = "id, -id::int2, id * 1e9::int8, (id / 7.0 - 99)::numeric(12,5), id::numeric(9,2), id > 9, token, zone, \
                  title::char(9), title || chr(1 + id % 99), at, at::date, at::timestamp, NULL";
    let members = |count: usize| {
        let pairs = values.split(", ").cycle().zip(0..count);
        pairs.map(|(value, number)| format!("'k{}', {value}", number * 7 % 41)).join(", ")
    };
    for (zone, style) in [("UTC", "ISO"), ("Asia/Kolkata", "ISO"), ("America/St_Johns", "SQL")] {
        client.batch_execute(&format!("SET timezone = '{zone}'; SET datestyle = {style}"))?;
        for call in [
            format!("concat({values}), concat(id, 'x')"),
            format!("concat_ws(zone, {values}), concat_ws(',', NULL, id)"),
            format!("json_build_object({}, 'j', to_json(id))", members(14)),
            format!("jsonb_build_object({}, 'p', props -> 'user', 'n', props -> 'n')", members(40)),
            "jsonb_build_object('a', id, left(title, 1), 1, 'o', props)".into(),
        ] {
            let query = format!("SELECT r, pg_column_size(r) FROM (SELECT {call} FROM events) r");
            taking_rows(&mut client, "built", |client| same_as_interpreter(client, &query))?
                .unwrap();
        }
    }
    for unusual in [
        "concat(VARIADIC tags), concat(props, spot), json_build_object(id, tags, 'f', 1.5::float8)",
        "jsonb_build_object(zone, 1)",
        "json_build_object('odd', id, 'count')",
    ] {
        let _ = same_as_interpreter(&mut client, &format!("SELECT {unusual} FROM events"))?;
    }
    sql::set(&mut client, "max_stack_depth", "500kB")?;
    let nesting = "WITH RECURSIVE r(n, j) AS (SELECT 1, '{}'::jsonb UNION ALL
                   SELECT n + 1, jsonb_build_object('a', j) FROM r WHERE n < 20000) SELECT max(n) FROM r";
    assert!(same_as_interpreter(&mut client, nesting)?.is_err());
    cluster.stop()
}

#[test]
fn only_a_plain_alphabet_orders_strings() -> Result<()> {
    let mut cluster = Mode::Baseline.cluster().start()?;
    let mut locales = vec![("LOCALE 'C.UTF-8'", false)];
    if has_icu() {
        locales.extend([
            ("LOCALE_PROVIDER icu ICU_LOCALE 'en-US'", true),
            ("LOCALE_PROVIDER icu ICU_LOCALE 'en-US-u-kn'", false),
            ("LOCALE_PROVIDER icu ICU_LOCALE 'cs'", false),
        ]);
    }
    locales.extend([("LOCALE 'en_US.UTF-8'", true), ("LOCALE 'da_DK.UTF-8'", false)]);
    for (number, (locale, is_plain)) in locales.into_iter().enumerate() {
        let create = format!("CREATE DATABASE words{number} TEMPLATE template0 {locale}");
        cluster.connect()?.batch_execute(&create)?;
        let mut client = cluster.connect_to(&format!("words{number}"))?;
        client.batch_execute(
            "CREATE EXTENSION jit_provider;
             CREATE TABLE parts AS SELECT unnest(ARRAY['', 'a', 'A', 'c', 'H', 'z', '1', '9', ' ', '-', 'é', U&'\\030A']) p;
             CREATE TABLE words AS SELECT DISTINCT a.p || b.p || c.p w FROM parts a, parts b, parts c;
             INSERT INTO words SELECT 'a common start ' || a.p || b.p FROM parts a, parts b",
        )?;
        let query =
            "SELECT a.w, count(*) FILTER (WHERE a.w < b.w), count(*) FILTER (WHERE a.w <= b.w)
                       FROM words a, words b GROUP BY 1";
        assert_eq!(programs(&mut client, query)?.contains("native text_lt"), is_plain, "{locale}");
        same_as_interpreter(&mut client, query)?.unwrap();
    }
    cluster.stop()
}

#[test]
fn unnest_and_series_need_no_store() -> Result<()> {
    let mut cluster = Mode::Baseline.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(&format!("{EVENTS}; {EXPLAINED}"))?;
    for memoizes in ["on", "off"] {
        sql::set(&mut client, "enable_memoize", memoizes)?;
        for query in [
            "SELECT tag, count(*) FROM events, unnest(tags) tag GROUP BY 1",
            "SELECT id, tag FROM events LEFT JOIN unnest(tags) tag ON tag > 'a'",
            "SELECT id, (SELECT g FROM generate_series(1490, id) g WHERE g % 2 = 0 LIMIT 1) FROM events",
            "SELECT sum(g) FROM generate_series(9223372036854770000, 9223372036854775807) g",
            "SELECT id, g FROM events, generate_series(-2, 2) g WHERE id + g < 9",
        ] {
            same_on_path(&mut client, "series", &digest(query))?;
        }
    }

    // The node itself splits records, and rewinds its store if a rescan has the same arguments.
    let before = rows_by_path(&mut client, "series")?;
    same_as_interpreter(
        &mut client,
        "SELECT a::text || 1 FROM unnest(ARRAY[ROW(ROW(1, 2))]) t(a record)",
    )?
    .unwrap();
    let repeating = "SELECT count(*) FROM events LEFT JOIN unnest((SELECT array_agg(id) FROM events)) g ON g + id < 0";
    same_as_interpreter(&mut client, repeating)?.unwrap();
    assert!(rows_by_path(&mut client, "series")? - before <= 1500);

    // The plan is walked in the middle of the scan's first call.
    client.batch_execute(&Mode::SwitchAfter(50).statements())?;
    same_with_counts(
        &mut client,
        "SELECT g FROM generate_series(1, (SELECT 5000)) g WHERE g % 5000 > 4996",
    )?;
    cluster.stop()
}
