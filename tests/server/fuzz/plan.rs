//! What the output of EXPLAIN ANALYZE says, in the fields that all versions have.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

const REMOVED: [&str; 3] =
    ["Rows Removed by Filter", "Rows Removed by Join Filter", "Rows Removed by Index Recheck"];

#[derive(Default)]
pub struct Plan {
    /// A line for each node, with its rows, loops and rows removed.
    pub counts: Vec<String>,
    /// The kinds of the nodes that ran, and what they did, such as `Sort` and `spilled Sort`.
    pub features: BTreeSet<String>,
    /// The rows that all nodes handled: a measure of cost that does not vary from run to run.
    pub work: f64,
}

impl Plan {
    pub fn parse(json: &str) -> Result<Self> {
        let mut plan = Self::default();
        plan.add(&serde_json::from_str::<Value>(json)?[0]["Plan"], 0);
        Ok(plan)
    }

    fn add(&mut self, node: &Value, depth: usize) {
        let number = |field: &str| node[field].as_f64().unwrap_or(0.0);
        let (rows, loops, removed) =
            (number("Actual Rows"), number("Actual Loops"), REMOVED.map(number));
        let kind =
            ["Strategy", "Node Type"].iter().filter_map(|field| node[field].as_str()).join(" ");
        self.counts
            .push(format!("{:depth$}{kind}: rows={rows} loops={loops} removed={removed:?}", ""));
        self.work += loops * (1.0 + rows + removed.iter().sum::<f64>());

        if loops > 0.0 {
            if node["Sort Space Type"] == "Disk"
                || number("Hash Batches").max(number("HashAgg Batches")) > 1.0
            {
                self.features.insert(format!("spilled {kind}"));
            }
            if node["Grouping Sets"].is_array() {
                self.features.insert("Grouping Sets".into());
            }
            if number("Workers Launched") == 2.0 {
                self.features.insert("two workers".into());
            }
            self.features.extend(node["Join Type"].as_str().map(|kind| format!("{kind} join")));
            self.features.extend(node["Parent Relationship"].as_str().map(String::from));
            self.features.insert(kind);
        }
        for child in node["Plans"].as_array().into_iter().flatten() {
            self.add(child, depth + 1);
        }
    }
}
