//! What goes into a scan's loop, what stays with PostgreSQL, and why.

use jit_kernels::groups::LONGEST_KEY;
use jit_program::Storage;

use super::Sink;
use crate::decode::scan::{Aggregation, Pipeline, Sifting, key_words};
use crate::decode::{MOST_COMPILED_COLUMNS, lowering};
use crate::pg::agg_node::Agg;
use crate::pg::expr::Expr;
use crate::pg::hash_join::{HashJoin, Key};
use crate::pg::scan::SeqScan;
use crate::pg::step::{Kind, Step, Steps};
use crate::pg::tupdesc::Layout;

/// A loop with more is not optimised, and then no faster than its expressions one by one.
const MOST_STEPS: usize = 1000;

type Refusal = &'static str;

const NEEDS_SLOT: Refusal = "it needs the row in a slot";

pub struct Plan {
    /// Absent if nothing goes in.
    pub pipeline: Option<Pipeline>,
    /// What was left out.
    left: Vec<(&'static str, Refusal)>,
}

impl Plan {
    pub(super) fn new(scan: SeqScan, sink: Option<Sink>) -> Self {
        let mut left = Vec::new();
        let layout = scan.layout();
        let qual = part("scan", scan.qual(), &mut left, |qual| still_valid(steps(qual)?, &layout));
        if !left.is_empty() {
            return Self { pipeline: None, left };
        }
        let projection = part("projection", scan.projection(), &mut left, |projection| {
            without_slot(still_valid(steps(projection)?, &layout)?)
        });
        let is_projected = left.is_empty();
        let (mut sifting, mut aggregation) = (None, None);
        match sink {
            Some(Sink::Join(node, sieve)) => {
                // A projection that is too large to be read may be stale too.
                let is_unchecked = left.iter().any(|&(_, why)| why != NEEDS_SLOT);
                sifting = part("sieve", Some(node), &mut left, |node| match is_unchecked {
                    true => Err("its projection could not be checked"),
                    false => sift(scan, node, sieve as usize),
                });
            }
            Some(Sink::Agg(node, grouping)) => {
                aggregation = part("aggregation", Some(node), &mut left, |node| {
                    is_projected.then_some(()).ok_or("it reads the projection")?;
                    aggregate(node, grouping as usize)
                });
            }
            None => {}
        }
        let has_work =
            qual.is_some() || sifting.is_some() || projection.is_some() || aggregation.is_some();
        let pipeline = || Pipeline { layout, qual, sifting, projection, aggregation };
        Self { pipeline: has_work.then(pipeline), left }
    }

    /// For `jit_provider.explain()`.
    pub fn describe(&self, scan: SeqScan) -> String {
        let mut notes = Vec::new();
        if let Some(pipeline) = &self.pipeline {
            let clauses =
                pipeline.qual.iter().flat_map(|qual| qual.steps.split_inclusive(is_clause_end));
            for (number, clause) in
                (1..).zip(clauses.filter(|clause| clause.iter().any(is_clause_end)))
            {
                notes.push(match clause.iter().any(needs_slot) {
                    true => format!("left clause {number}: it needs the row in a slot"),
                    false => format!("pushed clause {number}"),
                });
            }
            notes.extend(pipeline.sifting.as_ref().map(|_| "sieved for the join".into()));
            notes.extend(pipeline.projection.as_ref().map(|_| "fused projection".into()));
            notes.extend(pipeline.aggregation.as_ref().map(|_| "fused aggregation".into()));
            if pipeline.only_filters()
                && pipeline.sifting.is_none()
                && !pays_to_filter(scan.estimated_selectivity())
            {
                notes.push("starts on the ordinary path: most rows are expected to pass".into());
            }
        }
        notes.extend(self.left.iter().map(|(part, why)| format!("left {part}: {why}")));
        notes.join("; ")
    }
}

/// A row that passes a loop that only filters is deformed a second time by whoever reads its slot.
pub(super) fn pays_to_filter(selectivity: f64) -> bool {
    selectivity < 0.8
}

fn part<S, T>(
    name: &'static str,
    source: Option<S>,
    left: &mut Vec<(&'static str, Refusal)>,
    admit: impl FnOnce(S) -> Result<T, Refusal>,
) -> Option<T> {
    admit(source?).map_err(|why| left.push((name, why))).ok()
}

fn is_clause_end(step: &Step) -> bool {
    matches!(step.kind, Kind::Qual { .. })
}

fn needs_slot(step: &Step) -> bool {
    matches!(
        step.kind,
        Kind::SlotHelper(_) | Kind::SystemColumn { .. } | Kind::SkipIfRepeated { .. }
    )
}

fn steps(expr: Expr) -> Result<Steps, Refusal> {
    (expr.step_count() <= MOST_STEPS).then_some(()).ok_or("it is too large")?;
    let steps = expr.steps().ok_or("it has an unknown step")?;
    let is_far = |step: &Step| step.column().is_some_and(|index| index >= MOST_COMPILED_COLUMNS);
    if steps.steps.iter().any(is_far) { Err("it reads too many columns") } else { Ok(steps) }
}

fn without_slot(steps: Steps) -> Result<Steps, Refusal> {
    if steps.steps.iter().any(needs_slot) { Err(NEEDS_SLOT) } else { Ok(steps) }
}

/// PostgreSQL raises an error at the first call of an expression whose columns have changed since
/// it was planned. Leaving such an expression out of the loop has that happen at the same row.
fn still_valid(steps: Steps, layout: &Layout) -> Result<Steps, Refusal> {
    let is_stale = |step: &Step| matches!(step.kind, Kind::Column { index, expected, .. } if !layout.has(index, expected));
    if steps.steps.iter().any(is_stale) {
        return Err("the table has changed since the statement was planned");
    }
    Ok(steps)
}

/// The rows that are left out are not projected either, which nobody must notice.
fn sift(scan: SeqScan, node: HashJoin, sieve: usize) -> Result<Sifting, Refusal> {
    let columns = scan.plain_columns().ok_or("the scan computes a column")?;
    let lowered = |Key { column, function, collation }| {
        let index = columns.get(column)?.filter(|&index| index < MOST_COMPILED_COLUMNS)?;
        Some((index, lowering(function, collation)?, collation))
    };
    let keys = node.keys().and_then(|keys| keys.into_iter().map(lowered).collect());
    Ok(Sifting { keys: keys.ok_or("a key is not a column with a native hash")?, sieve })
}

/// `groups` is the address of the `Grouping`, in which they come first.
fn aggregate(node: Agg, groups: usize) -> Result<Aggregation, Refusal> {
    let keys = node.keys();
    let is_usable = |&(index, storage): &(usize, Storage)| {
        index < MOST_COMPILED_COLUMNS && storage != Storage::CString
    };
    (key_words(&keys) <= LONGEST_KEY && keys.iter().all(is_usable))
        .then_some(())
        .ok_or("its key is too wide")?;
    let transitions = without_slot(steps(node.transitions().ok_or("it has no transitions")?)?)?;
    Ok(Aggregation { transitions, keys, groups })
}
