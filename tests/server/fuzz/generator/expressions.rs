//! Typed expression trees over every native operator.

use itertools::Itertools;

use super::Generator;
use crate::fuzz::catalog::{Function, Pool, TYPES, Type};
use crate::fuzz::tree::{Expr, Node, Passing};

impl Generator<'_> {
    /// Mostly that of a column.
    pub(super) fn some_type(&mut self) -> Type {
        let column = self.rng.choice(&self.scope.columns).map(|(_, ty)| *ty);
        column.filter(|_| self.chance(85)).unwrap_or_else(|| self.pick(&TYPES))
    }

    pub(super) fn any(&mut self, depth: u32) -> Expr {
        let ty = if depth > 1 && self.chance(20) { "bool" } else { self.some_type() };
        let depth = self.rng.u32(..=depth);
        self.varying(ty, depth)
    }

    pub(super) fn literal(&mut self, ty: Type, pool: Pool) -> Expr {
        let passing = match self.rng.u8(..10) {
            0..7 if self.has_parameters => Passing::Parameter,
            9 => Passing::InitPlan,
            _ => Passing::Inline,
        };
        Expr {
            ty,
            node: Node::Literal { value: self.catalog.draw(pool, &mut self.rng), pool, passing },
        }
    }

    pub(super) fn constant(&mut self, ty: Type) -> Expr {
        if self.chance(2) { Expr::null(ty) } else { self.literal(ty, Pool::Values(ty, self.edges)) }
    }

    pub(super) fn operand(&mut self, ty: Type, depth: u32) -> Expr {
        if self.chance(45) { self.constant(ty) } else { self.varying(ty, depth) }
    }

    /// An expression that the planner cannot fold.
    pub(super) fn varying(&mut self, ty: Type, depth: u32) -> Expr {
        if let Some(extra) = self.extra(ty, depth) {
            return extra;
        }
        if depth == 0 || self.chance(12) {
            return self.column(ty);
        }
        match self.rng.u8(..100) {
            0..35 if ty == "bool" => self.predicate(depth - 1),
            35..55 => self.choice(ty, depth - 1),
            55..63 => self.operator(ty, depth - 1),
            _ => self.call(ty, depth - 1).unwrap_or_else(|| self.choice(ty, depth - 1)),
        }
    }

    pub(super) fn column(&mut self, ty: Type) -> Expr {
        match self
            .rng
            .choice(self.scope.columns.iter().filter(|(_, other)| *other == ty).collect_vec())
        {
            Some((name, _)) => Expr::form(ty, name, []),
            None => {
                let id = &self.scope.ids[0];
                let template =
                    format!("CASE {id} % 4 WHEN 0 THEN {{}} WHEN 1 THEN {{}} WHEN 2 THEN {{}} END");
                Expr::form(ty, template, self.several(&[3], |g| g.constant(ty)))
            }
        }
    }

    fn call(&mut self, ty: Type, depth: u32) -> Option<Expr> {
        let (wanted, giving) = (
            self.some_type(),
            self.catalog.functions.iter().filter(|each| each.result == ty).collect_vec(),
        );
        let suited =
            giving.iter().copied().filter(|each| each.args.contains(&wanted)).collect_vec();
        let Function { name, code, args, .. } =
            self.rng.choice(if suited.is_empty() { giving } else { suited })?;
        let special = match &**code {
            code if code.contains("like") => Some((1, Pool::Like)),
            "textregexsubstr" | "textregexreplace" | "textregexreplace_noopt" => {
                Some((1, Pool::Listed("pattern")))
            }
            code if code.contains("regex") => Some((1, Pool::Regex)),
            "jsonb_object_field" | "jsonb_object_field_text" | "jsonb_exists" => {
                Some((1, Pool::Key))
            }
            _ if ["extract", "date_part", "date_trunc"].contains(&&**name) => Some((0, Pool::Unit)),
            _ if name == "timezone" => Some((0, Pool::Listed("zone"))),
            _ if name == "to_char" => Some((1, Pool::Listed("format"))),
            // A large second argument makes these slow, or their results huge.
            "numeric_round" | "numeric_trunc" | "numeric" => Some((1, Pool::Values("int4", 0))),
            _ => None,
        };
        let anchor =
            special.map_or_else(|| self.rng.usize(..args.len()), |(position, _)| 1 - position);
        let operands = args.iter().enumerate().map(|(index, &ty)| match special {
            _ if index == anchor => self.varying(ty, depth),
            _ if index == 2 && name == "date_trunc" => self.literal(ty, Pool::Listed("zone")),
            _ if index == 3 => Expr::form(ty, self.pick(&["'g'", "'g'", "''", "'gi'"]), []),
            // Long ones would make the result huge.
            _ if index == 2 && ty == "text" => self.literal(ty, Pool::Values(ty, 0)),
            Some((_, Pool::Like)) if self.chance(10) => self.varying(ty, 0),
            Some((_, pool)) => self.literal(ty, pool),
            None => self.operand(ty, depth),
        });
        let operands = operands.collect_vec();
        Some(Expr::form(
            ty,
            format!("pg_catalog.\"{name}\"({})", vec!["{}"; args.len()].join(", ")),
            operands,
        ))
    }

    fn predicate(&mut self, depth: u32) -> Expr {
        let ty = self.some_type();
        let (template, operands) = match self.rng.u8(..12) {
            0..4 => {
                let operands = self.several(&[2, 2, 3], |g| g.varying("bool", depth));
                (vec!["{}"; operands.len()].join(self.pick(&[" AND ", " OR "])), operands)
            }
            4 => (
                self.pick(&[
                    "NOT {}",
                    "{} IS TRUE",
                    "{} IS NOT TRUE",
                    "{} IS FALSE",
                    "{} IS NOT FALSE",
                    "{} IS UNKNOWN",
                ])
                .into(),
                vec![self.varying("bool", depth)],
            ),
            5 => {
                (self.pick(&["{} IS NULL", "{} IS NOT NULL"]).into(), vec![self.varying(ty, depth)])
            }
            6 => (
                self.pick(&["{} IS DISTINCT FROM {}", "{} IS NOT DISTINCT FROM {}"]).into(),
                vec![self.varying(ty, depth), self.operand(ty, depth)],
            ),
            7 => {
                let other = self.some_type();
                let operands = vec![
                    self.varying(ty, depth),
                    self.column(other),
                    self.operand(ty, 0),
                    self.operand(other, 0),
                ];
                (
                    format!("({{}}, {{}}) {} ({{}}, {{}})", self.pick(&["<", "<=", ">", ">="])),
                    operands,
                )
            }
            8 => (
                "EXISTS (SELECT FROM generate_series(1, 2) g WHERE g = 2 AND {} OFFSET 0)".into(),
                vec![self.varying("bool", depth)],
            ),
            _ => {
                let list = self.literal("", Pool::List(ty, self.edges));
                (
                    self.pick(&[
                        "{} = ANY ({})",
                        "{} = ANY ({})",
                        "{} <> ALL ({})",
                        "{} < ANY ({})",
                    ])
                    .into(),
                    vec![self.varying(ty, depth), list],
                )
            }
        };
        Expr::form("bool", format!("({template})"), operands)
    }

    fn choice(&mut self, ty: Type, depth: u32) -> Expr {
        let (template, operands) = match self.rng.u8(..12) {
            0..3 => (
                "CASE WHEN {} THEN {} ELSE {} END".into(),
                vec![self.varying("bool", depth), self.operand(ty, depth), self.operand(ty, depth)],
            ),
            3..6 => {
                let (tested, arms, is_table) =
                    (self.some_type(), self.pick(&[1, 3, 7, 9]), self.chance(50));
                let mut operands = vec![self.varying(tested, depth.min(1))];
                for _ in 0..arms {
                    operands.push(self.constant(tested));
                    operands.push(if is_table { self.constant(ty) } else { self.operand(ty, 0) });
                }
                (format!("CASE {{}}{} END", " WHEN {} THEN {}".repeat(arms)), operands)
            }
            6 if ty == "int4" => ("({})::small::int4".into(), vec![self.varying(ty, depth)]),
            6 if ty == "numeric" => (
                format!("({{}})::numeric({})", self.pick(&["12, 2", "20", "38, 9", "60, 20"])),
                vec![self.varying(ty, depth)],
            ),
            7 if ty == "text" => ("({})::text".into(), vec![self.any(depth)]),
            8 => (
                "(ARRAY[{}, {}])[1]".into(),
                vec![self.varying(ty, depth), self.operand(ty, depth)],
            ),
            _ => {
                let name = self.pick(&["coalesce", "coalesce", "nullif", "greatest"]);
                (
                    format!("{name}({{}}, {{}})"),
                    vec![self.varying(ty, depth), self.operand(ty, depth)],
                )
            }
        };
        Expr::form(ty, template, operands)
    }
}
