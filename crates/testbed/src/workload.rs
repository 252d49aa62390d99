//! The SQL files of a workload: a folder under `workloads/`, or one of the user's.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::files;

/// One statement to be timed.
#[derive(Debug, PartialEq, Eq)]
pub struct Query {
    /// What reports and `QUERIES=` call it.
    pub name: String,
    /// Its text, without the semicolon.
    pub sql: String,
}

/// The text of `workloads/PATH`.
pub fn script(path: &str) -> Result<String> {
    read(&files::repository().join("workloads").join(path))
}

/// The queries of `workloads/SUITE`.
pub fn queries(suite: &str) -> Result<Vec<Query>> {
    queries_in(&files::repository().join("workloads").join(suite))
}

/// The queries of `FOLDER/queries.sql`, where a line `-- query NAME` starts each.
pub fn queries_in(folder: &Path) -> Result<Vec<Query>> {
    let path = folder.join("queries.sql");
    parse(&read(&path)?).with_context(|| path.display().to_string())
}

/// The text of an SQL file, the same whichever editor has saved it.
pub(crate) fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("could not read {}", path.display()))?;
    // ASCII that was saved as UTF-16 is valid UTF-8, with a zero in every other byte.
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.with_context(|| format!("{} must be saved as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn parse(text: &str) -> Result<Vec<Query>> {
    ensure!(
        text.lines().any(|line| name_in(line).is_some()),
        "there are no queries; start each with a line `-- query NAME`"
    );
    let mut queries: Vec<Query> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if let Some(name) = name_in(line) {
            ensure!(!name.is_empty(), "line {number}: `-- query` needs a name after it");
            queries.push(Query { name: name.into(), sql: String::new() });
        } else if let Some(query) = queries.last_mut() {
            query.sql.extend([line, "\n"]);
        } else {
            ensure!(!is_sql(line), "line {number}: there is SQL before the first `-- query NAME`");
        }
    }
    for Query { name, sql } in &mut queries {
        *sql = sql.trim().trim_end_matches(';').into();
        ensure!(sql.lines().any(is_sql), "the query {name} is empty");
    }
    let repeated = queries.iter().map(|query| &query.name).duplicates().join(", ");
    ensure!(repeated.is_empty(), "more than one query is called {repeated}");
    Ok(queries)
}

/// The name of the query that `line` starts, if it starts one.
fn name_in(line: &str) -> Option<&str> {
    let comment = line.trim().strip_prefix("--")?.trim_start();
    let (word, name) = comment.split_once(char::is_whitespace).unwrap_or((comment, ""));
    (word == "query").then_some(name.trim_start())
}

fn is_sql(line: &str) -> bool {
    let line = line.trim();
    !line.is_empty() && !line.starts_with("--")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queries_of(contents: impl AsRef<[u8]>) -> Result<Vec<Query>> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("queries.sql"), contents)?;
        queries_in(folder.path())
    }

    #[test]
    fn a_query_runs_from_its_name_to_the_next_however_the_file_was_saved() -> Result<()> {
        let query = |name: &str, sql: &str| Query { name: name.into(), sql: sql.into() };
        let clean = "-- query one\nselect\n1;\n\n-- query two\nselect 2;\n";
        for text in [
            clean.into(),
            format!("-- About.\n\n{clean}"),
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            clean.replace("-- query ", " --query\t"),
            clean.trim_end().into(),
        ] {
            assert_eq!(queries_of(text)?, [query("one", "select\n1"), query("two", "select 2")]);
        }
        Ok(())
    }

    #[test]
    fn a_mistake_in_the_file_is_named() {
        let mistakes: [(&[u8], &str); 8] = [
            (b"", "there are no queries"),
            (b"select 1;", "there are no queries"),
            (b"set jit = on;\n-- query a\nselect 1", "line 1: there is SQL before"),
            (b"-- query\nselect 1", "line 1: `-- query` needs a name"),
            (b"-- query a\n-- select 1", "the query a is empty"),
            (b"-- query a\nselect 1\n-- query a\nselect 2", "more than one query is called a"),
            (b"-- query a\nselect '\xe9'", "must be saved as UTF-8"),
            (b"-\0-\0", "must be saved as UTF-8"),
        ];
        for (contents, cause) in mistakes {
            let message = format!("{:#}", queries_of(contents).unwrap_err());
            assert!(message.contains("queries.sql") && message.contains(cause), "{message}");
        }
    }
}
