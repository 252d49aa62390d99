//! Calls of aggregates.

use itertools::Itertools;

use super::{Generator, IDENTICAL_IF_EQUAL};
use crate::fuzz::catalog::Function;
use crate::fuzz::tree::Expr;

impl Generator<'_> {
    /// One that a window can have too.
    pub(super) fn plain_aggregate(&mut self) -> Expr {
        let ty = self.some_type();
        let (name, result) = self.aggregate_function(ty);
        let depth = self.rng.u32(..3);
        let input = self.varying(ty, depth);
        match self.rng.u8(..19) {
            0 => Expr::form("int8", "count(*)", []),
            1..5 => Expr::form(
                result,
                format!("{name}({{}}) FILTER (WHERE {{}})"),
                [input, self.varying("bool", 1)],
            ),
            _ => Expr::form(result, format!("{name}({{}})"), [input]),
        }
    }

    /// With this percentage of those that sort their input.
    pub(super) fn aggregate(&mut self, sorting: u8) -> Expr {
        if !self.chance(sorting) {
            return self.plain_aggregate();
        }
        let input = self.key();
        let (name, result) = self.aggregate_function(input.ty);
        // Lists are digested, or the expressions above them would work on megabytes.
        match self.rng.u8(..8) {
            0..2 if self.is_ordered() => {
                let template = "md5(array_agg({} ORDER BY {})::text)";
                Expr::form("text", template, [input, self.sort_key()])
            }
            2 if self.is_ordered() => {
                Expr::form("text", "md5(string_agg(({})::text, ','))", [input])
            }
            3 => {
                Expr::form(result, format!("{name}({{}} ORDER BY {{}})"), [input, self.sort_key()])
            }
            4 => {
                let function = self.pick(&["mode()", "percentile_disc(0.4)"]);
                Expr::form(input.ty, format!("{function} WITHIN GROUP (ORDER BY {{}})"), [input])
            }
            5 => Expr::form("text", "md5(array_agg(DISTINCT {})::text)", [input]),
            _ => Expr::form(result, format!("{name}(DISTINCT {{}})"), [input]),
        }
    }

    /// The name and the result type of an aggregate that takes `ty`.
    fn aggregate_function(&mut self, ty: &str) -> (String, &'static str) {
        let functions = (self.catalog.aggregates.iter())
            .filter(|each| each.args == [ty] && (self.is_ordered() || ignores_order(each)))
            .collect_vec();
        match self.rng.choice(functions) {
            Some(function) if self.chance(90) => (function.name.clone(), function.result),
            _ => ("count".into(), "int8"),
        }
    }
}

/// Sums of floats round differently in another order, those of intervals overflow differently, and
/// `min` and `max` keep one of several equal values.
fn ignores_order(aggregate: &Function) -> bool {
    match aggregate.args[0] {
        "numeric" => !["min", "max"].contains(&aggregate.name.as_str()),
        ty => IDENTICAL_IF_EQUAL.contains(&ty),
    }
}
