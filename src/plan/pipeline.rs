//! A site whose expressions have been read.

use super::refusal::Refusal;
use super::sink::Sink;
use super::source::Source;
use super::stage::{self, Action, Stage};
use super::walk::Site;
use crate::pg::expr::Expr;
use crate::pg::node::scan::Scan;
use crate::pg::step::Kind;

pub struct Pipeline {
    pub source: Source,
    pub stages: Vec<Stage>,
    pub sink: Sink,
    /// What reading has shown cannot go into the loop, by its name.
    pub left: Vec<(&'static str, Refusal)>,
}

impl Pipeline {
    pub fn at(site: &Site) -> Self {
        let Site { source, ref nodes, .. } = *site;
        let mut stages = Vec::from_iter(Stage::all_of(
            nodes[0],
            source.scan(),
            stage::actions_of_source(source),
        ));
        for &node in &nodes[1..] {
            stages.extend(Stage::all_of(node, Scan::new(node), stage::actions_of(node)));
        }
        let refused = |stage: &Stage| Some((stage.name(), *stage.body.steps.as_ref().err()?));
        let left = stages.iter().filter_map(refused).collect();
        let mut pipeline = Self { source, stages, sink: Sink::Return, left };
        if let Some(consumer) = site.consumer {
            match consumer.sink() {
                Ok(sink) => pipeline.sink = sink,
                Err(refusal) => pipeline.left.push((consumer.name(), refusal)),
            }
        }
        pipeline
    }

    /// Whether a loop could gain anything.
    pub fn has_work(&self) -> bool {
        !matches!(self.sink, Sink::Return) || self.filters() || self.projects_from_pages()
    }

    /// Whether a qual is in the loop.
    pub fn filters(&self) -> bool {
        self.fused().any(|stage| matches!(stage.action, Action::Filter))
    }

    /// Whether rows go from their page into a projection, which gains even if all are returned.
    pub fn projects_from_pages(&self) -> bool {
        matches!(self.source, Source::HeapPages(_))
            && self.fused().any(|stage| matches!(stage.action, Action::Project(_)))
    }

    fn fused(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().filter(|stage| stage.body.steps.is_ok())
    }

    /// The expressions whose steps are in the loop, if there is to be one.
    pub fn fused_expressions(&self) -> impl Iterator<Item = Expr> {
        let transitions = match &self.sink {
            Sink::Aggregate(aggregate) => Some(aggregate.transitions.expr),
            _ => None,
        };
        self.fused().map(|stage| stage.body.expr).chain(transitions).filter(|_| self.has_work())
    }

    /// How many of the source's columns it takes to cover those that the loop reads.
    pub fn source_width(&self) -> usize {
        let mut columns = Vec::new();
        let is_projected = self.stages.iter().any(|stage| {
            columns.extend(stage.body.columns());
            matches!(stage.action, Action::Project(_))
        });
        if !is_projected {
            columns.extend(self.sink.columns());
        }
        columns.into_iter().max().map_or(0, |last| last + 1)
    }

    /// What is in the loop, for `jit_provider.explain()`.
    pub fn describe(&self) -> Vec<String> {
        let (mut notes, mut clauses) = (Vec::new(), 1..);
        for stage in self.fused() {
            let steps = stage.body.steps.iter().flat_map(|steps| &steps.steps);
            match stage.action {
                Action::Filter => {
                    let ends = steps.filter(|step| matches!(step.kind, Kind::Qual { .. }));
                    notes.extend(ends.zip(&mut clauses).map(|(_, n)| format!("pushed clause {n}")));
                }
                _ => notes.push(format!("fused {}", stage.name())),
            }
        }
        match self.sink {
            Sink::Return => {}
            Sink::Aggregate(_) => notes.push("fused aggregation".into()),
            Sink::Sieve(_) => notes.push("sieved for the join".into()),
        }
        notes
    }
}
