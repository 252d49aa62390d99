//! Every row of the table of built-ins, over the cross product of its types' edge values.

use std::ops::RangeInclusive;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jit_program::Type;
use jit_program::builtins::{self, Builtin, Needs};
use postgres::Client;
use testbed::sql::{self, identifier, literal};

use crate::support::{
    Mode, check_no_fallbacks, connect, installation, programs, same_as_interpreter, test_in_modes,
};

test_in_modes!(every_row_matches_the_interpreter {
    called: Mode::Eager,
    inlined: Mode::EagerOptimized,
    stitched: Mode::Baseline,
});

/// The rows that only some major versions have.
const VERSIONED: [(&str, RangeInclusive<u32>); 5] = [
    ("hashdate", 18..=u32::MAX),
    ("timestamptz_hash", 18..=u32::MAX),
    ("interval_avg_accum", 17..=u32::MAX),
    ("interval_accum", 0..=16),
    ("interval_pl", 0..=16),
];

/// A call of a row's function on `a` and `b`, and the tables of edge values that those are.
struct Call {
    text: String,
    first: String,
    second: String,
}

/// Otherwise the tests above would pass on PostgreSQL's own functions.
#[test]
fn every_row_is_lowered() -> Result<()> {
    for_every_row(Mode::Eager, |client, row, Call { text, first, second }| {
        let programs = programs(client, &format!("SELECT {text} FROM {first} a, {second} b"))?;
        ensure!(programs.contains(&format!("native {}(", row.name)), "{} is not lowered", row.name);
        Ok(())
    })
}

/// Each row's operators, or else its functions or aggregates, with their argument types.
const SQL_NAMES: &str = "
    WITH named AS (
        SELECT coalesce(oprname, p.proname)::text AS name, row, p.oid,
               CASE WHEN p.pronargs = 2 AND p.proargtypes[0] = p.proargtypes[1] AND oprname IS NOT NULL THEN typname::text
                    ELSE array_to_string(ARRAY(SELECT typname FROM unnest(p.proargtypes) WITH ORDINALITY a(oid, n)
                                                 JOIN pg_type USING (oid) ORDER BY n), ', ') END AS types
          FROM unnest($1::text[], $2::bool[]) WITH ORDINALITY r(code, is_transition, row)
          JOIN pg_proc code ON code.prosrc = r.code
          LEFT JOIN pg_aggregate ON is_transition AND aggtransfn = code.oid
          JOIN pg_proc p ON p.oid = CASE WHEN is_transition THEN aggfnoid ELSE code.oid END
          LEFT JOIN pg_operator ON oprcode = p.oid
          LEFT JOIN pg_type ON pg_type.oid = p.proargtypes[0])
    SELECT format('| %s | %s |', regexp_replace(coalesce(nullif(types, ''), '*'), '_(\\w+)', '\\1[]', 'g'),
                  string_agg(DISTINCT '`' || replace(name, '|', '\\|') || '`' COLLATE \"C\", ' '))
      FROM named GROUP BY types ORDER BY types COLLATE \"C\"";

#[test]
fn the_manual_lists_every_row() -> Result<()> {
    const HEADING: &str = "| Argument types | Operators, functions and aggregates |\n|---|---|\n";
    let mut cluster = Mode::Eager.cluster().set("jit", "off").start()?;
    // Hashes and casts through text have no names that users write.
    let rows = builtins::all().filter(|row| !row.name.contains("hash") && row.needs != Needs::Cast);
    let (codes, transitions): (Vec<_>, Vec<_>) =
        rows.map(|row| (row.name, is_transition(row))).unzip();
    let lines = cluster.connect()?.query(SQL_NAMES, &[&codes, &transitions])?;
    let table = lines.iter().map(|line| line.get::<_, String>(0) + "\n").join("");

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operators.md");
    let page = fs::read_to_string(path)?;
    let (prose, listed) = page.split_once(HEADING).context("the table has no heading")?;
    // Later versions have a few more names for the same code.
    if installation().release.major == 15 {
        if env::var("BLESS").is_ok_and(|bless| bless == "1") {
            fs::write(path, [prose, HEADING, &table].concat())?;
        } else {
            ensure!(listed == table, "run `make test ONLY=the_manual BLESS=1`");
        }
    } else {
        let types = |line: &str| line.split_inclusive('|').take(2).collect::<String>();
        ensure!(listed.lines().all(|line| table.contains(&types(line))), "{table}");
    }
    cluster.stop()
}

fn every_row_matches_the_interpreter(mode: Mode) -> Result<()> {
    for_every_row(mode, compare)
}

fn for_every_row(mode: Mode, check: fn(&mut Client, &Builtin, Call) -> Result<()>) -> Result<()> {
    // The server's bitcode has no part in a lowering, and takes long to read.
    let mut cluster = mode.cluster().set("jit_inline_above_cost", "-1").start()?;
    let mut client = connect(&cluster)?;
    sql::with_jit(&mut client, false, |client| {
        Ok(client.batch_execute(include_str!("edges.sql"))?)
    })?;
    for row in builtins::all() {
        match sql::with_jit(&mut client, false, |client| sql_function(client, row))? {
            Some((name, types)) => {
                check(&mut client, row, call(row, &name, &types))?;
                if row.name.starts_with("array") {
                    let types = types.iter().map(|ty| ty.replace("_text", "_int4")).collect_vec();
                    check(&mut client, row, call(row, &name, &types))?;
                }
            }
            None => ensure!(is_absent(row.name), "{} is unknown", row.name),
        }
    }
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

pub fn is_absent(name: &str) -> bool {
    let major = installation().release.major;
    VERSIONED.iter().any(|(row, majors)| *row == name && !majors.contains(&major))
}

pub fn is_transition(row: &Builtin) -> bool {
    matches!(
        row.needs,
        Needs::Aggregate | Needs::AggregateByBytes | Needs::Subtotal | Needs::Moments
    )
}

/// The name and argument types of a function, or of an aggregate, that a row is the code of.
fn sql_function(client: &mut Client, row: &Builtin) -> Result<Option<(String, Vec<String>)>> {
    let code = if is_transition(row) {
        "(SELECT aggtransfn FROM pg_aggregate WHERE aggfnoid = p.oid)"
    } else {
        "p.oid"
    };
    let query = format!(
        "SELECT p.proname::text, ARRAY(SELECT CASE typname WHEN 'any' THEN 'numeric' WHEN 'anyenum' THEN 'mood'
                                                    WHEN 'anyarray' THEN '_text' ELSE typname::text END
                                         FROM unnest(p.proargtypes) WITH ORDINALITY a(oid, n) JOIN pg_type USING (oid) ORDER BY n)
           FROM pg_proc p JOIN pg_proc code ON code.oid = {code}
          WHERE code.prosrc = $1 AND p.pronargs > 0 AND 'name'::regtype <> ALL (p.proargtypes) = ($1 NOT LIKE 'name%')
          ORDER BY p.oid LIMIT 1"
    );
    Ok(client.query_opt(&query, &[&row.name])?.map(|found| (found.get(0), found.get(1))))
}

fn call(row: &Builtin, name: &str, types: &[String]) -> Call {
    let collate =
        |ty: &str| if ["text", "bpchar", "name"].contains(&ty) { " COLLATE \"C\"" } else { "" };
    if row.needs == Needs::Cast {
        return cast(row.name, &types[0]);
    }
    // The pairs take the edges of further arguments in turn.
    let further = |ty: &str, position: usize| {
        let values = match (ty, name, position) {
            ("int4", ..) => "1, 2, 0, 3, -1, 2147483647, NULL",
            (_, "date_trunc", _) => "UTC, America/New_York, Asia/Kolkata, EST, Mars, MSK, NULL",
            (_, "date_bin", _) => {
                "2000-01-01, 2024-02-29 13:14:15.5, 2100-01-01, infinity, 0001-01-01, 1970-01-01, NULL"
            }
            (_, _, 2) => r#""", x, é, "<\\1>", "\\&\\\\", aa, NULL"#,
            _ => r#"g, g, "", gi, g, q, NULL"#,
        };
        format!("('{{{values}}}'::{ty}[])[1 + mod(a.id + {position} * b.id, 7)]")
    };
    let mut args = types.iter().enumerate().map(|(position, ty)| {
        let value =
            ["a.v", "b.v"].get(position).map_or_else(|| further(ty, position), |v| v.to_string());
        let spread =
            if name.starts_with("jsonb_extract") && position == 1 { "VARIADIC " } else { "" };
        format!("{spread}{value}{}", collate(ty))
    });
    let first = match name {
        "extract" | "date_part" | "date_trunc" => "unit",
        "timezone" => "zone",
        _ => &types[0],
    };
    let second = match (name, row.needs) {
        ("to_char", _) => "format",
        (_, Needs::Pattern(..)) if row.result != Type::Bool => "pattern",
        _ => types.get(1).map_or("bool", |ty| ty),
    };
    let (text, second) = if is_transition(row) {
        let inputs = "unnest(ARRAY[a.v, b.v, a.v, NULL, b.v]) t(x)";
        let input = format!("x{}", collate(first));
        let call = match row.name {
            "ordered_set_transition" => {
                format!("percentile_disc(0.5) WITHIN GROUP (ORDER BY {input})")
            }
            _ => format!("pg_catalog.{}({input})", identifier(name)),
        };
        (format!("(SELECT {call} FROM {inputs})"), first)
    } else {
        (format!("pg_catalog.{}({})", identifier(name), args.join(", ")), second)
    };
    let [first, second] = [first, second].map(|ty| format!("edge.{}", identifier(ty)));
    Call { text, first, second }
}

/// The cast from or to text that calls a type's input or output function.
fn cast(code: &str, argument: &str) -> Call {
    let (target, first) = match code.strip_suffix("in") {
        Some(target) => (target.trim_end_matches('_'), "spelling"),
        None => ("text", argument),
    };
    Call {
        text: format!("(a.v::{target})"),
        first: format!("edge.{first}"),
        second: "edge.bool".into(),
    }
}

fn compare(client: &mut Client, row: &Builtin, Call { text, first, second }: Call) -> Result<()> {
    let query = format!(
        "SELECT concat_ws(' ', a.id, b.id, pg_column_size({text}), left({text}::text, 999)) FROM {first} a, {second} b WHERE %s"
    );
    let all = format!(
        "SELECT edge.outcomes({}, (SELECT count(*) FROM {first})::int, (SELECT count(*) FROM {second})::int)",
        literal(&query)
    );
    let outcomes = same_as_interpreter(client, &all)?.unwrap();
    let raised = outcomes.iter().flatten().flatten().find(|outcome| outcome.starts_with("error"));
    // The final function of an aggregate has errors of its own.
    ensure!(
        row.raises || is_transition(row) || raised.is_none(),
        "{} is not marked as raising: {raised:?}",
        row.name
    );
    Ok(())
}
