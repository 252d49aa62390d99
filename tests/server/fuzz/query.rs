//! A generated query, and the statements that run it.

use itertools::Itertools;

use super::tree::{Expr, Parameters};

/// The table that writing queries change. Each run makes its own, because even a write that is
/// rolled back makes a table grow, and so changes the next run's plans.
pub const WRITTEN: &str = "written";

const EXPLAIN: &str = "EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, FORMAT JSON)\n";

#[derive(Clone)]
pub struct Query {
    /// Each as `name = value`. They hold for the oracle too.
    pub settings: Vec<String>,
    pub body: Expr,
    pub usage: Usage,
    pub order: Order,
    /// True if it reads the large table.
    pub is_large: bool,
    /// True to run it under EXPLAIN ANALYZE, whose counts then stand in for its rows.
    pub is_explained: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Every node gets its rows in a repeatable order, so everything can be compared.
    Fixed,
    /// Only the multiset of rows is defined. The generator leaves out whatever would let that
    /// depend on the order.
    Free,
}

/// What is done with the body.
#[derive(Clone)]
pub enum Usage {
    Select,
    Cursor {
        scrolls: bool,
        fetches: Vec<String>,
    },
    /// The body changes [`WRITTEN`], which starts as a copy of this table.
    Write {
        original: String,
    },
    /// The body is prepared, and executed before and after this DDL.
    Replanned {
        ddl: String,
    },
    /// The body follows this DDL in an SQL function. Before PostgreSQL 18, such a function plans
    /// all its statements before it runs the first.
    Stale {
        ddl: String,
    },
}

impl Query {
    /// What to send, one message after another, until the first error.
    pub fn messages(&self) -> Vec<String> {
        let settings = self.settings.iter().map(|each| format!("SET LOCAL {each};\n")).join("");
        let mut messages = self.statements();
        let begin = if self.needs_rollback() { "BEGIN;\n" } else { "" };
        messages[0] = format!("{begin}{settings}{}", messages[0]);
        messages
    }

    /// False if the query is a single message, which is a transaction by itself.
    pub fn needs_rollback(&self) -> bool {
        !matches!(self.usage, Usage::Select)
    }

    pub fn is_parallel(&self) -> bool {
        self.settings.iter().any(|setting| setting.contains("parallel"))
    }

    pub fn has_ddl(&self) -> bool {
        matches!(self.usage, Usage::Replanned { .. } | Usage::Stale { .. }) && !self.is_explained
    }

    fn statements(&self) -> Vec<String> {
        let mut parameters = Parameters::new();
        let body = self.body.sql(&mut parameters);
        let is_prepared = !parameters.is_empty() || matches!(self.usage, Usage::Replanned { .. });
        let (prepare, execute) = match is_prepared {
            true => prepared(&body, parameters),
            false => (String::new(), format!("{body};")),
        };
        let run = format!("{prepare}{}{execute}", if self.is_explained { EXPLAIN } else { "" });
        match &self.usage {
            Usage::Write { original } => vec![
                format!("CREATE UNLOGGED TABLE {WRITTEN} AS TABLE {original};\n{run}"),
                format!("TABLE {WRITTEN};"),
            ],
            Usage::Select => vec![run],
            _ if self.is_explained => vec![run],
            Usage::Cursor { scrolls, fetches } => {
                let scroll = if *scrolls { "SCROLL" } else { "NO SCROLL" };
                let declare = format!("DECLARE c {scroll} CURSOR FOR\n{body};");
                [declare].into_iter().chain(fetches.iter().cloned()).collect()
            }
            Usage::Replanned { ddl } => vec![run, format!("{ddl};\n{execute}")],
            Usage::Stale { ddl } => vec![format!(
                "CREATE FUNCTION migrate() RETURNS SETOF text LANGUAGE sql AS $body$\n{ddl};\n\
                 SELECT result::text FROM ({body}) result\n$body$;\nSELECT migrate();"
            )],
        }
    }

    pub fn simpler(&self) -> Vec<Self> {
        let mut simpler = Vec::new();
        if self.needs_rollback() {
            simpler.push(Self { usage: Usage::Select, ..self.clone() });
        }
        let rest = Self { body: Expr::fixed(""), ..self.clone() };
        simpler.extend(self.body.simpler().into_iter().map(|body| Self { body, ..rest.clone() }));
        // Without these, groups could be hashed and joins quadratic where the generator ruled it out.
        let needed = ["enable_hashagg = off", "enable_nestloop = off"];
        for setting in self.settings.iter().filter(|each| !needed.contains(&each.as_str())) {
            let settings = self.settings.iter().filter(|each| *each != setting).cloned().collect();
            simpler.push(Self { settings, ..self.clone() });
        }
        simpler
    }
}

/// The statements that prepare `body`, and the one that executes it.
fn prepared(body: &str, parameters: Parameters) -> (String, String) {
    let (types, values): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
    let [types, values] = [types, values]
        .map(|list| if list.is_empty() { String::new() } else { format!("({})", list.join(", ")) });
    (format!("DEALLOCATE ALL; PREPARE q{types} AS\n{body};\n"), format!("EXECUTE q{values};"))
}
