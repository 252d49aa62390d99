//! TPC-H, with the data, query text and answers of the `tpchgen` crate.
//!
//! Figures obtained with it are not audited TPC results.

use std::fmt::Display;
use std::io::{BufWriter, Write};

use anyhow::Result;
use postgres::Client;
use tpchgen::csv::{
    CustomerCsv, LineItemCsv, NationCsv, OrderCsv, PartCsv, PartSuppCsv, RegionCsv, SupplierCsv,
};
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen::q_and_a::{answers_sf1, queries};

use crate::workload::Query;

/// For each query, the specification's validation parameters, and its limit on rows if any.
const VALIDATION: [(&[&str], Option<u32>); 22] = [
    (&["90"], None),
    (&["15", "BRASS", "EUROPE"], Some(100)),
    (&["BUILDING", "1995-03-15"], Some(10)),
    (&["1993-07-01"], None),
    (&["ASIA", "1994-01-01"], None),
    (&["1994-01-01", "0.06", "24"], None),
    (&["FRANCE", "GERMANY"], None),
    (&["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"], None),
    (&["green"], None),
    (&["1993-10-01"], Some(20)),
    (&["GERMANY", "(0.0001 / :scale)"], None),
    (&["MAIL", "SHIP", "1994-01-01"], None),
    (&["special", "requests"], None),
    (&["1995-09-01"], None),
    (&["1996-01-01"], None),
    (&["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"], None),
    (&["Brand#23", "MED BOX"], None),
    (&["300"], Some(100)),
    (&["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"], None),
    (&["forest", "1994-01-01", "CANADA"], None),
    (&["SAUDI ARABIA"], Some(100)),
    (&["13", "31", "23", "29", "30", "18", "17"], None),
];

/// The 22 queries, `q01` to `q22`, for data of this scale factor.
pub fn queries(scale: f64) -> Vec<Query> {
    let query = |(number, (parameters, limit)): (i32, (&[&str], Option<u32>))| {
        let mut sql = single_statement(queries::query(number).expect("TPC-H has 22 queries"));
        // Backwards, or `:1` would match the start of `:10`.
        for (index, parameter) in parameters.iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), parameter);
        }
        sql = sql.replace(":scale", &scale.to_string());
        sql.extend(limit.map(|rows| format!("\nlimit {rows}")));
        Query { name: format!("q{number:02}"), sql }
    };
    (1..).zip(VALIDATION).map(query).collect()
}

/// Turns Q15's view into a CTE, and drops the precision of Q1's interval, which PostgreSQL lacks.
fn single_statement(template: &str) -> String {
    let template = template.trim().replace("day (3)", "day").replace("revenue:s", "revenue");
    let mut statements = template.split(';');
    let first = statements.next().unwrap_or_default();
    match first.strip_prefix("create view").and_then(|view| view.split_once(") as")) {
        Some((head, body)) => format!("with{head}) as ({body}){}", statements.next().unwrap_or("")),
        None => first.into(),
    }
}

/// The published answers at scale factor 1, in the order of [`queries`]: rows of trimmed values.
pub fn answers() -> impl Iterator<Item = Vec<Vec<&'static str>>> {
    (1..).map_while(answers_sf1::answer).map(|table| {
        let rows = table.lines().filter(|line| !line.trim().is_empty()).skip(1);
        rows.map(|row| row.split('|').map(str::trim).collect()).collect()
    })
}

/// Fills the tables of `workloads/tpch/schema.sql`.
pub(crate) fn generate(client: &mut Client, scale: f64) -> Result<()> {
    macro_rules! fill {
        ($table:literal, $generator:ident, $csv:ident) => {
            copy(client, $table, $generator::new(scale, 1, 1).iter().map($csv::new))
        };
    }
    fill!("region", RegionGenerator, RegionCsv)?;
    fill!("nation", NationGenerator, NationCsv)?;
    fill!("part", PartGenerator, PartCsv)?;
    fill!("supplier", SupplierGenerator, SupplierCsv)?;
    fill!("partsupp", PartSuppGenerator, PartSuppCsv)?;
    fill!("customer", CustomerGenerator, CustomerCsv)?;
    fill!("orders", OrderGenerator, OrderCsv)?;
    fill!("lineitem", LineItemGenerator, LineItemCsv)
}

fn copy(client: &mut Client, table: &str, rows: impl Iterator<Item: Display>) -> Result<()> {
    let mut copy = client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv)"))?;
    let mut buffered = BufWriter::with_capacity(1 << 16, &mut copy);
    for row in rows {
        writeln!(buffered, "{row}")?;
    }
    buffered.flush()?;
    drop(buffered);
    copy.finish()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_is_one_statement_with_no_parameter_left() {
        let queries = queries(1.0);
        assert_eq!(queries.len(), answers().count());
        for Query { name, sql } in queries {
            assert!(!sql.contains([':', ';']), "{name}: {sql}");
        }
    }
}
