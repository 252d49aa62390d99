//! The stage that pairs each row with those of another plan.

use super::body::{Body, MOST_COMPILED_COLUMNS};
use super::refusal::Refusal;
use crate::pg::node::hash_join::{HashJoin, Key, Side, TableShape};
use crate::pg::node::join::{self, Rules};
use crate::pg::node::merge_join::{self, MergeKey};
use crate::pg::step::Slot;
use crate::pg::tupdesc::Layout;

/// The join node's own qual and projection are further stages, which read both rows.
pub struct Join {
    pub node: join::Join,
    pub rules: Rules,
    pub method: Method,
    /// Whether two rows are partners, once their keys are equal.
    pub qual: Option<Body>,
}

pub enum Method {
    Probe(Box<Probe>),
    /// Each parameter of the inner side, with the outer column that sets it.
    NestedLoop(Vec<(usize, usize)>),
    Merge(Vec<MergeKey>),
}

pub struct Probe {
    pub node: HashJoin,
    pub hashing: Hashing,
    pub clauses: Body,
    pub table: TableShape,
    pub inner: Layout,
}

/// How the rows of one side are hashed.
pub struct Hashing {
    pub keys: Vec<Key>,
    /// See [`HashJoin::hashing`]. None of them has been refused.
    pub bodies: Vec<Body>,
}

impl Hashing {
    pub(super) fn new(join: HashJoin, side: Side) -> Result<Self, Refusal> {
        let bodies = Vec::from_iter(join.hashing(side).into_iter().map(Body::of_outer));
        bodies.iter().try_for_each(Body::require_steps)?;
        Ok(Self { keys: join.keys(side).ok_or(Refusal::StalePlan)?, bodies })
    }

    /// The columns that it hashes, if hashing them once more can have no effect.
    pub fn plain_columns(&self) -> Option<Vec<usize>> {
        let is_harmless = |key: &Key| key.lowering.is_some() && !key.collation.has_to_be_loaded();
        self.keys.iter().map(|key| key.column.filter(|_| is_harmless(key))).collect()
    }
}

impl Join {
    pub(super) fn new(node: join::Join) -> Result<Self, Refusal> {
        let method = match HashJoin::new(node.node()) {
            Some(join) => Method::Probe(Box::new(Probe {
                node: join,
                hashing: Hashing::new(join, Side::Outer)?,
                clauses: Body::of_outer(join.clauses().ok_or(Refusal::UnknownStep)?),
                table: join.table_shape(),
                inner: node.inner().result_type().layout(),
            })),
            None => merge_join::keys(node.node())
                .map_or_else(|| Method::NestedLoop(node.parameters()), Method::Merge),
        };
        let join =
            Self { node, rules: node.rules(), method, qual: node.qual().map(Body::of_outer) };
        if join.handed_columns().into_iter().any(|column| column >= MOST_COMPILED_COLUMNS) {
            return Err(Refusal::TooManyColumns);
        }
        Ok(join)
    }

    pub fn probe(&self) -> Option<&Probe> {
        match &self.method {
            Method::Probe(probe) => Some(probe),
            Method::NestedLoop(_) | Method::Merge(_) => None,
        }
    }

    /// The conditions that each candidate is tested with, in order.
    pub fn conditions(&self) -> impl Iterator<Item = &Body> {
        self.probe().map(|probe| &probe.clauses).into_iter().chain(&self.qual)
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.probe().into_iter().flat_map(|probe| &probe.hashing.bodies).chain(self.conditions())
    }

    /// The outer columns that it reads.
    pub(super) fn outer_columns(&self) -> impl Iterator<Item = usize> {
        self.bodies().flat_map(|body| body.columns(Slot::Outer)).chain(self.handed_columns())
    }

    /// Those that it hands to its inner side, as parameters or as keys.
    fn handed_columns(&self) -> Vec<usize> {
        match &self.method {
            Method::NestedLoop(parameters) => {
                parameters.iter().map(|&(_, column)| column).collect()
            }
            Method::Merge(keys) => keys.iter().map(|key| key.outer).collect(),
            Method::Probe(_) => Vec::new(),
        }
    }
}
