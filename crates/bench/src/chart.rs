//! The suites' speed-ups as a bar chart.

use itertools::Itertools;

const LABELS_WIDTH: f64 = 70.0;
const BARS_WIDTH: f64 = 420.0;
const ROW: usize = 20;
const COLOURS: [&str; 4] = ["#8fb8de", "#1f5fa0", "#e3b778", "#b5701a"];

/// One suite's geometric means, each with the name of its column.
pub struct Group {
    pub suite: String,
    pub bars: Vec<(String, f64)>,
}

/// An SVG file.
pub fn draw(groups: &[Group]) -> String {
    let longest =
        groups.iter().flat_map(|group| &group.bars).map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let x = |ratio: f64| LABELS_WIDTH + BARS_WIDTH * ratio / longest;
    let text = |x: f64, y: usize, text: &str| {
        format!(
            r#"<text x="{x:.0}" y="{}">{}</text>"#,
            y + 14,
            text.replace('&', "&amp;").replace('<', "&lt;")
        )
    };
    let (mut parts, mut y) =
        (vec![text(10.0, 6, "Speed-up over jit = off (dashed), as geometric means")], 2 * ROW);
    for Group { suite, bars } in groups {
        parts.push(text(10.0, y, suite));
        for ((name, ratio), colour) in bars.iter().zip(COLOURS.iter().cycle()) {
            let width = x(*ratio) - LABELS_WIDTH;
            parts.push(format!(r#"<rect x="{LABELS_WIDTH}" y="{y}" width="{width:.0}" height="{}" fill="{colour}"/>"#, ROW - 2));
            parts.push(text(x(ratio.max(1.0)) + 6.0, y, &format!("{ratio:.2}× {name}")));
            y += ROW;
        }
        y += ROW / 2;
    }
    parts.push(format!(
        r#"<path d="M{:.0} {}V{y}" stroke="black" stroke-dasharray="3"/>"#,
        x(1.0),
        3 * ROW / 2
    ));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"680\" height=\"{y}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        parts.iter().join("\n")
    )
}
