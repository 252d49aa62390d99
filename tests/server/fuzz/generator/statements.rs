//! What is done with a SELECT besides running it: cursors, writes, and DDL after planning.

use itertools::Itertools;

use super::Generator;
use crate::fuzz::query::{Usage, WRITTEN};
use crate::fuzz::tree::{Expr, Parameters};

impl Generator<'_> {
    pub(super) fn statement(&mut self, is_simple: bool) -> (Expr, Usage) {
        let select = if is_simple { Self::simple_select } else { Self::composite_select };
        match self.rng.u8(..100) {
            _ if !self.is_ordered() => (select(self), Usage::Select),
            0..10 => {
                self.has_parameters = false;
                (select(self), self.cursor())
            }
            _ if self.is_large => (select(self), Usage::Select),
            10..18 if !is_simple => self.write(),
            18..21 => {
                let body = select(self);
                let ddl = self.ddl(&body);
                (body, Usage::Replanned { ddl })
            }
            21..25 => {
                self.has_parameters = false;
                let body = select(self);
                let ddl = self.ddl(&body);
                (body, Usage::Stale { ddl })
            }
            _ => (select(self), Usage::Select),
        }
    }

    fn cursor(&mut self) -> Usage {
        let scrolls = self.chance(65);
        let forward = ["FETCH 1", "FETCH 3", "FETCH 20", "MOVE 7", "FETCH 45"];
        let anywhere = [
            "FETCH BACKWARD 2",
            "FETCH BACKWARD 30",
            "FETCH ABSOLUTE 5",
            "FETCH LAST",
            "FETCH RELATIVE 0",
            "MOVE ABSOLUTE 0",
            "MOVE ALL",
        ];
        let fetch = |_| {
            let command = match scrolls && self.chance(50) {
                true => self.pick(&anywhere),
                false => self.pick(&forward),
            };
            format!("{command} FROM c;")
        };
        Usage::Cursor { scrolls, fetches: (0..5).map(fetch).collect() }
    }

    fn write(&mut self) -> (Expr, Usage) {
        let (table, target) = (self.some_table(), self.alias());
        let column = self.rng.choice(table.live_columns().collect_vec());
        let (name, ty) = column.map_or(("id", "int4"), |column| (&column.name, column.ty));
        let (other, other_id) = (self.source(), self.some_id());
        let (inserted, insert_qual) = (self.varying(ty, 2), self.lenient_qual(2));
        let other_scope = std::mem::take(&mut self.scope);
        self.enter_table(table, &target, table.live_columns());

        let kind = self.rng.u8(..3);
        let is_joined = kind > 0 && self.chance(50);
        if is_joined {
            self.scope = std::mem::take(&mut self.scope).and(other_scope);
        }
        let rows = |g: &mut Self, keyword: &str| match is_joined {
            true => {
                let template = format!("{keyword} {{}} WHERE {target}.id = {other_id} AND {{}}");
                Expr::form("", template, [other.clone(), g.lenient_qual(2)])
            }
            false => Expr::form("", "WHERE {}", [g.lenient_qual(2)]),
        };
        let change = match kind {
            0 => {
                // Listing a column twice is an error.
                let (id, value) = match column {
                    Some(_) => ("id, ", format!("{other_id}, ")),
                    None => ("", String::new()),
                };
                let template = format!(
                    "INSERT INTO {WRITTEN} AS {target} ({id}{name}) SELECT {value}{{}} FROM {{}} WHERE {{}}"
                );
                Expr::form("", template, [inserted, other.clone(), insert_qual])
            }
            1 => {
                let template = format!("UPDATE {WRITTEN} {target} SET {name} = {{}} {{}}");
                Expr::form("", template, [self.varying(ty, 2), rows(self, "FROM")])
            }
            _ => Expr::form(
                "",
                format!("DELETE FROM {WRITTEN} {target} {{}}"),
                [rows(self, "USING")],
            ),
        };
        let returning = Expr::clause("\nRETURNING ", ", ", self.several(&[1, 2], |g| g.any(2)));
        (Expr::form("", "{}{}", [change, returning]), Usage::Write { original: table.name.clone() })
    }

    /// A change to a table that `body` reads, if there is one, mostly to a column that it names.
    fn ddl(&mut self, body: &Expr) -> String {
        let sql = &body.sql(&mut Parameters::new());
        let named = self.scanned.iter().flat_map(|(alias, table)| {
            let columns = table.live_columns().map(|column| (&table.name, &column.name));
            columns.filter(move |(_, column)| sql.contains(&format!("{alias}.{column}::")))
        });
        let add = "ADD extra int DEFAULT 7";
        let Some((table, column)) = self.rng.choice(named.collect_vec()) else {
            let table = self.scanned.first().map_or(&self.tables[0], |&(_, table)| table);
            return format!("ALTER TABLE {} {add}", table.name);
        };
        let retype = |how: &str| format!("ALTER {column} DROP DEFAULT, ALTER {column} TYPE {how}");
        let change = match self.rng.u8(..8) {
            0 => add.into(),
            1 => format!("DROP {column}"),
            2 => format!("ALTER {column} DROP NOT NULL"),
            3..5 => retype("int4 USING id"),
            _ => retype(&format!("text USING left({column}::text, 100)")),
        };
        format!("ALTER TABLE {table} {change}")
    }
}
