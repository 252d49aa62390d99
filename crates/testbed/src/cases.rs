//! The SQL cases in `tests/cases`, each modelled on a kind of fault in JIT providers.

use anyhow::{Context, Result, ensure};

use crate::files;

/// A script in two parts, for a fresh UTF8 database. Errors in it may be intended.
#[derive(Debug, Hash)]
pub struct Case {
    /// The file's name, without `.sql`.
    pub name: String,
    /// Creates what the query part needs.
    pub setup: String,
    /// The statements that the case is about.
    pub query: String,
}

/// The cases whose names start with `prefix`: `wrong-`, `slow-` or `leak-`.
pub fn named(prefix: &str) -> Result<Vec<Case>> {
    let paths = files::matching(&files::repository().join("tests/cases"), prefix, ".sql")?;
    ensure!(!paths.is_empty(), "there are no {prefix} cases");
    paths
        .iter()
        .map(|path| {
            let (name, text) = (files::stem(path), files::read(path)?);
            let (setup, query) = text
                .split_once("\n-- query\n")
                .with_context(|| format!("{name} has no line `-- query`"))?;
            Ok(Case { name, setup: setup.into(), query: query.into() })
        })
        .collect()
}
