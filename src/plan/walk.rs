//! One walk from a plan's root, which finds the places where a pipeline could run.

use jit_program::MOST_STAGES;
use pgrx::pg_sys::NodeTag;
use rustc_hash::FxHashSet;

use super::refusal::Refusal;
use super::sink::Consumer;
use super::source::Source;
use super::stage::{self, Action};
use crate::pg::expr::Expr;
use crate::pg::node::Node;

/// A node has at most three stages.
const MOST_NODES: usize = MOST_STAGES / 3;

/// The nodes that one pipeline would stand in for.
#[derive(Clone)]
pub struct Site {
    pub source: Source,
    /// The source's node, and then the streaming nodes above it.
    pub nodes: Vec<Node>,
    pub consumer: Option<Consumer>,
    /// The Append nodes between the last of `nodes` and the consumer.
    pub appends: Vec<Node>,
    /// What has been left out already, by its name.
    pub left: Vec<(&'static str, Refusal)>,
}

/// What a node's rows go to, unchanged.
#[derive(Clone)]
struct Destination {
    consumer: Consumer,
    refusal: Option<Refusal>,
    appends: Vec<Node>,
}

/// The sites that have some work for a loop, or a reason why they have none. No node is in two.
pub fn sites(root: Node) -> Vec<Site> {
    let (mut sites, mut pending) = (Vec::new(), vec![(root, None)]);
    // Several expressions may have the same SubPlan.
    let mut seen = FxHashSet::default();
    while let Some((top, destination)) = pending.pop() {
        if !seen.insert(top) {
            continue;
        }
        let is_append = top.tag() == NodeTag::T_Append;
        let nodes = if is_append { vec![top] } else { streaming_chain(top) };
        for &node in &nodes {
            let (inputs, passed_on) = match is_append {
                true => {
                    (node.members(), destination.clone().map(|it: Destination| it.through(node)))
                }
                false => (Vec::from_iter(node.outer()), Destination::of(node)),
            };
            // Those that come last are taken first, and then count as seen.
            let others = node.children().into_iter().map(|child| (child, None));
            let inputs = inputs.into_iter().rev().map(|input| (input, passed_on.clone()));
            pending.extend(others.chain(inputs).filter(|(child, _)| !nodes.contains(child)));
        }
        match nodes[0].tag() {
            // An Append that a streaming node pulls from still has members with sites of their own.
            NodeTag::T_Append if is_append => {}
            _ => sites.extend(Site::new(nodes, destination)),
        }
    }
    sites
}

/// `top` and the nodes below it that one loop can stand in for, from the bottom up.
fn streaming_chain(top: Node) -> Vec<Node> {
    let below = |&node: &Node| {
        node.outer()
            .filter(|outer| stage::is_streaming(node) && node.is_stock() && outer.is_stock())
    };
    let mut nodes = Vec::from_iter(std::iter::successors(Some(top), below).take(MOST_NODES));
    nodes.reverse();
    nodes
}

impl Destination {
    fn of(node: Node) -> Option<Self> {
        let consumer = Consumer::of(node)?;
        Some(Self { consumer, refusal: consumer.refusal(), appends: Vec::new() })
    }

    fn through(mut self, append: Node) -> Self {
        if !append.is_stock() {
            self.refusal = Some(Refusal::Wrapped);
        }
        self.appends.push(append);
        self
    }
}

impl Site {
    fn new(nodes: Vec<Node>, destination: Option<Destination>) -> Option<Self> {
        let source = Source::of(nodes[0]);
        let mut site =
            Self { source, nodes, consumer: None, appends: Vec::new(), left: Vec::new() };
        match destination {
            // A pulled row has already cost most of what the sieve could save.
            Some(Destination { consumer: Consumer::HashJoin(_), .. }) if !site.reads_pages() => {}
            Some(Destination { consumer, refusal: Some(refusal), .. }) => {
                site.left.push((consumer.name(), refusal));
            }
            Some(Destination { consumer, appends, .. }) => {
                (site.consumer, site.appends) = (Some(consumer), appends);
            }
            None => {}
        }
        if let Some(refusal) = site.obstacle().filter(|_| site.has_work()) {
            site.left = vec![("node", refusal)];
        }
        (site.has_work() || !site.left.is_empty()).then_some(site)
    }

    /// The node that is routed to the pipeline.
    pub fn top(&self) -> Node {
        self.nodes[self.nodes.len() - 1]
    }

    /// How many rows its source has, if that is known and they are read only once.
    pub fn known_rows(&self) -> Option<u64> {
        match self.source {
            Source::HeapPages(heap) if !self.top().may_be_rescanned() => heap.known_rows(),
            _ => None,
        }
    }

    pub fn reads_pages(&self) -> bool {
        matches!(self.source, Source::HeapPages(_))
    }

    /// Whether a pipeline may take these nodes over, and could gain by it.
    pub fn is_open(&self) -> bool {
        self.has_work() && self.obstacle().is_none()
    }

    fn obstacle(&self) -> Option<Refusal> {
        if !self.top().is_stock() {
            return Some(Refusal::Wrapped);
        }
        self.top().is_asynchronous().then_some(Refusal::Asynchronous)
    }

    /// Projecting a pulled row and returning it is what the node does as fast by itself.
    fn has_work(&self) -> bool {
        let pays = |(action, _): (Action, Expr)| match action {
            Action::Recheck => false,
            Action::Filter => true,
            Action::Project(_) => self.reads_pages(),
        };
        self.consumer.is_some() || self.actions().any(pays)
    }

    /// What its nodes do to each row, in order.
    pub fn actions(&self) -> impl Iterator<Item = (Action, Expr)> {
        let above = self.nodes[1..].iter().flat_map(|&node| stage::actions_of(node));
        stage::actions_of_source(self.source).into_iter().chain(above)
    }

    /// The expressions that the pipeline would take the place of.
    pub fn expressions(&self) -> impl Iterator<Item = Expr> {
        let transitions = match self.consumer {
            Some(Consumer::Agg(agg)) => agg.transitions(),
            _ => None,
        };
        self.actions().map(|(_, expr)| expr).chain(transitions)
    }
}
