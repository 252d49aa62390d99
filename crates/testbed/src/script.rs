//! Running a script as psql would, but on a connection of our own, so that it can be timed.

use anyhow::{Context, Result, bail};
use postgres::Client;

use crate::sql::{self, Outcome};

const GEXEC: &str = "\\gexec";

#[derive(Debug, PartialEq)]
enum Statement<'a> {
    Plain(&'a str),
    /// Ends in `\gexec`: each value of its result is a statement to run.
    Generator(&'a str),
}

/// Statements that end in a semicolon or in `\gexec`, which is the only command of psql's here.
#[derive(Debug)]
pub struct Script<'a>(Vec<Statement<'a>>);

impl<'a> Script<'a> {
    /// Splits `text` into statements. It knows no `E'\''` and no nested comments.
    pub fn parse(text: &'a str) -> Result<Self> {
        let (mut statements, mut start, mut position) = (Vec::new(), 0, 0);
        while position < text.len() {
            let (statement, rest) = (text[start..position].trim(), &text[position..]);
            if rest.starts_with(';') {
                statements.push(Statement::Plain(statement));
                start = position + 1;
            } else if rest.starts_with(GEXEC) {
                statements.push(Statement::Generator(statement));
                start = position + GEXEC.len();
            } else if rest.starts_with('\\') {
                bail!("only psql can run {}", first_line(rest));
            }
            position = start.max(position + token_length(rest)?);
        }
        let last = text[start..].trim();
        if !last.is_empty() {
            statements.push(Statement::Plain(last));
        }
        Ok(Self(statements))
    }

    /// Sends the statements one by one, and goes on after an error.
    pub fn run(&self, client: &mut Client) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for statement in &self.0 {
            match statement {
                Statement::Plain(sql) => outcomes.push(sql::outcome(client, sql)?),
                Statement::Generator(sql) => {
                    for generated in sql::rows(client, sql)?.iter().flatten().flatten() {
                        outcomes.push(sql::outcome(client, generated)?);
                    }
                }
            }
        }
        Ok(outcomes)
    }
}

/// The bytes of the comment, quoted text or word that `text` starts with, or else of a character.
fn token_length(text: &str) -> Result<usize> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let enclosed = |open: &str, close: &str| {
        let inside = text[open.len()..].find(close);
        let inside = inside.with_context(|| format!("no {close} ends {}", first_line(text)))?;
        Ok(open.len() + inside + close.len())
    };
    match text.chars().next() {
        Some('-') if text.starts_with("--") => Ok(first_line(text).len()),
        Some('/') if text.starts_with("/*") => enclosed("/*", "*/"),
        // A doubled quote reads as the end of one string and the start of the next.
        Some('\'' | '"') => enclosed(&text[..1], &text[..1]),
        Some('$') => match text[1..].trim_start_matches(is_in_word).strip_prefix('$') {
            Some(body) => {
                let tag = &text[..text.len() - body.len()];
                enclosed(tag, tag)
            }
            None => Ok(1),
        },
        // A dollar sign within a name starts no string.
        Some(first) if is_in_word(first) => {
            Ok(text.find(|c| !is_in_word(c) && c != '$').unwrap_or(text.len()))
        }
        other => Ok(other.map_or(0, char::len_utf8)),
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::Statement::{Generator, Plain};
    use super::*;
    use crate::cases;

    #[test]
    fn quotes_and_comments_hide_the_ends_of_statements() -> Result<()> {
        let first = "SELECT 'it''s; \\gexec', \"é;\", a$b$, $1 /* ; */ -- it's;\n+ 1";
        let text = format!("{first}; DO $x$ $$; $x$;\nSELECT 'SELECT 1;' \\gexec\nEND");
        assert_eq!(
            Script::parse(&text)?.0,
            [Plain(first), Plain("DO $x$ $$; $x$"), Generator("SELECT 'SELECT 1;'"), Plain("END")]
        );
        Ok(())
    }

    #[test]
    fn other_commands_and_open_quotes_are_refused() {
        assert!(Script::parse("SELECT 1 \\gset").is_err());
        assert!(Script::parse("DO $$ BEGIN; END").is_err());
    }

    #[test]
    fn every_slow_case_can_be_timed() -> Result<()> {
        cases::named("slow-")?.iter().try_for_each(|case| Script::parse(&case.query).map(drop))
    }
}
