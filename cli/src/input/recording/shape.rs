//! Which cells of a row are readings, and of which sensor.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Layout;
use crate::input::Remarks;
use crate::input::table::{Row, Table};

pub(super) struct Shape<'a> {
    /// The column that names the device.
    pub(super) device: Option<usize>,
    values: Vec<Values<'a>>,
    /// Whether `fyber readings --csv` wrote it, with apostrophes to keep formulas away.
    is_our_own: bool,
}

/// A column that holds readings.
struct Values<'a> {
    column: usize,
    name: Label<&'a str>,
    unit: Label<Arc<str>>,
}

enum Label<T> {
    Fixed(T),
    InColumn(usize),
}

/// One reading, still as text.
pub(super) struct Cell<'a> {
    pub(super) column: usize,
    pub(super) name: &'a str,
    pub(super) text: &'a str,
    pub(super) unit: Arc<str>,
}

impl<'a> Shape<'a> {
    /// The columns of the `clock` hold no readings. There is one of the `units` for each column.
    pub(super) fn find(
        table: &'a Table,
        layout: &Layout,
        clock: &[usize],
        units: Vec<Arc<str>>,
        remarks: &mut Remarks,
    ) -> Result<Self> {
        let is_our_own = table.names().eq(["device", "name", "value", "unit", "time"]);
        let device = layout.device_column.as_deref().or(is_our_own.then_some("device"));
        let device = device.map(|name| table.required_column(name)).transpose()?;
        let is_free = |at: &usize| !clock.contains(at) && Some(*at) != device;
        let is_filled = |&at: &usize| table.filled_cells(at).next().is_some();
        let free: Vec<_> = (0..units.len()).filter(is_free).filter(is_filled).collect();
        let (numbers, named) =
            free.split_at(usize::from(free.first() == Some(&0) && table.has_row_numbers()));

        let Some((name, column)) = name_and_value(table, layout, named)? else {
            remarks.note_ignored(table, numbers.iter().copied());
            let values = one_for_each_column(table, named, &units)?;
            return Ok(Self { device, values, is_our_own });
        };
        let (names, values) = (table.label(name), table.label(column));
        remarks
            .notes
            .push(format!("Each row is one reading: {names} names the value in {values}."));
        let unit = table.column("unit")?;
        let is_ignored = |&at: &usize| ![Some(name), Some(column), unit].contains(&Some(at));
        remarks.note_ignored(table, free.iter().copied().filter(is_ignored));
        let tells_series_apart = |at: &usize| {
            !["table", "_start", "_stop"].contains(&table.name(*at))
                && super::unanimous(table.filled_cells(*at)).is_none()
        };
        remarks.warnings.extend(named.iter().copied().filter(is_ignored).find(tells_series_apart).map(|at| {
            let column = table.label(at);
            format!("rows that differ in {column} become one sensor; --device-column or --name-column keeps them apart")
        }));
        let unit = unit.map_or(Label::Fixed(Arc::clone(&units[column])), Label::InColumn);
        Ok(Self {
            device,
            values: vec![Values { column, name: Label::InColumn(name), unit }],
            is_our_own,
        })
    }

    /// The readings in `row`.
    pub(super) fn cells(&self, row: &'a Row) -> impl Iterator<Item = Cell<'a>> {
        self.values.iter().filter(|values| !row.cell(values.column).is_empty()).map(|values| Cell {
            column: values.column,
            name: match values.name {
                Label::Fixed(name) => name,
                Label::InColumn(column) => self.text(row, column),
            },
            text: self.text(row, values.column),
            unit: match values.unit {
                Label::Fixed(ref unit) => Arc::clone(unit),
                Label::InColumn(column) => self.text(row, column).into(),
            },
        })
    }

    /// What tells the rows of one device apart, where several of them have the same time.
    pub(super) fn series(&self, row: &'a Row) -> &'a str {
        match self.values[..] {
            [Values { name: Label::InColumn(column), .. }] => row.cell(column),
            _ => "",
        }
    }

    fn text(&self, row: &'a Row, column: usize) -> &'a str {
        let cell = row.cell(column);
        let guarded = cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@']));
        guarded.filter(|_| self.is_our_own).unwrap_or(cell)
    }
}

/// The two columns of a table that has one reading to a row.
fn name_and_value(
    table: &Table,
    layout: &Layout,
    free: &[usize],
) -> Result<Option<(usize, usize)>> {
    if let (Some(name), Some(value)) = (&layout.name_column, &layout.value_column) {
        return Ok(Some((table.required_column(name)?, table.required_column(value)?)));
    }
    let find =
        |name: &str| free.iter().copied().find(|&at| table.name(at).eq_ignore_ascii_case(name));
    // InfluxDB's names leave no doubt. The plain ones do, beside any column of other readings.
    let has_no_others = free.len() == 2 + usize::from(find("unit").is_some());
    let plain = find("name").zip(find("value")).filter(|_| has_no_others);
    Ok(find("_field").zip(find("_value")).or(plain))
}

fn one_for_each_column<'a>(
    table: &'a Table,
    columns: &[usize],
    units: &[Arc<str>],
) -> Result<Vec<Values<'a>>> {
    let (place, mut names) = (table.header_place(), HashSet::new());
    ensure!(!columns.is_empty(), "{place}: no column holds measurements");
    let values = columns.iter().map(|&column| {
        let name = table.name(column);
        ensure!(!name.is_empty(), "{place}: column {} has values but no name", column + 1);
        ensure!(names.insert(name), "{place}: two columns are named {name:?}");
        Ok(Values {
            column,
            name: Label::Fixed(name),
            unit: Label::Fixed(Arc::clone(&units[column])),
        })
    });
    values.collect()
}
