//! One walk from a plan's root, which finds the places where a pipeline or a stand-in could run.

use jit_program::MOST_COUNTERS;
use pgrx::pg_sys::NodeTag;
use rustc_hash::FxHashSet;

use super::refusal::Refusal;
use super::sink::Consumer;
use super::source::Source;
use super::stage;
use crate::pg::expr::Expr;
use crate::pg::node::Node;
use crate::pg::node::hash_join::HashJoin;
use crate::pg::node::join::Join;
use crate::pg::node::sort::Sort;
use crate::pg::node::stand_in::Role;

/// A node takes at most four counters, and the sink one.
const MOST_NODES: usize = (MOST_COUNTERS - 1) / 4;

/// The nodes that one pipeline would stand in for.
#[derive(Clone)]
pub struct Site {
    pub source: Source,
    /// The source's node, and then the streaming nodes above it.
    pub nodes: Vec<Node>,
    pub consumer: Option<Consumer>,
    /// The node that would have been its consumer, but for a reason in `left`.
    pub refused: Option<Node>,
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

/// A node that the walk has yet to visit.
struct Pending {
    top: Node,
    destination: Option<Destination>,
}

/// What can be done for a plan.
#[derive(Default)]
pub struct Findings {
    /// Those that have some work for a loop, or a reason why they have none. No node is in two.
    pub sites: Vec<Site>,
    pub stand_ins: Vec<(Node, Role)>,
}

pub fn walk(root: Node) -> Findings {
    let (mut findings, mut pending) =
        (Findings::default(), vec![Pending { top: root, destination: None }]);
    // Several expressions may have the same SubPlan.
    let mut seen = FxHashSet::default();
    while let Some(visit @ Pending { top, .. }) = pending.pop() {
        if !seen.insert(top) {
            continue;
        }
        let nodes = streaming_chain(top);
        for &node in &nodes {
            findings
                .stand_ins
                .extend(Role::of(node).filter(|_| node.is_stock()).map(|it| (node, it)));
            let others = node.children().into_iter().map(|top| Pending { top, destination: None });
            let inputs = visit.inputs_of(node).into_iter().rev();
            // Those that come last are taken first, and then count as seen.
            pending.extend(others.chain(inputs).filter(|child| !nodes.contains(&child.top)));
        }
        if top.tag() != NodeTag::T_Append {
            findings.sites.extend(Site::new(nodes, visit.destination));
        }
    }
    findings
}

/// Whether a node of its kind can be in a pipeline at all.
pub fn is_fusible(node: Node) -> bool {
    stage::is_streaming(node)
        || Source::of(node).scan().is_some()
        || !Consumer::all_of(node).is_empty()
}

impl Pending {
    /// The nodes whose rows are consumed for one of its chain, if there are any, and where they go.
    fn inputs_of(&self, node: Node) -> Vec<Self> {
        let destination = self.destination.clone().filter(|_| node == self.top);
        let consumers = match (Sort::new(node), destination) {
            (_, destination) if node.tag() == NodeTag::T_Append => {
                let destination = destination.map(|it| it.through(node));
                let member = |top| Self { top, destination: destination.clone() };
                return node.members().into_iter().map(member).collect();
            }
            (Some(sort), Some(Destination { consumer: Consumer::Agg(agg), .. }))
                if agg.input() == node =>
            {
                vec![Consumer::BelowSort(agg, sort)]
            }
            _ => Consumer::all_of(node),
        };
        let input = |consumer: Consumer| {
            let destination =
                Destination { consumer, refusal: consumer.refusal(), appends: Vec::new() };
            Some(Self { top: consumer.input()?, destination: Some(destination) })
        };
        consumers.into_iter().filter_map(input).collect()
    }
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
        let mut site = Self {
            source,
            nodes,
            consumer: None,
            refused: None,
            appends: Vec::new(),
            left: Vec::new(),
        };
        match destination {
            Some(Destination { consumer, refusal: Some(refusal), .. }) => {
                site.left.push((consumer.name(), refusal));
                site.refused = Some(consumer.node());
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

    /// The nodes from one position to another. Above zero, the first is a hash join in its batches.
    pub fn part(&self, first: usize, last: usize) -> Self {
        let join = HashJoin::new(self.nodes[first]).filter(|_| first > 0);
        let source = join.map_or(self.source, Source::Batch);
        let part = Self { source, nodes: self.nodes[first..=last].into(), ..self.clone() };
        if last + 1 < self.nodes.len() {
            Self { consumer: None, appends: Vec::new(), ..part }
        } else {
            part
        }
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
        let reads_pages = matches!(self.source, Source::HeapPages(_));
        !self.returns_every_row()
            || (reads_pages && self.working_nodes().any(|node| node.projection().is_some()))
    }

    /// Whether it could do no more than project each row of its source.
    pub fn returns_every_row(&self) -> bool {
        let changes_rows = |node: Node| Join::new(node).is_some() || node.qual().is_some();
        self.consumer.is_none() && !self.working_nodes().any(changes_rows)
    }

    /// Its nodes, without one that it only pulls rows from.
    fn working_nodes(&self) -> impl Iterator<Item = Node> {
        let is_only_pulled = matches!(self.source, Source::Pull(pull) if pull.scan.is_none());
        self.nodes.iter().copied().skip(is_only_pulled.into())
    }

    /// The nodes whose work the pipeline would do, up to that of its sink.
    pub fn members(&self) -> impl Iterator<Item = Node> {
        self.working_nodes().chain(self.consumer.map(Consumer::node))
    }

    /// The expressions that the pipeline would take the place of.
    pub fn expressions(&self) -> impl Iterator<Item = Expr> {
        let of_consumer = self.consumer.into_iter().flat_map(Consumer::expressions);
        self.working_nodes().flat_map(stage::expressions_of).chain(of_consumer)
    }
}
