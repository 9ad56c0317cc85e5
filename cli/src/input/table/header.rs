//! Finds the row of column names, and the column that has none.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::rows::{Row, usual_width};
use crate::input::text::has_word;
use crate::input::time::{TIME_WORDS, is_time};

/// A table's own count of its rows, or of time, stands under a heading such as these.
const COUNTERS: &[&str] = &[
    "count", "counter", "id", "index", "millis", "minutes", "ms", "n", "no", "nr", "reading",
    "record", "row", "s", "sample", "sec", "second", "seconds", "seq", "t", "time",
];
/// No table has this many rows, and Unix time passed it in 1973.
const MAX_ROW_NUMBER: u64 = 100_000_000;

/// Tells the header from the titles, export details and group names above it.
pub(super) fn find_header(rows: &[Row], expected: &[&str]) -> Option<(usize, Row)> {
    let (width, _) = usual_width(rows.iter().map(Row::width));
    let (filled, _) = usual_width(rows.iter().map(Row::filled));
    let candidates = || rows.iter().map(|row| as_header(row, width)).enumerate();
    let is_data =
        |row: &Row| row.has_figures() && 2 * row.filled() > filled && !row.cell(0).starts_with('#');
    // A title may happen to have a word for each column.
    let rank = |(at, row): &(usize, Row)| {
        (row.has_figures(), Reverse(row.filled()), Reverse(rows[*at].filled()))
    };
    // Of equal rows, the second holds units.
    candidates()
        .filter(|(_, row)| {
            row.has_label(expected) && (!row.has_figures() || row.filled() >= filled)
        })
        .min_by_key(rank)
        .or_else(|| candidates().take_while(|(_, row)| !is_data(row)).min_by_key(rank))
}

/// Some loggers separate their column names by spaces, and their data by tabs.
fn as_header(row: &Row, width: usize) -> Row {
    let words: Vec<_> = row.cell(0).split_whitespace().map(Box::from).collect();
    let spaced = row.width() == 1 && words.len() == width;
    Row { cells: if spaced { words } else { row.cells.clone() }, ..*row }
}

/// The first cells, if they could be the row numbers of R or pandas.
pub(super) fn row_numbers(rows: &[Row]) -> Option<Vec<u64>> {
    let mut seen = HashSet::new();
    let number =
        |row: &Row| row.cell(0).parse().ok().filter(|&n| n < MAX_ROW_NUMBER && seen.insert(n));
    rows.iter().map(number).collect()
}

/// Whether each row has one cell more than the header because it begins with its number. The last
/// column may as well be the one without a name, or a decimal comma may have split a cell, so this
/// takes evidence, unless it `is_known`.
pub(super) fn lacks_first_name(header: &Row, rows: &[Row], separator: u8, is_known: bool) -> bool {
    let is_wider = rows.iter().all(|row| row.cells.len() == header.cells.len() + 1)
        && rows.iter().any(|row| row.width() > header.width());
    let (true, Some(numbers), Some(first)) = (is_wider, row_numbers(rows), rows.first()) else {
        return false;
    };
    if is_known || rows.iter().all(|row| row.is_quoted_as_by_r) {
        return true;
    }
    let has_a_point =
        |row: &Row| row.cells.iter().any(|it| it.contains('.') && it.parse::<f64>().is_ok());
    if separator == b',' && !rows.iter().any(has_a_point) {
        return false;
    }
    let times = (0..header.width()).filter(|&at| has_word(header.cell(at), TIME_WORDS));
    let mut shifts = times.map(|at| (is_time(first.cell(at)), is_time(first.cell(at + 1))));
    if let Some((_, is_shifted)) = shifts.find(|(here, next)| here != next) {
        return is_shifted;
    }
    let counts_itself = has_word(header.cell(0), COUNTERS)
        && rows.iter().any(|row| row.cell(1).contains(['.', ',']));
    numbers[0] <= 1 && numbers.is_sorted_by(|a, b| a + 1 == *b) && !counts_itself
}
