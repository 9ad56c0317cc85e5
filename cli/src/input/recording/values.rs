//! Whether a sensor's cells are numbers or text, and with which decimal mark. Its own cells decide.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Result, bail};
use fyber_gateway::Value;

use super::shape::Shape;
use crate::input::Remarks;
use crate::input::number::DecimalMark::{self, Comma, Point};
use crate::input::number::{Number, Spelling, is_digits};
use crate::input::table::{Row, Table};
use crate::input::text::look_alike;

pub(super) struct Sensor {
    pub(super) name: Arc<str>,
    /// Serial numbers and addresses are text, however much some of them look like numbers.
    holds_identifiers: bool,
    mark: Option<DecimalMark>,
}

/// A cell, and the row that it is in.
type Found<'a> = Option<(&'a str, &'a Row)>;

/// What the cells of one sensor show.
#[derive(Default)]
struct Evidence<'a> {
    cells: usize,
    texts: usize,
    first_text: Found<'a>,
    first_ambiguous: Found<'a>,
    first_padded: Found<'a>,
    /// The marks that its numbers give away, each once.
    marks: Vec<DecimalMark>,
    has_comma: bool,
    has_fraction: bool,
    padded: usize,
    has_one_digit: bool,
    has_long_padding: bool,
    has_address: bool,
    has_hex_serial: bool,
    /// A number that could be neither an address nor a serial number of several digits.
    has_plain_number: bool,
    has_marked_number: bool,
}

impl<'a> Evidence<'a> {
    fn add(&mut self, cell: &'a str, row: &'a Row) {
        let (spelling, is_address) = (Spelling::of(cell), cell.parse::<Ipv4Addr>().is_ok());
        let is_text = spelling == Spelling::Text;
        let is_padded = cell.len() > 1 && cell.starts_with('0') && is_digits(cell);
        let is_hex = cell.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.cells += 1;
        self.texts += usize::from(is_text);
        for (first, is_one) in [
            (&mut self.first_text, is_text),
            (&mut self.first_ambiguous, matches!(spelling, Spelling::Ambiguous { .. })),
            (&mut self.first_padded, is_padded),
        ] {
            *first = first.or(is_one.then_some((cell, row)));
        }
        self.marks.extend(spelling.mark().filter(|mark| !self.marks.contains(mark)));
        self.has_comma |= cell.contains(',');
        self.has_fraction |= matches!(spelling, Spelling::Clear(Number::Float(_), Some(_)));
        self.has_one_digit |= cell.len() == 1 && !is_text;
        self.has_long_padding |= is_padded && cell.len() > 2;
        self.has_address |= is_address;
        self.padded += usize::from(is_padded);
        self.has_marked_number |=
            !is_address && !matches!(spelling, Spelling::Text | Spelling::Clear(_, None));
        self.has_plain_number |= !(is_text || is_hex && cell.len() >= 5);
        // Nobody writes a number as 551920E3.
        self.has_hex_serial |= is_hex
            && cell.contains(|c: char| c.is_ascii_digit())
            && (is_text && cell.len() >= 6 && !is_digits(cell) || cell.find(['e', 'E']) >= Some(6));
    }

    fn shows_identifiers(&self) -> bool {
        // 05 among the likes of 12.5 or 7 is a slip of the keyboard. 007 is meant.
        let is_a_slip = !self.has_long_padding
            && (self.has_fraction || self.has_one_digit && 2 * self.padded < self.cells);
        self.padded > 0 && !is_a_slip
            || self.has_address && !self.has_marked_number
            || self.has_hex_serial && !self.has_plain_number
    }

    /// The mark for a cell such as 1,234, where the sensor's other cells show none and those of the
    /// file's other sensors show `nearby`.
    fn borrow_mark(&self, nearby: Option<DecimalMark>, separator: u8) -> Option<DecimalMark> {
        let as_a_fraction = if self.has_comma { Comma } else { Point };
        match (nearby, usual_mark(separator)) {
            // Against the file's separator, a neighbour is too weak to make a value a thousandfold.
            (Some(mark), Some(usual)) if mark != usual && mark != as_a_fraction => None,
            (Some(mark), _) => Some(mark),
            (None, usual) => (usual != Some(Comma) && !self.has_comma).then_some(Point),
        }
    }
}

/// Those who write decimal commas separate their cells by semicolons.
fn usual_mark(separator: u8) -> Option<DecimalMark> {
    match separator {
        b',' => Some(Point),
        b';' => Some(Comma),
        _ => None,
    }
}

impl Sensor {
    /// The sensors of a table, by their names.
    pub(super) fn find<'a>(
        table: &'a Table,
        shape: &Shape<'a>,
        given: Option<DecimalMark>,
        remarks: &mut Remarks,
    ) -> BTreeMap<&'a str, Self> {
        let mut all = BTreeMap::<_, Evidence<'_>>::new();
        for row in table.rows() {
            shape.cells(row).for_each(|cell| all.entry(cell.name).or_default().add(cell.text, row));
        }
        // 1.100.200 may be a version, so a neighbour without a fraction can only confirm what is usual.
        let speaks = |it: &&Evidence<'_>| {
            !it.shows_identifiers()
                && (it.has_fraction || it.marks.first().copied() == usual_mark(table.separator()))
        };
        let nearby =
            super::unanimous(all.values().filter(speaks).flat_map(|it| it.marks.iter().copied()));

        let sensors = all.iter().map(|(&name, evidence)| {
            let borrowed = (given.is_none() && evidence.marks.is_empty())
                .then(|| evidence.borrow_mark(nearby, table.separator()))
                .flatten();
            let mark = given.or(borrowed).or(super::unanimous(evidence.marks.iter().copied()));
            let sensor =
                Self { name: name.into(), holds_identifiers: evidence.shows_identifiers(), mark };
            remarks.warnings.extend(look_alike(name));
            if sensor.holds_identifiers {
                remarks
                    .notes
                    .push(format!("{name:?} holds codes or addresses, which are sent as text."));
            } else {
                remarks.warnings.extend(sensor.doubts(table, evidence, borrowed.is_some()));
            }
            (name, sensor)
        });
        sensors.collect()
    }

    pub(super) fn read(&self, cell: &str) -> Result<Value> {
        Ok(match (Spelling::of(cell), self.mark) {
            _ if self.holds_identifiers => Value::Text(cell.to_owned()),
            (Spelling::Clear(number, _), _)
            | (Spelling::Ambiguous { point: number, .. }, Some(Point))
            | (Spelling::Ambiguous { comma: number, .. }, Some(Comma)) => number.into(),
            (Spelling::Ambiguous { .. }, None) => {
                bail!("{cell:?} may hold thousands or a fraction; pass --decimal point or comma")
            }
            (Spelling::Text, _) => match cell.to_ascii_lowercase().parse() {
                Ok(truth) => Value::Boolean(truth),
                Err(_) => Value::Text(cell.to_owned()),
            },
        })
    }

    fn doubts(
        &self,
        table: &Table,
        evidence: &Evidence<'_>,
        mark_is_borrowed: bool,
    ) -> Vec<String> {
        let Evidence { cells, texts, .. } = *evidence;
        let is_thousands = |(cell, _): &(&str, _)| matches!(self.read(cell), Ok(Value::Integer(_)));
        let doubts = [
            (
                evidence.first_text.filter(|_| texts < cells),
                format!("is not a number and is sent as text ({texts} of {cells} cells)"),
            ),
            (
                evidence.first_padded,
                "is a number like those around it, and loses its zero".to_owned(),
            ),
            (
                evidence.first_ambiguous.filter(|_| mark_is_borrowed).filter(is_thousands),
                "is read as thousands, as the other columns suggest; if not, pass --decimal"
                    .to_owned(),
            ),
        ];
        let warning = |(found, doubt): (Found<'_>, _)| {
            found.map(|(cell, row)| {
                format!("{}, column {:?}: {cell:?} {doubt}", table.place(row), self.name)
            })
        };
        doubts.into_iter().filter_map(warning).collect()
    }
}
