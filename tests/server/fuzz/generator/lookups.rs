//! A nested loop that searches an index for each outer row. The planner seldom chooses one for such
//! small tables, and never on a key that has duplicates.

use std::mem::take;

use super::Generator;
use crate::fuzz::index::SHARED_KEY;
use crate::fuzz::tree::{Expr, FROM_ITEM};

impl Generator<'_> {
    /// Its columns become the scope.
    pub(super) fn lookups(&mut self) -> Expr {
        self.wanted_settings.extend([
            "enable_seqscan = off",
            "enable_bitmapscan = off",
            "enable_indexscan = on",
        ]);
        let table = self.some_table();
        let left = self.scan(table);
        let (id, outer) = (self.some_id(), take(&mut self.scope));
        let (table, alias) = (self.some_table(), self.alias());
        self.enter_table(table, &alias, table.live_columns());
        self.scope = outer.and(take(&mut self.scope));

        let key = if table.has_primary_key && self.chance(40) { "id" } else { SHARED_KEY };
        // Keys that rise, that repeat, and that jump about and are often missing.
        let wanted = self.pick(&["/ 3", "% 20", "* 37 % 2000"]);
        let (kind, limit) =
            (self.pick(&["", "LEFT"]), self.pick(&["OFFSET 0", "OFFSET 0", "LIMIT 2"]));
        let template = format!(
            "({{}}\n  {kind} JOIN LATERAL (SELECT * FROM {} WHERE {key} = {id} {wanted} {limit}) {alias} ON true)",
            table.name
        );
        Expr::form(FROM_ITEM, template, [left])
    }
}
