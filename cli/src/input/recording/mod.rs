//! Recorded measurements: a table with a column for each sensor, or with a row for each reading.

mod clock;
mod shape;
#[cfg(test)]
mod tests;
mod units;
mod values;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fyber_gateway::check_device_name;

use self::clock::Clock;
use self::shape::Shape;
use self::values::Sensor;
use super::Remarks;
use super::number::{DecimalMark, check_unrounded};
use super::table::{Expected, Row, Table};
use super::text;
use super::time::DateOrder;
use super::zone::Zone;
use crate::Sample;
use crate::output::count;

/// The name of the only device of a file without a device column.
const SOLE_DEVICE: &str = "replay";

/// What a file cannot say about itself.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Layout {
    /// The column that tells the devices apart [default: one device in all]
    #[arg(long, value_name = "NAME", requires = "replay")]
    pub device_column: Option<String>,
    /// The column of the time, or `none`; give it twice for a date and a time of day
    #[arg(long, value_name = "NAME", requires = "replay")]
    pub time_column: Vec<String>,
    /// The zone of times that name none, such as Europe/Berlin or -05:00 [default: UTC]
    #[arg(long, value_name = "ZONE", requires = "replay", allow_hyphen_values = true)]
    pub time_zone: Option<Zone>,
    /// How to read a date such as 01/02/2024, if the file does not show it
    #[arg(long, value_name = "ORDER", requires = "replay")]
    pub date_order: Option<DateOrder>,
    /// How to read a number such as 1,234, if the file does not show it
    #[arg(long, value_name = "MARK", requires = "replay")]
    pub decimal: Option<DecimalMark>,
    /// Each row begins with its number, which has no name in the header
    #[arg(long, requires = "replay")]
    pub row_numbers: bool,
    /// The column that names the sensor, in a table with one reading to a row
    #[arg(long, value_name = "NAME", requires_all = ["replay", "value_column"])]
    pub name_column: Option<String>,
    /// The column of the value, in such a table
    #[arg(long, value_name = "NAME", requires = "name_column")]
    pub value_column: Option<String>,
}

/// Every reading of a file.
#[derive(Debug)]
pub struct Recording {
    /// Each device's name and readings, in the file's order.
    pub devices: Vec<(String, Vec<Sample>)>,
    /// How the file was read.
    pub remarks: Remarks,
}

impl Recording {
    /// Reads and checks all of `file`.
    pub fn read(file: &Path, layout: &Layout) -> Result<Self> {
        Self::from_table(layout.expecting(|expected| Table::read(file, expected))?, layout)
    }

    fn from_table(mut table: Table, layout: &Layout) -> Result<Self> {
        let mut remarks = table.remarks();
        leave_out_what_is_no_data(&mut table, &mut remarks)?;
        let units = units::take(&mut table, &mut remarks);
        let table = &table;
        ensure!(!table.rows().is_empty(), "{}: no rows follow the header", table.header_place());

        let clock = Clock::find(table, layout, &units, &mut remarks)?;
        let shape = Shape::find(table, layout, clock.columns(), units, &mut remarks)?;
        let sensors = Sensor::find(table, &shape, layout.decimal, &mut remarks);
        let (names, owners) = find_devices(table, shape.device)?;
        let times = clock.read(table, |at, row| (owners[at], shape.series(row)), &mut remarks)?;

        let mut devices: Vec<_> = names.into_iter().map(|name| (name, Vec::new())).collect();
        for ((row, owner), time) in table.rows().iter().zip(owners).zip(times) {
            for cell in shape.cells(row) {
                let sensor = &sensors[cell.name];
                let sample = sensor.read(cell.text).and_then(|value| {
                    let sample = Sample {
                        name: Arc::clone(&sensor.name),
                        value,
                        unit: (*cell.unit).into(),
                        time,
                    };
                    sample.as_reading().check()?;
                    Ok(sample)
                });
                let place =
                    || format!("{}, column {:?}", table.place(row), table.name(cell.column));
                devices[owner].1.push(sample.with_context(place)?);
            }
        }
        Ok(Self { devices, remarks })
    }
}

impl Layout {
    fn expecting<T>(&self, read: impl FnOnce(Expected<'_>) -> T) -> T {
        let given = self.time_column.iter().chain(&self.device_column).chain(&self.value_column);
        let names: Vec<_> =
            ["time", "date", "timestamp"].into_iter().chain(given.map(String::as_str)).collect();
        read(Expected { has_row_numbers: Some(self.row_numbers), ..Expected::names(&names) })
    }
}

fn leave_out_what_is_no_data(table: &mut Table, remarks: &mut Remarks) -> Result<()> {
    // InfluxDB describes the columns anew before each series.
    table.retain(|row| !["#group", "#datatype", "#default"].contains(&row.cell(0)));
    if let Some(last) = table.rows().last() {
        let is_total =
            ["total", "totals", "sum"].iter().any(|w| last.cell(0).eq_ignore_ascii_case(w));
        ensure!(!is_total, "{}: a row of totals is no measurement; remove it", table.place(last));
    }
    if let Some((line, place)) = table.cut_row().map(|row| (row.line(), table.place(row))) {
        remarks.warnings.push(format!(
            "{place}: the file stops short in this row, which is left out; if it is whole, end its line"
        ));
        table.retain(|row| row.line() != line);
    }
    if let short @ [first, ..] = &table.short_rows()[..] {
        remarks.warnings.push(format!(
            "{}: cells are missing, so its values may be cut short or misplaced ({} in all)",
            table.place(first),
            count(short.len(), "row"),
        ));
    }
    Ok(())
}

/// The devices' names, and for each row the position of its device among them.
fn find_devices(table: &Table, column: Option<usize>) -> Result<(Vec<String>, Vec<usize>)> {
    let (mut names, mut positions) = (Vec::new(), HashMap::new());
    let mut position = |row: &Row| {
        let name = text::device_name(column.map_or(SOLE_DEVICE, |column| row.cell(column)));
        ensure!(!name.is_empty(), "the device's cell is empty");
        check_unrounded(&name)?;
        check_device_name(&name)?;
        // The registry takes names in any case for the same device.
        Ok(*positions.entry(name.to_lowercase()).or_insert_with(|| {
            names.push(name);
            names.len() - 1
        }))
    };
    let owners =
        table.rows().iter().map(|row| position(row).with_context(|| table.place(row).to_string()));
    let owners = owners.collect::<Result<_>>()?;
    Ok((names, owners))
}

/// The one opinion that all of `opinions` share.
fn unanimous<T: PartialEq>(mut opinions: impl Iterator<Item = T>) -> Option<T> {
    let first = opinions.next()?;
    opinions.all(|other| other == first).then_some(first)
}
