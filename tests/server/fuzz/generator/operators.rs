//! Operators with operands of types that no column has: arrays, paths, and numbers in text.

use super::Generator;
use crate::fuzz::catalog::{Pool, Type};
use crate::fuzz::tree::Expr;

/// The types whose casts to text are lowered.
const SPELT: [Type; 9] =
    ["int2", "int4", "int8", "numeric", "uuid", "date", "timestamp", "timestamptz", "jsonb"];

/// The types in which a chain of `->` can end.
const CHAINED: [Type; 7] = ["jsonb", "text", "bool", "int4", "int8", "float8", "numeric"];

impl Generator<'_> {
    /// Inside a tree each of them is rare, and its result seldom gets out whole.
    pub(super) fn bare_operator(&mut self) -> Expr {
        let ty = self.pick(&["text", "text", "jsonb", "bool"]);
        self.operator(ty, 0)
    }

    pub(super) fn operator(&mut self, ty: Type, depth: u32) -> Expr {
        if CHAINED.contains(&ty) && self.chance(25) {
            return self.chain(ty, depth);
        }
        let (template, operands) = match (ty, self.rng.u8(..4)) {
            ("bool", 0) => {
                let path = self.literal("jsonpath", Pool::Listed("jsonpath"));
                (self.pick(&["{} @? {}", "{} @@ {}"]), vec![self.varying("jsonb", depth), path])
            }
            ("bool", 1) => (self.pick(&["{} ?| {}", "{} ?& {}"]), self.jsonb_and_keys(depth)),
            ("bool", _) => {
                let element = self.some_type();
                let list = self.literal("", Pool::List(element, self.edges));
                let template = self.pick(&["{} && {}", "{} @> {}", "{} <@ {}"]);
                (template, vec![self.array(element, depth), list])
            }
            ("jsonb", 0) => ("jsonb_build_object('k', {}, {}::text, {})", self.any_values(depth)),
            ("jsonb", _) => ("{} #> {}", self.jsonb_and_keys(depth)),
            ("text", 0) => ("{} #>> {}", self.jsonb_and_keys(depth)),
            ("text", 1) => {
                let pattern = self.literal(ty, Pool::Listed("pattern"));
                ("regexp_match({}, {})::text", vec![self.varying(ty, depth), pattern])
            }
            ("text", 2) => {
                let template = self.pick(&[
                    "concat({}, {}, {})",
                    "concat_ws('-', {}, {}, {})",
                    "json_build_object('k', {}, {}::text, {})::text",
                ]);
                (template, self.any_values(depth))
            }
            ("text", _) => {
                let source = self.pick(&SPELT);
                ("({})::text", vec![self.varying(source, depth)])
            }
            ("int4", 0) => {
                let element = self.some_type();
                let template = self.pick(&["cardinality({})", "array_length({}, 1)"]);
                (template, vec![self.array(element, depth)])
            }
            ("int4" | "int8" | "numeric", _) => {
                let otherwise = self.literal("text", Pool::Listed("spelling"));
                let template = format!("coalesce(({{}})::text, {{}})::{ty}");
                return Expr::form(ty, template, [self.varying(ty, depth), otherwise]);
            }
            _ => {
                let array = self.array(ty, depth);
                ("({})[{}]", vec![array, self.literal("int4", Pool::Below(4))])
            }
        };
        Expr::form(ty, format!("({template})"), operands)
    }

    fn chain(&mut self, ty: Type, depth: u32) -> Expr {
        let (start, last) = self.pick(&[
            ("", "'a'"),
            ("-> 'a'", "'b'"),
            ("-> 'a'", "0"),
            ("-> 'a' -> 'b'", "1"),
            ("-> 'a' -> 'b'", "-2"),
        ]);
        let arrow = if ty == "text" || (ty != "jsonb" && self.chance(60)) { "->>" } else { "->" };
        let template = format!("({{}} {start} {arrow} {last})::{ty}");
        Expr::form(ty, template, [self.varying("jsonb", depth)])
    }

    fn jsonb_and_keys(&mut self, depth: u32) -> Vec<Expr> {
        vec![self.varying("jsonb", depth), self.literal("_text", Pool::Listed("_text"))]
    }

    fn any_values(&mut self, depth: u32) -> Vec<Expr> {
        let (first, last) = (self.some_type(), self.pick(&SPELT));
        vec![self.varying(first, depth), self.literal("text", Pool::Key), self.operand(last, 0)]
    }

    fn array(&mut self, element: Type, depth: u32) -> Expr {
        Expr::form("", "ARRAY[{}, {}]", [self.varying(element, depth), self.operand(element, 0)])
    }
}
