//! `cargo xtask chart`: draws the performance page's table, so that its figures are typed once.

use std::fmt::Write;

use anyhow::{Context, Result};
use xshell::Shell;

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";

/// The columns to draw, each with its colour.
const SERIES: [(&str, &str); 2] =
    [("Times the best peer", "#1f77b4"), ("Times hand-written", "#e08214")];
const TICKS: [f64; 8] = [0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0];
const TOP: usize = 56;
const ROW: usize = 24;

pub(crate) fn run(sh: &Shell, _: &[String]) -> Result<()> {
    Ok(sh.write_file(CHART, draw(&sh.read_file(PAGE)?)?)?)
}

/// A bar for each ratio in the first table, from 1 on a logarithmic scale.
fn draw(page: &str) -> Result<String> {
    let is_row = |line: &&str| line.starts_with('|');
    let rows = page.lines().skip_while(|line| !is_row(line)).take_while(is_row);
    let rows: Vec<Vec<&str>> = rows.map(|row| row.split('|').map(str::trim).collect()).collect();
    let [heads, _rule, rows @ ..] = &rows[..] else { anyhow::bail!("{PAGE} has no table") };
    let (bottom, x) = (TOP + ROW * rows.len(), |ratio: f64| 360.0 + 70.0 * ratio.log2());

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 700 {}' font-family='sans-serif' \
         font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n",
        bottom + 10
    );
    for (tick, x) in TICKS.map(|tick| (tick, x(tick))) {
        let colour = if tick == 1.0 { "black" } else { "#ddd" };
        writeln!(svg, "<path d='M{x} {TOP}V{bottom}' stroke='{colour}'/>")?;
        writeln!(svg, "<text x='{x}' y='{}' text-anchor='middle'>{tick}×</text>", TOP - 8)?;
    }
    for (row, y) in rows.iter().zip((TOP + 16..).step_by(ROW)) {
        let name = row[1].replace('&', "&amp;").replace('<', "&lt;");
        writeln!(svg, "<text x='130' y='{y}' text-anchor='end'>{name}</text>")?;
    }
    for (series, (title, colour)) in SERIES.into_iter().enumerate() {
        let column = heads.iter().position(|head| head.starts_with(title));
        let column = column.with_context(|| format!("the table has no column `{title}`"))?;
        writeln!(svg, "<g fill='{colour}' font-size='10'>")?;
        writeln!(svg, "<text x='{}' y='20' font-size='14'>■ {title}</text>", 200 + 200 * series)?;
        for (row, y) in rows.iter().zip((TOP + 2 + 10 * series..).step_by(ROW)) {
            let Some(figure) = row.get(column).and_then(|cell| cell.split_whitespace().next())
            else {
                continue;
            };
            let ratio: f64 = figure.parse().with_context(|| format!("`{figure}` is no ratio"))?;
            let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
            writeln!(svg, "<path d='M{left:.0} {y}H{right:.0}v9H{left:.0}z'/>")?;
            writeln!(svg, "<text x='{:.0}' y='{}'>{figure}</text>", right + 4.0, y + 8)?;
        }
        writeln!(svg, "</g>")?;
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_chart_shows_the_current_table() {
        let drawn = super::draw(include_str!("../../docs/performance.md")).unwrap();
        let saved = include_str!("../../docs/performance.svg");
        assert!(drawn.lines().eq(saved.lines()), "run `cargo xtask chart`");
    }
}
