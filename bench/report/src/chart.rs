//! The SVG chart: a panel for each platform, and a stacked bar for each implementation.

use std::fmt::Write;

use crate::Result;
use crate::results::{Line, PAIRS, PLATFORMS, Results};

const MARGIN: f64 = 16.0;
const PANEL_WIDTH: f64 = 460.0;
const LABEL_WIDTH: f64 = 180.0;
const LONGEST_BAR: f64 = 220.0;
const ROW: f64 = 17.0;
const GAP: f64 = 9.0;
const FYBER_COLOURS: [&str; 3] = ["#08519c", "#3182bd", "#85bcdd"];
const PEER_COLOURS: [&str; 3] = ["#636363", "#969696", "#c9c9c9"];

pub fn draw(results: &Results) -> Result<String> {
    let mut body = String::new();
    legend(&mut body)?;
    let mut top = MARGIN + 2.0 * ROW;
    for row in PLATFORMS.chunks(2) {
        let mut bottom = top;
        for (column, &platform) in row.iter().enumerate() {
            let left = MARGIN + PANEL_WIDTH * column as f64;
            bottom = bottom.max(panel(&mut body, results, platform, left, top)?);
        }
        top = bottom + GAP;
    }
    let width = 2.0 * (PANEL_WIDTH + MARGIN);
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top}" width="{width}" font-family="sans-serif" font-size="11" fill="#222">
<title>Key generation, encapsulation and decapsulation: Fyber beside ML-KEM</title>
<rect width="100%" height="100%" fill="#fff"/>
{body}</svg>
"##
    ))
}

fn legend(svg: &mut String) -> Result<()> {
    let baseline = MARGIN + 10.0;
    for (i, operation) in ["keygen", "encaps", "decaps"].into_iter().enumerate() {
        let x = MARGIN + 84.0 * i as f64;
        block(svg, x, MARGIN, 12.0, FYBER_COLOURS[i])?;
        block(svg, x + 12.0, MARGIN, 12.0, PEER_COLOURS[i])?;
        text(svg, x + 29.0, baseline, "", operation)?;
    }
    let caveats = "Shorter is better. Fyber's TurboSHAKE has half of SHAKE's rounds, \
                   and Fyber-864 is weaker than ML-KEM-1024.";
    text(svg, MARGIN + 270.0, baseline, "", caveats)
}

/// Returns the panel's lower edge.
fn panel(
    svg: &mut String,
    results: &Results,
    (platform, title, unit): (&str, &str, &str),
    left: f64,
    top: f64,
) -> Result<f64> {
    let contests = PAIRS.iter().map(|&pair| results.contest(platform, pair));
    let contests = contests.collect::<Result<Vec<_>>>()?;
    let longest = contests.iter().flatten().map(|line| line.total()).fold(0.0, f64::max);
    text(
        svg,
        left,
        top + 10.0,
        r#" font-size="13" font-weight="bold""#,
        &format!("{title}, {unit}"),
    )?;
    let mut y = top + ROW + GAP / 2.0;
    for lines in contests {
        for line in lines {
            bar(svg, line, left + LABEL_WIDTH, y, LONGEST_BAR / longest)?;
            y += ROW;
        }
        y += GAP;
    }
    Ok(y)
}

fn bar(svg: &mut String, line: &Line, mut x: f64, y: f64, scale: f64) -> Result<()> {
    let (colours, weight) = if line.is_fyber() {
        (FYBER_COLOURS, r#" font-weight="bold""#)
    } else {
        (PEER_COLOURS, "")
    };
    text(svg, x - 6.0, y + 10.0, &format!(r#" text-anchor="end"{weight}"#), &line.title())?;
    for (cost, colour) in line.costs("").into_iter().flatten().zip(colours) {
        block(svg, x, y, cost * scale, colour)?;
        x += cost * scale;
    }
    text(svg, x + 5.0, y + 10.0, weight, &line.show(line.total()))
}

fn block(svg: &mut String, x: f64, y: f64, width: f64, colour: &str) -> Result<()> {
    Ok(writeln!(
        svg,
        r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="12" fill="{colour}"/>"#
    )?)
}

fn text(svg: &mut String, x: f64, y: f64, attributes: &str, content: &str) -> Result<()> {
    Ok(writeln!(svg, r#"<text x="{x:.1}" y="{y}"{attributes}>{content}</text>"#)?)
}
