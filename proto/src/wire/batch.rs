//! Consecutive readings of one stream.

use super::{Malformed, NoRoom, Reader, Writer};
use crate::{StreamId, Time, Value};

/// The most readings in a batch.
pub const MAX_READINGS: u8 = 127;
/// How many sensors can have an index in one session.
pub const MAX_SENSORS: u8 = 32;
/// Readings are numbered below this.
pub const MAX_NUMBER: u64 = 1 << 48;

const NAMES_STREAM: u8 = 0x80;
const SPELLED: u8 = 0x40;
const DEFINES: u8 = 0x80;

/// What precedes the readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch {
    /// `None` for the session's own stream.
    pub stream: Option<StreamId>,
    /// The number of the first reading here.
    pub first: u64,
    /// The lowest number that the node still holds.
    pub oldest: u64,
}

/// A reading's name and unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SensorRef<'a> {
    /// As defined earlier in the session.
    Index(u8),
    /// In full, and known by `index` from now on if there is one.
    Spelled { index: Option<u8>, name: &'a str, unit: &'a str },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    pub sensor: SensorRef<'a>,
    pub time: Time,
    pub value: Value<'a>,
}

impl Batch {
    pub fn parse(
        bytes: &[u8],
    ) -> Result<(Self, impl Iterator<Item = Result<Entry<'_>, Malformed>>), Malformed> {
        let mut bytes = Reader(bytes);
        let [head] = bytes.array()?;
        let stream = (head & NAMES_STREAM != 0).then(|| bytes.array()).transpose()?.map(StreamId);
        let (first, behind) = bytes.get::<(u64, u64)>()?;
        let oldest = first.checked_sub(behind).ok_or(Malformed)?;
        if first > MAX_NUMBER - u64::from(MAX_READINGS) {
            return Err(Malformed);
        }
        let entries = (0..head & !NAMES_STREAM).map(move |_| Entry::parse(&mut bytes));
        Ok((Self { stream, first, oldest }, entries))
    }

    /// Starts an empty batch at the front of `out`.
    pub fn start<'w, 'b>(&self, out: &'w mut Writer<'b>) -> Result<BatchWriter<'w, 'b>, NoRoom> {
        let head_at = out.length();
        out.bytes(&[if self.stream.is_some() { NAMES_STREAM } else { 0 }])?;
        if let Some(stream) = self.stream {
            out.bytes(&stream.0)?;
        }
        out.put(&(self.first, self.first.saturating_sub(self.oldest)))?;
        Ok(BatchWriter { out, head_at })
    }
}

#[derive(Debug)]
pub struct BatchWriter<'w, 'b> {
    out: &'w mut Writer<'b>,
    head_at: usize,
}

impl BatchWriter<'_, '_> {
    /// Appends all of `entry`, or nothing.
    pub fn push(&mut self, entry: &Entry<'_>) -> Result<(), NoRoom> {
        if self.out.written()[self.head_at] & !NAMES_STREAM == MAX_READINGS {
            return Err(NoRoom);
        }
        let mut draft = Writer::new(self.out.unused());
        entry.emit(&mut draft)?;
        let length = draft.length();
        self.out.reserve(length)?;
        self.out.written()[self.head_at] += 1;
        Ok(())
    }
}

impl<'a> Entry<'a> {
    fn parse(bytes: &mut Reader<'a>) -> Result<Self, Malformed> {
        let [code] = bytes.array()?;
        let sensor = if code < MAX_SENSORS {
            SensorRef::Index(code)
        } else {
            let index = match code {
                SPELLED => None,
                _ if code ^ DEFINES < MAX_SENSORS => Some(code ^ DEFINES),
                _ => return Err(Malformed),
            };
            SensorRef::Spelled { index, name: bytes.get()?, unit: bytes.get()? }
        };
        Ok(Self { sensor, time: bytes.get()?, value: bytes.get()? })
    }

    fn emit(&self, out: &mut Writer<'_>) -> Result<(), NoRoom> {
        match self.sensor {
            SensorRef::Index(index) => out.bytes(&[index])?,
            SensorRef::Spelled { index, name, unit } => {
                out.put(&(index.map_or(SPELLED, |index| DEFINES | index), name, unit))?;
            }
        }
        out.put(&self.time)?;
        out.put(&self.value)
    }
}
