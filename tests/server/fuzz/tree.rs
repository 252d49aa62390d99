//! SQL as trees, which can be given new literals, made smaller, and written out.

use fastrand::Rng;
use itertools::Itertools;
use testbed::sql::literal;

use super::catalog::{Catalog, Pool, TYPES, Type};

/// The type of a whole SELECT, which shrinking may replace with any SELECT inside it.
pub const SELECT: Type = "select";
/// The type of an item of FROM, so that shrinking may replace a join with one of its sides.
pub const FROM_ITEM: Type = "from item";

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
    /// A keyword and its list, of which shrinking may drop any item. Without items it is left out.
    Clause {
        keyword: &'static str,
        separator: &'static str,
        items: Vec<Expr>,
    },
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

/// The type and the value of `$1`, `$2` and so on, as SQL.
pub type Parameters = Vec<(String, String)>;

impl Expr {
    pub fn form(
        ty: Type,
        template: impl Into<String>,
        operands: impl IntoIterator<Item = Self>,
    ) -> Self {
        Self { ty, node: Node::Form(template.into(), operands.into_iter().collect()) }
    }

    /// Text that shrinking leaves as it is.
    pub fn fixed(sql: impl Into<String>) -> Self {
        Self::form("", sql, [])
    }

    pub fn clause(
        keyword: &'static str,
        separator: &'static str,
        items: impl IntoIterator<Item = Self>,
    ) -> Self {
        Self {
            ty: "",
            node: Node::Clause { keyword, separator, items: items.into_iter().collect() },
        }
    }

    pub fn null(ty: Type) -> Self {
        Self::form(ty, format!("NULL::\"{ty}\""), [])
    }

    /// True of SQL without operands, such as a column.
    pub fn is_leaf(&self) -> bool {
        matches!(&self.node, Node::Form(_, operands) if operands.is_empty())
    }

    pub fn sql(&self, parameters: &mut Parameters) -> String {
        match &self.node {
            Node::Form(template, operands) => template
                .split("{}")
                .map(String::from)
                .interleave(operands.iter().map(|each| each.sql(parameters)))
                .collect(),
            Node::Clause { items, .. } if items.is_empty() => String::new(),
            Node::Clause { keyword, separator, items } => {
                format!(
                    "{keyword}{}",
                    items.iter().map(|each| each.sql(parameters)).join(separator)
                )
            }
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

    /// The same shape, and so mostly the same code, with other literals. True if any changed.
    pub fn redraw(&mut self, catalog: &Catalog, rng: &mut Rng) -> bool {
        match &mut self.node {
            Node::Form(_, parts) | Node::Clause { items: parts, .. } => {
                let mut has_changed = false;
                for part in parts {
                    has_changed |= part.redraw(catalog, rng);
                }
                has_changed
            }
            Node::Literal { value, pool, .. } => {
                std::mem::replace(value, catalog.draw(*pool, rng)) != *value
            }
        }
    }

    /// Itself with one part dropped, replaced by a part of that, or replaced by NULL.
    pub fn simpler(&self) -> Vec<Self> {
        match &self.node {
            Node::Literal { .. } => Vec::new(),
            Node::Clause { keyword, separator, items } => (0..items.len())
                .map(|index| [&items[..index], &items[index + 1..]].concat())
                .chain(with_one_simpler(items))
                .map(|items| Self::clause(keyword, separator, items))
                .collect(),
            Node::Form(template, operands) => {
                let mut simpler = match self.ty {
                    "" => Vec::new(),
                    SELECT => self.inner_selects(),
                    ty => operands.iter().filter(|each| each.ty == ty).cloned().collect(),
                };
                if TYPES.contains(&self.ty) && !template.starts_with("NULL::") {
                    simpler.push(Self::null(self.ty));
                }
                let rebuilt = |operands| Self::form(self.ty, template, operands);
                simpler.extend(with_one_simpler(operands).map(rebuilt));
                simpler
            }
        }
    }

    fn inner_selects(&self) -> Vec<Self> {
        let (Node::Form(_, parts) | Node::Clause { items: parts, .. }) = &self.node else {
            return Vec::new();
        };
        let within = |part: &Self| match part.ty {
            SELECT => vec![part.clone()],
            _ => part.inner_selects(),
        };
        parts.iter().flat_map(within).collect()
    }
}

fn with_one_simpler(exprs: &[Expr]) -> impl Iterator<Item = Vec<Expr>> {
    exprs.iter().enumerate().flat_map(move |(index, expr)| {
        expr.simpler()
            .into_iter()
            .map(move |simpler| [&exprs[..index], &[simpler], &exprs[index + 1..]].concat())
    })
}
