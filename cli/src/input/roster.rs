//! A list of devices: the column `name` and, optionally, `class` and some that become tags.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fyber_gateway::{Error, MAX_BATCH, NewDevice, Tag, check_device_name};

use super::table::Table;
use super::text::same_label;

const MAX_SELECTION: usize = 1_000_000;

/// The devices in a file, and where each stands in it.
#[derive(Debug)]
pub struct Roster {
    table: Table,
    /// One for each row.
    pub devices: Vec<NewDevice>,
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
        Self::from_table(Table::read(file, &["name"], MAX_BATCH)?, default_class, tag_columns)
    }

    /// Reads the names of devices that are enrolled already, which may be more than one batch.
    pub fn read_selection(file: &Path) -> Result<Self> {
        Self::from_table(Table::read(file, &["name"], MAX_SELECTION)?, Some(""), &[])
    }

    fn from_table(table: Table, default_class: Option<&str>, tag_keys: &[String]) -> Result<Self> {
        let (name_column, class_column) = (table.required_column("name")?, table.column("class")?);
        // A class column that goes unrecognised would enrol everything in the default class.
        let is_tag = |name: &str| tag_keys.iter().any(|key| same_label(key, name));
        let near_miss =
            table.names().find(|name| name.to_lowercase().contains("clas") && !is_tag(name));
        if let (None, None, Some(header)) = (class_column, default_class, near_miss) {
            let place = table.header_place();
            anyhow::bail!("{place}: rename the column {header:?} to \"class\", or pass --class");
        }
        let tag_columns = tag_keys.iter().map(|key| Ok((key, table.required_column(key)?)));
        let (tag_columns, mut devices) = (tag_columns.collect::<Result<Vec<_>>>()?, Vec::new());
        for row in table.rows() {
            let (name, place) = (row.cell(name_column), table.place(row));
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
        Ok(Self { table, devices })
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

/// Refuses the likes of 3.52099E+14, which is all that Excel saves of an IMEI.
fn check_unrounded(cell: &str) -> Result<()> {
    ensure!(
        !(cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok()),
        "{cell:?} looks like a serial number that a spreadsheet has rounded; format the column as \
         text and enter it again"
    );
    Ok(())
}
