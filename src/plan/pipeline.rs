//! A site whose expressions have been read.

use super::body::Body;
use super::refusal::Refusal;
use super::sink::Sink;
use super::source::Source;
use super::stage::{Stage, Work};
use super::walk::Site;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::step::Kind;
use crate::pg::tupdesc::Layout;

pub struct Pipeline {
    pub source: Source,
    /// That of the source's rows, if they are read as stored tuples.
    pub layout: Option<Layout>,
    /// The nodes that it stands in for, from the source's up.
    pub nodes: Vec<Node>,
    pub stages: Vec<Stage>,
    pub sink: Sink,
    /// What reading has shown cannot go into the loop, by its name.
    pub left: Vec<(&'static str, Refusal)>,
}

impl Pipeline {
    pub fn at(site: &Site) -> Self {
        let (source, nodes) = (site.source, site.nodes.clone());
        let above = nodes[1..].iter().map(|&node| Stage::of_node(node));
        let stages: Result<Vec<_>, _> =
            [Stage::of_source(source)].into_iter().chain(above).collect();
        let mut pipeline = Self {
            source,
            layout: source.layout(),
            nodes,
            stages: Vec::new(),
            sink: Sink::Return,
            left: Vec::new(),
        };
        match stages {
            Ok(stages) => pipeline.stages.extend(stages.into_iter().flatten()),
            Err(refusal) => return Self { left: vec![("join", refusal)], ..pipeline },
        }
        for stage in &pipeline.stages {
            let refusals = stage.bodies().into_iter().filter_map(|body| body.steps.as_ref().err());
            pipeline.left.extend(refusals.map(|&refusal| (stage.name(), refusal)));
        }
        if let Some(consumer) = site.consumer {
            match consumer.sink() {
                Ok(sink) => pipeline.sink = sink,
                Err(refusal) => {
                    pipeline.sink = consumer.lesser_sink();
                    pipeline.left.push((consumer.name(), refusal));
                }
            }
        }
        pipeline
    }

    /// Whether a loop could gain anything.
    pub fn has_work(&self) -> bool {
        !matches!(self.sink, Sink::Return) || self.gains_on_returned_rows()
    }

    /// False if a loop gains only by what its sink keeps from the node above.
    pub fn gains_on_returned_rows(&self) -> bool {
        self.fused().any(|stage| match stage.work {
            Work::Recheck(_) => false,
            Work::Join(_) | Work::Filter(_) => true,
            Work::Project(..) => matches!(self.source, Source::HeapPages(_)),
        })
    }

    fn fused(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().filter(|stage| stage.join().is_some() || stage.bodies()[0].steps.is_ok())
    }

    /// The expressions whose steps are in the loop, if there is to be one.
    pub fn fused_expressions(&self) -> impl Iterator<Item = Expr> {
        let bodies = self.stages.iter().flat_map(Stage::bodies).chain(self.sink.bodies());
        bodies.filter(|body| body.steps.is_ok() && self.has_work()).map(|body| body.expr)
    }

    /// How many of the source's columns it takes to cover those that the loop reads.
    pub fn source_width(&self) -> usize {
        let mut columns = Vec::new();
        let is_projected = self.stages.iter().any(|stage| {
            columns.extend(stage.columns());
            matches!(stage.work, Work::Project(..))
        });
        if !is_projected {
            columns.extend(self.sink.columns());
        }
        width(columns)
    }

    /// Likewise for the inner rows of a join.
    pub fn inner_width(&self, join: Node) -> usize {
        width(self.stages.iter().filter(|stage| stage.node == join).flat_map(Stage::inner_columns))
    }

    /// The column of the source that has become this one by the time that a row reaches a stage.
    pub(super) fn source_column(&self, position: usize, column: usize) -> Option<usize> {
        self.stages[..position].iter().rev().try_fold(column, |column, stage| match &stage.work {
            Work::Project(body, _) => body.passed_on(column),
            _ => Some(column),
        })
    }

    /// What is in the loop, for `jit_provider.explain()`.
    pub fn describe(&self) -> Vec<String> {
        let (mut notes, mut clauses) = (Vec::new(), 1..);
        for stage in self.fused() {
            match &stage.work {
                Work::Filter(Body { steps: Ok(steps), .. }) => {
                    let ends =
                        steps.steps.iter().filter(|step| matches!(step.kind, Kind::Qual { .. }));
                    notes.extend(ends.zip(&mut clauses).map(|(_, n)| format!("pushed clause {n}")));
                }
                _ => notes.push(format!("fused {}", stage.name())),
            }
        }
        notes.extend(self.sink.name().map(|name| format!("fused {name}")));
        notes
    }
}

fn width(columns: impl IntoIterator<Item = usize>) -> usize {
    columns.into_iter().max().map_or(0, |last| last + 1)
}
