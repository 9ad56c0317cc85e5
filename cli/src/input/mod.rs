//! Input as people bring it. An error names the file, the line and the cause.

mod json;
pub mod lines;
pub mod number;
pub mod recording;
pub mod roster;
pub mod senml;
pub mod stdin;
pub mod table;
pub mod text;
pub mod time;
pub mod zone;

use std::fmt;
use std::path::Path;

/// What the user should know of how a file was read.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// The choices that were made, such as the column of the time.
    pub notes: Vec<String>,
    /// What was read in a way that its author may not expect.
    pub warnings: Vec<String>,
}

impl Remarks {
    fn note_ignored(&mut self, table: &table::Table, columns: impl Iterator<Item = usize>) {
        let filled = columns.filter(|&column| table.filled_cells(column).next().is_some());
        let labels: Vec<_> = filled.map(|column| table.label(column)).collect();
        if !labels.is_empty() {
            self.notes.push(format!("Ignored: {}.", labels.join(", ")));
        }
    }
}

/// A line of a file.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    file: &'a Path,
    line: usize,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file.display(), self.line)
    }
}
