//! Tables as spreadsheets, R and data loggers write them.

mod header;
mod rows;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::header::{find_header, lacks_first_name, row_numbers};
pub use self::rows::Row;
use self::rows::{find_separator, split};
use super::text::{self, same_label};
use super::{Place, Remarks};

/// The most bytes in a table's file.
pub const MAX_TABLE_BYTES: u64 = 128 << 20;
/// The most cells in a row.
pub const MAX_COLUMNS: usize = 1024;
/// More than a logger writes into the largest file that is read.
const MAX_CELLS: usize = 25_000_000;
/// The most bytes in a line. The parser takes eight more for each of its separators.
const MAX_LINE_BYTES: usize = 1 << 20;
/// How many rows decide the separator, and may hold the header.
const SAMPLE_ROWS: usize = 200;
/// Appended as a last line, which a quote that is never closed swallows. No decoded text has it.
const END: &str = "\0";

/// Named columns over rows of trimmed text. No cell has been taken for a number yet.
#[derive(Debug)]
pub struct Table {
    file: PathBuf,
    separator: u8,
    header: Row,
    rows: Vec<Row>,
    encoding: &'static encoding_rs::Encoding,
    ends_with_a_line: bool,
}

/// What a reader knows of its table beforehand.
#[derive(Clone, Copy, Debug)]
pub struct Expected<'a> {
    /// A row that holds one of these column names is taken for the header.
    pub names: &'a [&'a str],
    /// The most rows of data.
    pub max_rows: usize,
    /// Whether `--row-numbers` is given, if the command has it.
    pub has_row_numbers: Option<bool>,
}

impl<'a> Expected<'a> {
    /// A table of any length.
    pub fn names(names: &'a [&'a str]) -> Self {
        Self { names, max_rows: usize::MAX, has_row_numbers: None }
    }
}

impl Table {
    /// Reads a whole file.
    pub fn read(file: &Path, expected: Expected<'_>) -> Result<Self> {
        Self::from_bytes(file, text::read_bytes(file, MAX_TABLE_BYTES)?, expected)
    }

    /// As [`read`](Self::read), from bytes in memory.
    pub fn parse(file: &Path, bytes: &[u8], expected: Expected<'_>) -> Result<Self> {
        Self::from_bytes(file, bytes.to_vec(), expected)
    }

    fn from_bytes(file: &Path, bytes: Vec<u8>, expected: Expected<'_>) -> Result<Self> {
        let Expected { names: expected, max_rows, has_row_numbers } = expected;
        let (text, encoding) = text::decode(file, &bytes)?;
        drop(bytes);
        let ends_with_a_line = text.ends_with('\n');
        let text = text + "\n" + END;
        if let Some(at) = text.lines().position(|line| line.len() > MAX_LINE_BYTES) {
            bail!("{}: longer than {MAX_LINE_BYTES} bytes", Place { file, line: at + 1 });
        }
        let separator = find_separator(&text, expected);
        // A row takes many times its size in memory, so rows and cells are counted before any is kept. This
        // leaves room for titles, and for a repeated header above every row.
        let too_long = || format!("{} has more than {max_rows} rows; split it", file.display());
        let most = max_rows.saturating_mul(2).saturating_add(SAMPLE_ROWS);
        if text.len() > MAX_CELLS || text.lines().nth(most).is_some() {
            let mut cells = 0;
            for (index, row) in split(&text, separator).enumerate() {
                cells += row.cells.len();
                ensure!(index < most, too_long());
                ensure!(
                    cells <= MAX_CELLS,
                    "{} has more than {MAX_CELLS} cells; split it",
                    file.display()
                );
            }
        }
        let mut rows = Vec::new();
        for row in split(&text, separator) {
            let place = Place { file, line: row.line };
            ensure!(row.cells.len() <= MAX_COLUMNS, "{place}: more than {MAX_COLUMNS} columns");
            rows.push(row);
        }
        if let Some(Row { line, .. }) = rows.pop().filter(|last| last.cell(0) != END) {
            bail!("{}: a quotation mark is never closed", Place { file, line });
        }
        ensure!(!rows.is_empty(), "{} is empty", file.display());

        let (at, mut header) = find_header(&rows[..rows.len().min(SAMPLE_ROWS)], expected)
            .with_context(|| {
                let place = Place { file, line: rows[0].line };
                format!("{place}: no row of column names comes before the data; add one")
            })?;
        rows.drain(..=at);
        // Exports that were joined repeat their header.
        rows.retain(|row| row.cells != header.cells);
        ensure!(rows.len() <= max_rows, too_long());
        if lacks_first_name(&header, &rows, separator, has_row_numbers == Some(true)) {
            header.cells.insert(0, "".into());
        }
        let table =
            Self { file: file.to_owned(), separator, header, rows, encoding, ends_with_a_line };
        table.check_shape(has_row_numbers.is_some())?;
        Ok(table)
    }

    fn check_shape(&self, has_option: bool) -> Result<()> {
        let named = self.header.cells.len();
        if let Some(row) = self.rows.iter().find(|row| row.width() > named) {
            bail!(
                "{}: {} cells, but the header on line {} has {named}; give each column a name, and \
                 put quotation marks around any value that contains {:?}{}",
                self.place(row),
                row.width(),
                self.header.line,
                char::from(self.separator),
                if has_option {
                    "; if each row begins with its number, pass --row-numbers"
                } else {
                    ""
                },
            );
        }
        ensure!(!self.rows.is_empty(), "{}: no rows follow the header", self.header_place());
        Ok(())
    }

    /// The column names, as written.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.header.cells.iter().map(|name| &**name)
    }

    /// The name of `column`, as written.
    pub fn name(&self, column: usize) -> &str {
        self.header.cell(column)
    }

    /// The name of `column` for a message, or else its place.
    pub fn label(&self, column: usize) -> String {
        match self.name(column) {
            "" if column == 0 && self.has_row_numbers() => "the row numbers".to_owned(),
            "" => format!("column {}", column + 1),
            name => format!("column {name:?}"),
        }
    }

    /// Whether the first column has no name, and numbers the rows as R and pandas do.
    pub fn has_row_numbers(&self) -> bool {
        self.name(0).is_empty() && row_numbers(&self.rows).is_some()
    }

    /// The cells of `column` that are not empty.
    pub fn filled_cells(&self, column: usize) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    /// The column with this name, whatever its case, spacing and punctuation.
    pub fn column(&self, name: &str) -> Result<Option<usize>> {
        let mut found = self.names().enumerate().filter(|(_, header)| same_label(header, name));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => bail!("{}: two columns are named {name:?}", self.header_place()),
            (first, _) => Ok(first.map(|(column, _)| column)),
        }
    }

    /// As [`column`](Self::column), for one that must be there.
    pub fn required_column(&self, name: &str) -> Result<usize> {
        self.column(name)?.with_context(|| {
            let names: Vec<_> = self.names().filter(|name| !name.is_empty()).take(20).collect();
            format!("{}: no column is named {name:?}; found {names:?}", self.header_place())
        })
    }

    /// The rows below the header; at least one.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Leaves out rows that are not data. None may be left.
    pub fn retain(&mut self, is_data: impl FnMut(&Row) -> bool) {
        self.rows.retain(is_data);
    }

    /// The rows that lack cells, if most have them all.
    pub fn short_rows(&self) -> Vec<&Row> {
        let width = self.header.width();
        let short: Vec<_> = self.rows.iter().filter(|row| row.cells.len() < width).collect();
        if 2 * short.len() <= self.rows.len() { short } else { Vec::new() }
    }

    /// The last row, if it is short and the file stops in it.
    pub fn cut_row(&self) -> Option<&Row> {
        let is_last = |row: &&Row| self.rows.last().is_some_and(|last| last.line == row.line);
        self.short_rows().pop().filter(is_last).filter(|_| !self.ends_with_a_line)
    }

    /// To begin with, they name an encoding that had to be guessed.
    pub fn remarks(&self) -> Remarks {
        let mut remarks = Remarks::default();
        if !self.encoding.name().starts_with("UTF") {
            let (file, encoding) = (self.file.display(), self.encoding.name());
            remarks.notes.push(format!("{file} is not Unicode, and is read as {encoding}."));
        }
        remarks
    }

    /// The character between cells.
    pub fn separator(&self) -> u8 {
        self.separator
    }

    /// The file and line of `row`, for messages.
    pub fn place(&self, row: &Row) -> Place<'_> {
        Place { file: &self.file, line: row.line }
    }

    /// The file and line of the header.
    pub fn header_place(&self) -> Place<'_> {
        self.place(&self.header)
    }
}
