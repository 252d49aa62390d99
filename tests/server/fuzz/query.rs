//! Queries as trees, which can be given new literals, made smaller, and written as SQL.

use fastrand::Rng;
use itertools::Itertools;
use xtask::sql::literal;

use super::catalog::{Catalog, Pool, Type};

#[derive(Clone)]
pub struct Expr {
    /// Empty for one that no other can stand in for.
    pub ty: Type,
    pub node: Node,
}

#[derive(Clone)]
pub enum Node {
    /// SQL in which each `{}` stands for the next operand.
    Form(String, Vec<Expr>),
    Literal {
        value: String,
        pool: Pool,
        passing: Passing,
    },
}

#[derive(Clone, Copy)]
pub enum Passing {
    Inline,
    Parameter,
    InitPlan,
}

#[derive(Clone)]
pub struct Query {
    /// Each as `name = value`. They hold for the oracle too.
    pub settings: Vec<String>,
    /// The grouping columns, which come first in the result.
    pub keys: Vec<Expr>,
    pub items: Vec<Expr>,
    pub from: Expr,
    pub quals: Vec<Expr>,
    pub limit: Option<usize>,
}

impl Expr {
    pub fn form(
        ty: Type,
        template: impl Into<String>,
        operands: impl IntoIterator<Item = Self>,
    ) -> Self {
        Self { ty, node: Node::Form(template.into(), operands.into_iter().collect()) }
    }

    pub fn null(ty: Type) -> Self {
        Self::form(ty, format!("NULL::\"{ty}\""), [])
    }

    fn sql(&self, parameters: &mut Vec<(String, String)>) -> String {
        match &self.node {
            Node::Form(template, operands) => template
                .split("{}")
                .map(String::from)
                .interleave(operands.iter().map(|each| each.sql(parameters)))
                .collect(),
            Node::Literal { value, pool, passing } => {
                let ty = match pool {
                    Pool::List(element, _) => format!("\"{element}\"[]"),
                    _ => format!("\"{}\"", self.ty),
                };
                match passing {
                    Passing::Inline => format!("{}::{ty}", literal(value)),
                    Passing::InitPlan => format!("(SELECT {}::{ty})::{ty}", literal(value)),
                    Passing::Parameter => {
                        parameters.push((ty, literal(value)));
                        format!("${}", parameters.len())
                    }
                }
            }
        }
    }

    fn redraw(&mut self, catalog: &Catalog, rng: &mut Rng) {
        match &mut self.node {
            Node::Form(_, operands) => {
                operands.iter_mut().for_each(|each| each.redraw(catalog, rng))
            }
            Node::Literal { value, pool, .. } => *value = catalog.draw(*pool, rng),
        }
    }

    /// Itself with one part replaced by a part of that, or by NULL.
    fn simpler(&self) -> Vec<Self> {
        let Node::Form(template, operands) = &self.node else { return Vec::new() };
        let mut simpler = operands.iter().filter(|each| each.ty == self.ty).cloned().collect_vec();
        simpler.extend(
            (!self.ty.is_empty() && !template.starts_with("NULL::")).then(|| Self::null(self.ty)),
        );
        simpler.extend(
            with_one_simpler(operands).map(|operands| Self::form(self.ty, template, operands)),
        );
        simpler
    }
}

fn with_one_simpler(exprs: &[Expr]) -> impl Iterator<Item = Vec<Expr>> {
    exprs.iter().enumerate().flat_map(move |(index, expr)| {
        expr.simpler()
            .into_iter()
            .map(move |simpler| [&exprs[..index], &[simpler], &exprs[index + 1..]].concat())
    })
}

impl Query {
    /// The same shape, and so mostly the same code, with other literals.
    pub fn redraw(&mut self, catalog: &Catalog, rng: &mut Rng) {
        let all = self
            .keys
            .iter_mut()
            .chain(&mut self.items)
            .chain([&mut self.from])
            .chain(&mut self.quals);
        all.for_each(|expr| expr.redraw(catalog, rng));
    }

    pub fn has_worker(&self) -> bool {
        self.settings.iter().any(|setting| setting.contains("parallel"))
    }

    pub fn can_spill_groups(&self) -> bool {
        !self.keys.is_empty() && self.settings.iter().any(|setting| setting.contains("work_mem"))
    }

    pub fn simpler(&self) -> Vec<Self> {
        let fewer = |exprs: &[Expr]| {
            let without =
                (0..exprs.len()).map(|index| [&exprs[..index], &exprs[index + 1..]].concat());
            without.chain(with_one_simpler(exprs)).collect_vec()
        };
        let mut simpler = Vec::new();
        simpler.extend(fewer(&self.items).into_iter().map(|items| Self { items, ..self.clone() }));
        simpler.extend(fewer(&self.quals).into_iter().map(|quals| Self { quals, ..self.clone() }));
        simpler.extend(fewer(&self.keys).into_iter().map(|keys| Self { keys, ..self.clone() }));
        simpler.extend(self.from.simpler().into_iter().map(|from| Self { from, ..self.clone() }));
        simpler
    }

    /// Statements for one transaction.
    pub fn sql(&self) -> String {
        let mut parameters = Vec::new();
        let mut list = |exprs: &[Expr], separator: &str| {
            exprs.iter().map(|each| each.sql(&mut parameters)).join(separator)
        };
        let columns = list(&[&self.keys[..], &self.items].concat(), ",\n       ");
        let mut select =
            format!("SELECT {columns}\n  FROM {}", list(std::slice::from_ref(&self.from), ""));
        if !self.quals.is_empty() {
            select += &format!("\n WHERE {}", list(&self.quals, "\n   AND "));
        }
        if !self.keys.is_empty() {
            select += &format!("\n GROUP BY {}", (1..=self.keys.len()).join(", "));
        }
        select.extend(self.limit.map(|rows| format!("\n LIMIT {rows}")));
        if !parameters.is_empty() {
            let (types, values): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
            select = format!(
                "DEALLOCATE ALL; PREPARE q({}) AS\n{select};\nEXECUTE q({})",
                types.join(", "),
                values.join(", ")
            );
        }
        format!(
            "{}{select};",
            self.settings.iter().map(|setting| format!("SET LOCAL {setting};\n")).join("")
        )
    }
}
