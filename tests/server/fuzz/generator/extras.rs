//! What only some queries have in their expressions: side effects, subplans and broken strings.

use super::Generator;
use crate::fuzz::catalog::{Pool, Type};
use crate::fuzz::tree::Expr;

#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub effects: bool,
    pub subplans: bool,
    pub broken_strings: bool,
}

impl Generator<'_> {
    pub(super) fn choose_extras(&mut self, is_simple: bool) -> Extras {
        let effects = self.chance(if is_simple { 12 } else { 25 });
        Extras {
            effects: effects && self.is_ordered() && !self.is_large,
            subplans: self.chance(30) && !is_simple,
            broken_strings: self.chance(8),
        }
    }

    /// Now and then, an expression to take the place of an ordinary one.
    pub(super) fn extra(&mut self, ty: Type, depth: u32) -> Option<Expr> {
        if self.extras.effects && self.chance(15) {
            return Some(self.effect(ty, depth));
        }
        if self.extras.subplans && self.has_room() && self.chance(15) {
            return Some(self.subplan(ty));
        }
        if self.extras.broken_strings && ["bool", "int4", "text"].contains(&ty) && self.chance(30) {
            return Some(self.of_broken_string(ty));
        }
        None
    }

    /// An expression that leaves a trace each time that it is evaluated.
    fn effect(&mut self, ty: Type, depth: u32) -> Expr {
        let template = match self.rng.u8(..8) {
            0 if ty == "int4" => "({})::audited::int4",
            // An immutable built-in that raises a notice, for a query of only stop words.
            1..4 => {
                let template = "CASE WHEN numnode(plainto_tsquery('english', \
                                CASE WHEN {} THEN 'the' ELSE 'cat' END)) >= 0 THEN {} END";
                let operands = [self.column("bool"), self.varying(ty, depth.saturating_sub(1))];
                return Expr::form(ty, template, operands);
            }
            4 => "CASE WHEN nextval('steps') > 0 THEN {} END",
            5 => "noted_stable({})",
            _ => "noted({})",
        };
        Expr::form(ty, template, [self.varying(ty, depth.saturating_sub(1))])
    }

    /// A function of a string with a zero byte or a lone high byte, which a cast from `"char"`
    /// lets in. The string itself does not get out, since a client could not read it.
    fn of_broken_string(&mut self, ty: Type) -> Expr {
        let id = self.some_id();
        let byte = self.pick(&["0", "0", "0", "0", "-23", "-61"]);
        let broken = format!("(CASE WHEN {id} % 3 = 0 THEN 97 ELSE {byte} END)::\"char\"::bpchar");
        let mut string = match self.rng.u8(..3) {
            0 => Expr::fixed(format!("{broken}::text")),
            1 => Expr::form("", format!("({broken} || {{}})"), [self.operand("text", 0)]),
            _ => Expr::form("", format!("({{}} || {broken} || 'ab')"), [self.column("text")]),
        };
        if self.chance(50) {
            let cut = [
                "lower({})",
                "upper({})",
                "left({}, 2)",
                "right({}, 2)",
                "substr({}, 2, 2)",
                "btrim({})",
            ];
            string = Expr::form("", self.pick(&cut), [string]);
        }
        let values = Pool::Values("text", 0);
        let (template, pool) = match ty {
            "text" => return Expr::form(ty, "md5({})", [string]),
            "int4" if self.chance(50) => return Expr::form(ty, "length({})", [string]),
            "int4" => ("strpos({}, {})", values),
            // Not `starts_with`, for which PostgreSQL reads uninitialised memory after a zero byte.
            _ => self.pick(&[
                ("({} LIKE {})", Pool::Like),
                ("({} ILIKE {})", Pool::Like),
                ("({} ~ {})", Pool::Regex),
                ("({} ~* {})", Pool::Regex),
                ("({} = {})", values),
                ("({} <> {})", values),
            ]),
        };
        Expr::form(ty, template, [string, self.literal("text", pool)])
    }
}
