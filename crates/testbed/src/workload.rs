//! The SQL files under `workloads/`.

use anyhow::Result;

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
    files::read(files::repository().join("workloads").join(path))
}

/// The queries of `workloads/SUITE/queries.sql`, where a line `-- query NAME` starts each.
pub fn queries(suite: &str) -> Result<Vec<Query>> {
    Ok(parse(&script(&format!("{suite}/queries.sql"))?))
}

fn parse(text: &str) -> Vec<Query> {
    let sections = text.split("-- query ").skip(1).filter_map(|section| section.split_once('\n'));
    sections
        .map(|(name, sql)| Query {
            name: name.into(),
            sql: sql.trim().trim_end_matches(';').into(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_runs_from_its_name_to_the_next() {
        let query = |name: &str, sql: &str| Query { name: name.into(), sql: sql.into() };
        assert_eq!(
            parse("-- About.\n\n-- query one\nselect\n1;\n\n-- query two\nselect 2;\n"),
            [query("one", "select\n1"), query("two", "select 2")]
        );
    }
}
