//! The results as an SVG chart: a panel of bars for each row that has something to compare.

use crate::results::{Results, show};
use crate::rows::Row;

const PANEL_WIDTH: usize = 470;
const LABEL_WIDTH: usize = 160;
const BAR_WIDTH: f64 = 200.0;
const LINE: usize = 18;
/// A title, up to three bars, and a gap.
const PANEL_HEIGHT: usize = 5 * LINE;

pub(crate) fn render(rows: &[Row], results: &Results) -> String {
    let panels: Vec<_> = rows.iter().filter_map(|row| panel(row, results)).collect();
    let (width, height) = (
        2 * PANEL_WIDTH,
        panels.len().div_ceil(2) * PANEL_HEIGHT + LINE,
    );
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='12' fill='#1f2328'>\n\
         <title>soft-urma against its peers</title>\n\
         <rect width='{width}' height='{height}' fill='#fff'/>\n"
    );
    for (index, panel) in panels.iter().enumerate() {
        let (x, y) = (12 + index % 2 * PANEL_WIDTH, 24 + index / 2 * PANEL_HEIGHT);
        svg += &format!("<g transform='translate({x} {y})'>\n{panel}</g>\n");
    }
    svg + "</svg>\n"
}

fn panel(row: &Row, results: &Results) -> Option<String> {
    results.spread(row.ours)?;
    let bars: Vec<_> = row
        .figures()
        .filter_map(|figure| Some((figure.label, results.spread(figure)?.median)))
        .collect();
    bars.get(1)?;
    let longest = bars
        .iter()
        .map(|&(_, value)| value)
        .fold(f64::MIN_POSITIVE, f64::max);
    let better = if row.is_higher_better() {
        "higher"
    } else {
        "lower"
    };
    let mut svg = format!(
        "<text><tspan font-weight='bold'>{}</tspan> ({better} is better)</text>\n",
        row.work
    );
    for (index, (label, value)) in bars.into_iter().enumerate() {
        let (y, length) = (
            (index + 1) * LINE,
            (value / longest * BAR_WIDTH).ceil() as usize,
        );
        let colour = if index == 0 { "#0969da" } else { "#afb8c1" };
        svg += &format!(
            "<text x='{}' y='{y}' text-anchor='end'>{label}</text>\
             <rect x='{LABEL_WIDTH}' y='{}' width='{length}' height='14' fill='{colour}'/>\
             <text x='{}' y='{y}'>{} {}</text>\n",
            LABEL_WIDTH - 6,
            y - 11,
            LABEL_WIDTH + length + 6,
            show(value),
            row.unit
        );
    }
    Some(svg)
}
