//! The row of units that loggers put below the column names.

use std::sync::Arc;

use fyber_proto::MAX_UNIT;

use crate::input::Remarks;
use crate::input::number::Spelling;
use crate::input::table::{Row, Table};
use crate::input::time::is_time;

/// Those that nothing else gives away.
const PLAIN_UNITS: [&str; 24] = [
    "A", "bar", "C", "Cel", "cm", "degC", "F", "hPa", "K", "kg", "kPa", "kW", "kWh", "lux", "m",
    "mA", "mbar", "mm", "mV", "Pa", "ppm", "s", "V", "W",
];
/// After the units, one more row may say how each column was sampled.
const MAX_ROWS: usize = 2;

/// Takes the units out of `table`, and returns one for each column.
pub(super) fn take(table: &mut Table, remarks: &mut Remarks) -> Vec<Arc<str>> {
    let mut units = vec![Arc::from(""); table.names().count()];
    let rows = table.rows();
    let has_values = |row: &Row| {
        let mut cells = (0..units.len()).map(|at| row.cell(at));
        cells.any(|cell| Spelling::of(cell) != Spelling::Text || is_time(cell))
    };
    let Some(count @ 1..) = rows.iter().take(MAX_ROWS + 1).position(has_values) else {
        return units;
    };
    let (first, data) = (&rows[0], &rows[count]);
    // Text above a number may as well be a value that is missing, but text above a time may not.
    let is_evident = |at| match (first.cell(at), data.cell(at)) {
        ("", _) => false,
        (unit, below) if Spelling::of(below) != Spelling::Text => is_unit(unit),
        (unit, below) => is_time(below) && !first.has_figures() && !unit.contains(char::is_numeric),
    };
    if !(0..units.len()).any(is_evident) {
        return units;
    }
    let place = table.place(first);
    remarks.notes.push(format!("The units are in {place}."));
    for (at, unit) in units.iter_mut().enumerate() {
        let text = first.cell(at);
        let bare = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
        match [('[', ']'), ('(', ')')].into_iter().find_map(bare).unwrap_or(text) {
            text if text.len() <= MAX_UNIT => *unit = text.into(),
            _ if is_time(data.cell(at)) => {}
            text => remarks.warnings.push(format!(
                "{place}: the unit {text:?} has more than {MAX_UNIT} bytes, and is left out"
            )),
        }
    }
    let first_line = data.line();
    table.retain(|row| row.line() >= first_line);
    units
}

fn is_unit(text: &str) -> bool {
    let is_missing = text.trim_start_matches('#').eq_ignore_ascii_case("n/a");
    PLAIN_UNITS.contains(&text)
        || !is_missing
            && text.contains(['°', '%', '/', 'µ', '[', '('])
            && !text.starts_with(|c: char| c.is_ascii_digit() || "#+-<>".contains(c))
}
