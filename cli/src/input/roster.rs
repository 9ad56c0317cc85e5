//! A list of devices: the column `name` and, optionally, `class` and some that become tags.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fyber_gateway::{Error, MAX_BATCH, NewDevice, Tag, check_device_name};

use super::Remarks;
use super::number::{Spelling, check_unrounded};
use super::table::{Expected, Table};
use super::text::device_name;

const MAX_SELECTION: usize = 1_000_000;

/// The devices in a file, and where each stands in it.
#[derive(Debug)]
pub struct Roster {
    table: Table,
    /// One for each row.
    pub devices: Vec<NewDevice>,
    /// How the file was read.
    pub remarks: Remarks,
}

impl Roster {
    /// Reads `file`. A row without a class gets `default_class`, if that is given.
    pub fn read(file: &Path, default_class: Option<&str>) -> Result<Self> {
        Self::read_tagged(file, default_class, &[])
    }

    /// The same, and each cell of these columns that is not empty becomes a tag. Its key is the
    /// column's name as it is given here.
    pub fn read_tagged(
        file: &Path,
        default_class: Option<&str>,
        tag_columns: &[String],
    ) -> Result<Self> {
        Self::from_table(Table::read(file, at_most(MAX_BATCH))?, default_class, tag_columns)
    }

    /// Reads the names of devices that are enrolled already, which may be more than one batch.
    pub fn read_selection(file: &Path) -> Result<Self> {
        Self::from_table(Table::read(file, at_most(MAX_SELECTION))?, Some(""), &[])
    }

    fn from_table(table: Table, default_class: Option<&str>, tag_keys: &[String]) -> Result<Self> {
        let (name_column, class_column) = (table.required_column("name")?, table.column("class")?);
        let tag_columns = tag_keys.iter().map(|key| Ok((key, table.required_column(key)?)));
        let (tag_columns, mut devices) = (tag_columns.collect::<Result<Vec<_>>>()?, Vec::new());
        let is_used = |at| {
            at == name_column || Some(at) == class_column || tag_columns.iter().any(|it| it.1 == at)
        };
        let ignored = || (0..table.names().count()).filter(|&at| !is_used(at));
        // A class column that goes unrecognised would enrol everything in the default class.
        let near_miss = ignored().find(|&at| may_hold_classes(&table, at));
        if let (None, None, Some(at)) = (class_column, default_class, near_miss) {
            let (place, column) = (table.header_place(), table.label(at));
            anyhow::bail!("{place}: rename the {column} to \"class\", or pass --class");
        }
        let mut remarks = table.remarks();
        remarks.note_ignored(&table, ignored());
        for row in table.rows() {
            let (name, place) = (&*device_name(row.cell(name_column)), table.place(row));
            ensure!(!name.is_empty(), "{place}: the name is missing");
            check_unrounded(name)
                .and_then(|()| Ok(check_device_name(name)?))
                .with_context(|| place.to_string())?;
            let class = class_column.map(|column| row.cell(column)).filter(|cell| !cell.is_empty());
            let mut device = NewDevice::new(name);
            device.class = class.or(default_class).map(str::to_owned);
            let cells = tag_columns.iter().map(|&(key, column)| (key, row.cell(column)));
            for (key, value) in cells.filter(|(_, value)| !value.is_empty()) {
                let tag = check_unrounded(value).and_then(|()| Ok(Tag::new(key, value)?));
                device.tags.push(tag.with_context(|| place.to_string())?);
            }
            devices.push(device);
        }
        // A list is often typed by hand, and its last row may well lack a cell that is optional.
        remarks.warnings.extend(table.cut_row().map(|row| {
            format!(
                "{}: the file stops in this row, which lacks cells; check that it is whole",
                table.place(row)
            )
        }));
        Ok(Self { table, devices, remarks })
    }

    /// Adds the file and the line to an error about one of the devices.
    pub fn locate(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Entry { index, cause, .. } if index < self.devices.len() => {
                let place = self.table.place(&self.table.rows()[index]);
                anyhow::Error::new(*cause).context(place.to_string())
            }
            other => other.into(),
        }
    }
}

fn at_most(max_rows: usize) -> Expected<'static> {
    Expected { max_rows, ..Expected::names(&["name"]) }
}

fn may_hold_classes(table: &Table, column: usize) -> bool {
    let name = table.name(column).to_lowercase().replace("classroom", "");
    let is_word = |cell: &str| {
        Spelling::of(cell) == Spelling::Text
            && !["true", "false", "yes", "no"].contains(&&*cell.to_ascii_lowercase())
    };
    (name.contains("clas") || name.contains("klass")) && table.filled_cells(column).any(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Roster> {
        Roster::from_table(
            Table::parse(Path::new("f.csv"), text.as_bytes(), at_most(9))?,
            None,
            &[],
        )
    }

    #[test]
    fn only_a_column_that_may_hold_classes_must_be_renamed() {
        for heading in ["Device class", "SecurityClass", "clas", "Klasse"] {
            let error = read(&format!("name,{heading}\npump,high\n")).unwrap_err();
            assert!(error.to_string().contains("rename the column"), "{error}");
        }
        let roster = read("name;supports_class_c;classroom\npump;true;B12\n").unwrap();
        assert_eq!(roster.devices[0].class, None);
        assert_eq!(
            roster.remarks.notes,
            [r#"Ignored: column "supports_class_c", column "classroom"."#]
        );
    }

    #[test]
    fn a_no_break_space_is_a_space_and_a_short_last_row_is_kept() {
        let roster = read("name,class\nboiler\u{a0}room,high\npump").unwrap();
        let names: Vec<_> = roster.devices.iter().map(|device| &device.name).collect();
        assert_eq!(names, ["boiler room", "pump"]);
        assert!(roster.remarks.warnings[0].starts_with("f.csv, line 3: the file stops"));
    }
}
