//! Running SQL for results that can be compared.

use anyhow::{Context, Result};
use postgres::error::{DbError, ErrorPosition, SqlState};
use postgres::{Client, SimpleQueryMessage};
pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};

/// The values of a row as the server prints them, with `None` for NULL.
pub type Row = Vec<Option<String>>;

/// What a statement gave: its rows, or an error.
pub type Outcome = Result<Vec<Row>, Box<ServerError>>;

/// Every field of an error but the source line, which C compilers count differently in a macro
/// call of several lines: inlined bitcode comes from another compiler than the server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the protocol's fields")]
pub struct ServerError {
    pub severity: String,
    pub code: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub position: Option<ErrorPosition>,
    pub context: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub datatype: Option<String>,
    pub constraint: Option<String>,
    pub file: Option<String>,
    pub routine: Option<String>,
}

impl From<&DbError> for ServerError {
    fn from(error: &DbError) -> Self {
        Self {
            severity: error.severity().into(),
            code: error.code().clone(),
            message: error.message().into(),
            detail: error.detail().map(Into::into),
            hint: error.hint().map(Into::into),
            position: error.position().cloned(),
            context: error.where_().map(Into::into),
            schema: error.schema().map(Into::into),
            table: error.table().map(Into::into),
            column: error.column().map(Into::into),
            datatype: error.datatype().map(Into::into),
            constraint: error.constraint().map(Into::into),
            file: error.file().map(Into::into),
            routine: error.routine().map(Into::into),
        }
    }
}

/// The rows of all the statements in `sql`.
pub fn rows(client: &mut Client, sql: &str) -> Result<Vec<Row>, postgres::Error> {
    let rows = client.simple_query(sql)?.into_iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|column| row.get(column).map(Into::into)).collect())
        }
        _ => None,
    });
    Ok(rows.collect())
}

/// The first value that `sql` gives, which must not be NULL.
pub fn value(client: &mut Client, sql: &str) -> Result<String> {
    let first = rows(client, sql)?.into_iter().flatten().next();
    first.flatten().with_context(|| format!("no value from {sql}"))
}

/// Like [`rows`], but an error from the server is a result too. A lost connection is not.
pub fn outcome(client: &mut Client, sql: &str) -> Result<Outcome> {
    match rows(client, sql) {
        Ok(rows) => Ok(Ok(rows)),
        Err(error) => match error.as_db_error() {
            Some(reported) => Ok(Err(Box::new(reported.into()))),
            None => Err(error.into()),
        },
    }
}

/// Changes a setting for the session.
pub fn set(client: &mut Client, name: &str, value: &str) -> Result<()> {
    Ok(client.batch_execute(&format!("SET {} = {}", identifier(name), literal(value)))?)
}

/// Runs `action` with `jit` switched on or off, and then switches it back.
pub fn with_jit<T>(
    client: &mut Client,
    jit: bool,
    action: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<T> {
    let before = value(client, "SHOW jit")?;
    set(client, "jit", &jit.to_string())?;
    let result = action(client);
    let restored = set(client, "jit", &before);
    result.and_then(|value| restored.map(|()| value))
}

/// A counter of `jit_provider.stats`. Reading it compiles nothing, and so does not change it.
pub fn stat(client: &mut Client, counter: &str) -> Result<i64> {
    let query = format!("SELECT {} FROM jit_provider.stats", identifier(counter));
    with_jit(client, false, |client| Ok(value(client, &query)?.parse()?))
}

/// The reasons for which expressions were left to the interpreter.
pub fn fallbacks(client: &mut Client) -> Result<Vec<String>> {
    let query = "SELECT jsonb_object_keys(fallbacks) FROM jit_provider.stats";
    let reasons = with_jit(client, false, |client| Ok(rows(client, query)?))?;
    Ok(reasons.into_iter().flatten().flatten().collect())
}
