//! Tables of results, readable both in a terminal and as Markdown.

use comfy_table::{CellAlignment, Table, presets};

/// A table with names in its first column and figures in the others.
pub struct Report {
    caption: String,
    table: Table,
}

impl Report {
    pub fn new(suite: &str, legend: &str, header: impl IntoIterator<Item: ToString>) -> Self {
        let mut table = Table::new();
        table.load_preset(presets::ASCII_MARKDOWN);
        table.set_header(header.into_iter().map(|title| title.to_string()));
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        Self { caption: format!("## {suite}\n\n{legend}"), table }
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        self.table.add_row([name.to_owned()].into_iter().chain(cells));
    }

    pub fn print(&self) {
        println!("\n{}\n\n{}", self.caption, self.table);
    }
}

/// A time or a ratio, as a cell.
pub fn figure(value: f64) -> String {
    format!("{value:.2}")
}
