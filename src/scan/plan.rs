//! What goes into a scan's loop, what stays with PostgreSQL, and why.

use jit_kernels::groups::LONGEST_KEY;
use jit_program::Storage;

use super::Consumer;
use crate::decode::MOST_COMPILED_COLUMNS;
use crate::decode::scan::{Aggregation, Pipeline, key_words};
use crate::pg::expr::Expr;
use crate::pg::scan::SeqScan;
use crate::pg::step::{Kind, Step, Steps};

/// A loop with more is not optimised, and then no faster than its expressions one by one.
const MOST_STEPS: usize = 1000;

type Refusal = &'static str;

pub struct Plan {
    /// Absent if nothing goes in.
    pub pipeline: Option<Pipeline>,
    /// What was left out.
    left: Vec<(&'static str, Refusal)>,
}

impl Plan {
    pub(super) fn new(scan: SeqScan, consumer: Option<&Consumer>) -> Self {
        let mut left = Vec::new();
        let qual = part("scan", scan.qual(), &mut left, steps);
        if !left.is_empty() {
            return Self { pipeline: None, left };
        }
        let projection =
            part("projection", scan.projection(), &mut left, |expr| projection(scan, expr));
        let is_projected = left.is_empty();
        let aggregation = part("aggregation", consumer, &mut left, |consumer| {
            is_projected.then_some(()).ok_or("it reads the projection")?;
            aggregation(consumer)
        });
        let is_empty = qual.is_none() && projection.is_none() && aggregation.is_none();
        Self {
            pipeline: (!is_empty).then(|| Pipeline {
                layout: scan.layout(),
                qual,
                projection,
                aggregation,
            }),
            left,
        }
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
            notes.extend(pipeline.projection.as_ref().map(|_| "fused projection".into()));
            notes.extend(pipeline.aggregation.as_ref().map(|_| "fused aggregation".into()));
            if pipeline.only_filters() && !pays_to_filter(scan.estimated_selectivity()) {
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

fn without_slot(expr: Expr) -> Result<Steps, Refusal> {
    let steps = steps(expr)?;
    if steps.steps.iter().any(needs_slot) { Err("it needs the row in a slot") } else { Ok(steps) }
}

/// A row that starts a group is projected again on the ordinary path, which nobody must notice.
fn projection(scan: SeqScan, expr: Expr) -> Result<Steps, Refusal> {
    let steps = without_slot(expr)?;
    let calls_only_builtins = steps.steps.iter().all(|step| match step.kind {
        Kind::Call(call)
        | Kind::Distinct { call, .. }
        | Kind::NullIf { call, .. }
        | Kind::CompareRows { call, .. } => call.builtin_name().is_some(),
        Kind::Membership(list) => list.call.builtin_name().is_some(),
        Kind::CoerceViaText { .. } | Kind::Helper(_) => false,
        _ => true,
    });
    if calls_only_builtins && !scan.has_volatile_projection() {
        Ok(steps)
    } else {
        Err("it may have side effects")
    }
}

fn aggregation(consumer: &Consumer) -> Result<Aggregation, Refusal> {
    let keys = consumer.node.keys();
    let is_usable = |&(index, storage): &(usize, Storage)| {
        index < MOST_COMPILED_COLUMNS && storage != Storage::CString
    };
    (key_words(&keys) <= LONGEST_KEY && keys.iter().all(is_usable))
        .then_some(())
        .ok_or("its key is too wide")?;
    let transitions = without_slot(consumer.node.transitions().ok_or("it has no transitions")?)?;
    // The groups come first in a Grouping.
    Ok(Aggregation { transitions, keys, groups: consumer.grouping as usize })
}
