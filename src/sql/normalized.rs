//! The text of pg_stat_statements, which also has `$1` where the grammar takes only a literal.

use regex::bytes::{Captures, Regex};

/// The first line is what has no tokens inside, and stays as it is.
const MISPLACED_PARAMETER: &str = r#"(?isx-u)
      '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
    | \b (?<type> date | interval | time(stamp)? (tz | \s+ with(out)? \s+ time \s+ zone)?
                | numeric | jsonb? | uuid) \s+ (?<value> \$\d+)
    | \b extract \s* \( \s* (?<field> \$\d+) \s+ from \b"#;

/// Turns `interval $1` into a cast, and `extract($1 FROM x)` into a call. Neither is valid as it stands.
pub fn parsable(query: &[u8]) -> Vec<u8> {
    let rewritten = |found: &Captures| match (found.name("value"), found.name("field")) {
        (Some(value), _) => [value.as_bytes(), b"::", &found["type"]].concat(),
        (_, Some(field)) => [b"pg_catalog.extract(", field.as_bytes(), b","].concat(),
        _ => found[0].to_vec(),
    };
    let pattern = Regex::new(MISPLACED_PARAMETER).expect("the pattern is valid");
    pattern.replace_all(query, rewritten).into_owned()
}
