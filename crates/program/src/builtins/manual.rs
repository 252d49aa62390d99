//! The table as the manual shows it.

use itertools::Itertools;

use super::{Builtin, Needs, table};

/// A Markdown table, with one line for each run of rows that have the same properties.
pub fn manual() -> String {
    let lines = table::GROUPS
        .iter()
        .flat_map(|group| group.chunk_by(|a, b| properties(a) == properties(b)));
    let lines = lines.map(|rows| {
        let names = rows.iter().format_with(" ", |row, show| show(&format_args!("`{}`", row.name)));
        format!("| {names} | {} |\n", properties(&rows[0]).join(" | "))
    });
    let heading =
        "| Functions | Lowered | Cold call | Can raise | Allocates |\n|---|---|---|---|---|\n";
    std::iter::once(heading.to_owned()).chain(lines).collect()
}

fn properties(row: &Builtin) -> [&'static str; 4] {
    let when = match row.needs {
        Needs::Nothing => "always",
        Needs::Deterministic => "deterministic collation",
        Needs::ByteOrder => "C collation",
        Needs::Preloaded => "default or C collation",
        Needs::AsciiCase => "default or C collation, unless it is like Turkish",
        Needs::Pattern(..) => "deterministic collation, repeated pattern",
        Needs::Aggregate => "in an aggregate",
        Needs::AggregateByBytes => "in an aggregate, C collation",
        Needs::Subtotal => "in `sum` and `avg`",
    };
    let mark = |holds: bool| if holds { "yes" } else { "" };
    [when, mark(row.lowering.can_fail()), mark(row.raises), mark(row.allocates)]
}
