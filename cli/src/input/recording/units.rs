//! The row of units that loggers put below the column names.

use std::sync::Arc;

use fyber_proto::MAX_UNIT;

use crate::input::Remarks;
use crate::input::number::Spelling;
use crate::input::table::{Row, Table};
use crate::input::text::has_word;
use crate::input::time::{TIME_WORDS, is_time};
use crate::input::zone::Zone;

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
    let above = |wanted: fn(&str) -> bool| {
        (0..units.len()).filter(move |&at| !first.cell(at).is_empty() && wanted(data.cell(at)))
    };
    let is_a_format = |at| {
        (at == 0 || has_word(table.name(at), TIME_WORDS))
            && !first.cell(at).contains(char::is_numeric)
            || Zone::named_in(first.cell(at)).is_some()
    };
    let above_numbers = || above(|cell| Spelling::of(cell) != Spelling::Text);
    let known = above_numbers().filter(|&at| is_unit(first.cell(at))).count();
    if !above(is_time).any(is_a_format) && (known == 0 || 2 * known < first.filled()) {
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
    let bare = text.trim_matches(['[', ']', '(', ')']);
    PLAIN_UNITS.contains(&bare.split('/').next().unwrap_or(bare))
        || bare.starts_with(['°', '%', 'µ'])
        || text.starts_with('[')
}
