//! The SQL cases in `tests/cases`, each modelled on a kind of fault in JIT providers.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::files;

/// A script in two parts, for a fresh UTF8 database. Errors in it may be intended.
#[derive(Debug, Hash)]
pub struct Case {
    /// The file's name, without `.sql`.
    pub name: String,
    /// Creates what the query part needs. The files that it includes with psql's `\ir` are spelt out.
    pub setup: String,
    /// The statements that the case is about.
    pub query: String,
}

/// The cases whose names start with `prefix`: `wrong-`, `slow-` or `leak-`.
pub fn named(prefix: &str) -> Result<Vec<Case>> {
    let directory = files::repository().join("tests/cases");
    let paths = files::matching(&directory, prefix, ".sql")?;
    ensure!(!paths.is_empty(), "there are no {prefix} cases");
    paths
        .iter()
        .map(|path| {
            let (name, text) = (files::stem(path), files::read(path)?);
            let (setup, query) = text
                .split_once("\n-- query\n")
                .with_context(|| format!("{name} has no line `-- query`"))?;
            Ok(Case { name, setup: with_includes(setup, &directory)?, query: query.into() })
        })
        .collect()
}

/// psql cannot do this for us: it runs as the server user, to whom the source tree may be closed.
fn with_includes(script: &str, directory: &Path) -> Result<String> {
    let expand = |line: &str| match line.strip_prefix("\\ir ") {
        Some(path) => files::read(directory.join(path.trim())),
        None => Ok(line.into()),
    };
    script.split_inclusive('\n').map(expand).collect()
}
