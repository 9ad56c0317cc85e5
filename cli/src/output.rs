//! Text from devices and files stays text, in a terminal and in a spreadsheet.

use std::fmt::Write;

use fyber_gateway::Value;

/// `text` with escapes for whatever could move a terminal's cursor or reorder its line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` with an apostrophe wherever a spreadsheet would start a formula. That includes the
/// places where one that expects another separator would start a cell. Control characters other
/// than tabs and line ends are escaped.
pub fn inert(text: &str) -> String {
    let mut cell = String::with_capacity(text.len());
    let mut at_start = true;
    for c in text.chars() {
        if at_start && "=+-@＝＋－＠".contains(c) {
            cell.push('\'');
        }
        if c.is_control() && !"\t\r\n".contains(c) {
            cell.extend(c.escape_default());
        } else {
            cell.push(c);
        }
        let is_padding = c.is_whitespace() || c == '"';
        at_start = ";\t\r\n".contains(c) || at_start && is_padding;
    }
    cell
}

/// A number in the fewest digits that give it back exactly, or text as `guard` leaves it.
pub fn value_text(value: &Value, guard: fn(&str) -> String) -> String {
    match value {
        Value::Text(text) => guard(text),
        other => serde_json::to_string(other).unwrap_or_default(),
    }
}

/// Such as `1 device` or `3 devices`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A span of time, rounded to its largest useful unit.
pub fn span(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", (seconds + 30) / 60),
        7200..172_800 => format!("{} h", (seconds + 1800) / 3600),
        _ => format!("{} days", (seconds + 43_200) / 86_400),
    }
}

/// Lines up rows that may come in several batches. A column grows, but never shrinks.
#[derive(Debug, Default)]
pub struct Columns {
    widths: Vec<usize>,
    /// Until they have been printed.
    headings: Vec<String>,
}

impl Columns {
    /// One long cell pushes its own row aside, not every row.
    const MAX_WIDTH: usize = 40;

    /// Columns whose first batch begins with `headings`.
    pub fn with_headings<const N: usize>(headings: [&str; N]) -> Self {
        Self { widths: Vec::new(), headings: headings.map(str::to_owned).into() }
    }

    /// A line for each row, its cells made [`printable`].
    pub fn align<const N: usize>(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> String {
        let headings = std::mem::take(&mut self.headings).try_into().ok();
        let rows: Vec<_> =
            headings.into_iter().chain(rows).map(|row| row.map(|cell| printable(&cell))).collect();
        self.widths.resize(N, 0);
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().min(Self::MAX_WIDTH).max(*width);
            }
        }
        let mut text = String::new();
        for row in &rows {
            for (width, cell) in self.widths.iter().zip(row) {
                let _ = write!(text, "{cell:width$}  ");
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_characters() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_spreadsheet_gets_no_formula_but_keeps_negative_numbers() {
        for (text, cell) in [
            ("=1+1", "'=1+1"),
            (" \t@SUM(A1)", " \t'@SUM(A1)"),
            ("a;\"=1\n+2", "a;\"'=1\n'+2"),
            ("boiler-1", "boiler-1"),
        ] {
            assert_eq!(value_text(&Value::Text(text.into()), inert), cell);
        }
        assert_eq!(value_text(&Value::Float(-45.93), inert), "-45.93");
    }
}
