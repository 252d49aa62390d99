//! Window functions and their frames.

use super::Generator;
use crate::fuzz::catalog::Pool;
use crate::fuzz::tree::Expr;

impl Generator<'_> {
    /// An aggregate over the rows so far.
    pub(super) fn running_total(&mut self) -> Expr {
        let aggregate = self.plain_aggregate();
        let template = format!("{{}} OVER (PARTITION BY {{}} ORDER BY {})", self.scope.ids[0]);
        Expr::form(aggregate.ty, template, [Expr { ty: "", ..aggregate }, self.any(1)])
    }

    pub(super) fn window(&mut self) -> Expr {
        let function = self.window_function();
        let ty = function.ty;
        let partition = self.several(&[0, 1, 1, 2], |g| g.any(1));
        let (order, frame) = self.order_and_frame();
        Expr::form(
            ty,
            "{} OVER ({}{}{})",
            [
                Expr { ty: "", ..function },
                Expr::clause("PARTITION BY ", ", ", partition),
                Expr::clause(" ORDER BY ", ", ", order),
                Expr::clause(" ", "", frame),
            ],
        )
    }

    fn window_function(&mut self) -> Expr {
        match self.rng.u8(..10) {
            0 => Expr::form("int8", self.pick(&["rank()", "dense_rank()"]), []),
            // These tell peers apart.
            1 if self.is_ordered() => match self.rng.bool() {
                true => Expr::form("int8", "row_number()", []),
                false => Expr::form("int4", self.pick(&["ntile(3)", "ntile(50)"]), []),
            },
            2..5 if self.is_ordered() => {
                let value = self.any(1);
                let templates = [
                    "lag({})",
                    "lead({}, 2)",
                    "lag({}, -16)",
                    "first_value({})",
                    "last_value({})",
                    "nth_value({}, 2)",
                ];
                Expr::form(value.ty, self.pick(&templates), [value])
            }
            _ => self.plain_aggregate(),
        }
    }

    fn order_and_frame(&mut self) -> (Vec<Expr>, Option<Expr>) {
        // Frames of ROWS tell peers apart, and the others can be as wide as a large table.
        let units = match (self.is_ordered(), self.is_large) {
            (true, false) => self.pick(&["", "ROWS", "ROWS", "RANGE", "GROUPS"]),
            (true, true) => self.pick(&["", "ROWS"]),
            (false, false) => self.pick(&["", "RANGE", "GROUPS"]),
            (false, true) => "",
        };
        let order = match units {
            "RANGE" => vec![Expr::fixed(format!("{} / 3", self.some_id()))],
            "GROUPS" => vec![self.sort_key()],
            _ => self.several(&[0, 1, 1, 2], Self::sort_key),
        };
        if units.is_empty() {
            return (order, None);
        }
        let bounds = [
            "{} PRECEDING AND CURRENT ROW",
            "{} PRECEDING AND {} FOLLOWING",
            "{} PRECEDING AND {} PRECEDING",
            "{} FOLLOWING AND {} FOLLOWING",
            "UNBOUNDED PRECEDING AND {} FOLLOWING",
            "CURRENT ROW AND UNBOUNDED FOLLOWING",
        ];
        let bounds = self.pick(if self.is_large { &bounds[..4] } else { &bounds });
        let exclusion =
            self.pick(&["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]);
        let offsets =
            self.several(&[bounds.matches("{}").count()], |g| g.literal("int4", Pool::Below(5)));
        (order, Some(Expr::form("", format!("{units} BETWEEN {bounds}{exclusion}"), offsets)))
    }
}
