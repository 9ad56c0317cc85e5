//! Cuts text into rows and cells.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{MAX_COLUMNS, SAMPLE_ROWS};
use crate::input::number::Spelling;
use crate::input::text::{self, same_label};

/// In order of trust: a comma may be part of a number, while a tab hardly is.
const SEPARATORS: [u8; 4] = *b"\t;|,";

/// One row that is not empty.
#[derive(Clone, Debug)]
pub struct Row {
    pub(super) line: usize,
    pub(super) cells: Vec<Box<str>>,
    /// Whether its first cell is in quotation marks, and not every cell is, numbers included.
    pub(super) is_quoted_as_by_r: bool,
}

impl Row {
    /// The text in `column`, which is empty beyond the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell)
    }

    /// The line of the file on which the row starts.
    pub fn line(&self) -> usize {
        self.line
    }

    /// How many of its cells are not empty.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells, without empty ones at the end.
    pub(super) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether a cell looks like a number or a date.
    pub fn has_figures(&self) -> bool {
        self.cells.iter().any(|cell| is_figure(cell))
    }

    pub(super) fn has_label(&self, labels: &[&str]) -> bool {
        self.cells.iter().any(|cell| labels.iter().any(|label| same_label(cell, label)))
    }
}

fn is_figure(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().filter(|c| c.is_alphabetic()).count() <= 2
}

/// The rows of `text`, without empty ones, code fences and Excel's `sep=` line.
pub(super) fn split(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    // Valid UTF-8 in memory, with rows of any width, leaves the reader no way to fail.
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    let rows = records.filter_map(move |record| {
        // A record's position is that of the blank lines before it.
        let position = record.position()?;
        let rest = text.get(position.byte() as usize..)?;
        let start = rest.trim_start_matches('\n');
        let cells = record.iter().filter(|cell| separator != b' ' || !cell.is_empty());
        let cells: Vec<_> = cells.take(MAX_COLUMNS + 1).map(clean_cell).collect();
        let quotes_a_number = || {
            start.lines().next().is_some_and(|line| line.matches('"').count() >= 2 * cells.len())
                && cells.iter().any(|cell| Spelling::of(cell).mark().is_some())
        };
        Some(Row {
            line: position.line() as usize + rest.len() - start.len(),
            is_quoted_as_by_r: start.starts_with('"') && !quotes_a_number(),
            cells,
        })
    });
    rows.filter(|row| {
        let is_markup = ["```", "sep="].iter().any(|mark| row.cell(0).starts_with(mark));
        row.filled() > usize::from(is_markup)
    })
}

fn clean_cell(cell: &str) -> Box<str> {
    let trimmed = cell.trim();
    // `="007"` is how exports keep Excel from eating zeros; after a space, quotes are still there.
    let opening = if cell.starts_with(' ') { "\"" } else { "=\"" };
    let quoted = trimmed.strip_prefix(opening).and_then(|rest| rest.strip_suffix('"'));
    text::tidy(quoted.filter(|inner| !inner.contains('"')).unwrap_or(trimmed)).into()
}

/// The commonest number of cells in a row (the larger in a tie), and how many rows have it.
pub(super) fn usual_width(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    widths.for_each(|width| *counts.entry(width).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, rows)| rows).unwrap_or((0, 0))
}

/// The separator that cuts the most rows into the same number of cells.
pub(super) fn find_separator(text: &str, expected: &[&str]) -> u8 {
    let sample = |separator| split(text, separator).take(SAMPLE_ROWS);
    let agreement = |separator: &u8| {
        let widths = sample(*separator).map(|row| row.cells.len());
        Reverse(usual_width(widths.filter(|&width| width > 1)).1)
    };
    // The first of equals wins, so that a single column keeps its commas if it has few.
    let best = SEPARATORS.into_iter().min_by_key(agreement).unwrap_or(b',');
    if is_separated_by_spaces(&sample(best).collect::<Vec<_>>(), expected) { b' ' } else { best }
}

/// Spaces are part of names, times and numbers too. So they separate only where nothing else does,
/// in rows of several figures, below a row of several words.
fn is_separated_by_spaces(rows: &[Row], expected: &[&str]) -> bool {
    let figures = |row: &Row| row.cell(0).split(' ').filter(|word| is_figure(word)).count();
    let is_spaced = |row: &&Row| row.cells.len() == 1 && row.cell(0).contains(' ');
    let is_data = |row: &&Row| {
        let words: Vec<_> = row.cell(0).split_whitespace().collect();
        let ends_in_a_fraction = words.last().is_some_and(|it| is_figure(it) && it.contains('.'));
        (2 * figures(row) > words.len() || ends_in_a_fraction)
            && Spelling::of(row.cell(0)) == Spelling::Text
    };
    !rows.iter().any(|row| row.has_label(expected))
        && rows.iter().filter(is_spaced).any(|row| figures(row) == 0)
        && rows.iter().filter(is_spaced).filter(is_data).count()
            > rows.iter().filter(|row| row.cells.len() > 1).count()
}
