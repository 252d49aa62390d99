//! Every row of the table of built-ins, over the cross product of its types' edge values.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use itertools::Itertools;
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
            Some((name, types)) => check(&mut client, row, call(row, &name, &types))?,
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
    matches!(row.needs, Needs::Aggregate | Needs::AggregateByBytes | Needs::Subtotal)
}

/// The name and argument types of a function, or of an aggregate, that a row is the code of.
fn sql_function(client: &mut Client, row: &Builtin) -> Result<Option<(String, Vec<String>)>> {
    let code = if is_transition(row) {
        "(SELECT aggtransfn FROM pg_aggregate WHERE aggfnoid = p.oid)"
    } else {
        "p.oid"
    };
    let query = format!(
        "SELECT p.proname::text, ARRAY(SELECT CASE typname WHEN 'any' THEN 'numeric' WHEN 'anyenum' THEN 'mood' ELSE typname::text END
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
    // A third argument is an integer, whose edges the pairs take in turn.
    let operands =
        ["a.v", "b.v", "(ARRAY[1, 2, 0, 3, -1, 2147483647, NULL])[1 + mod(a.id + b.id, 7)]"];
    let mut args = types.iter().zip(operands).map(|(ty, value)| format!("{value}{}", collate(ty)));
    let takes_unit = ["extract", "date_part", "date_trunc"].contains(&name);
    let first = if takes_unit { "unit" } else { &types[0] };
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
        (
            format!("pg_catalog.{}({})", identifier(name), args.join(", ")),
            types.get(1).map_or("bool", |ty| ty),
        )
    };
    let [first, second] = [first, second].map(|ty| format!("edge.{}", identifier(ty)));
    Call { text, first, second }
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
