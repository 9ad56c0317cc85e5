//! Readings, and their times.

use core::ffi::{c_char, c_int};

use ::fyber_node::{Instant, Reading, Time, Value};

use crate::argument::{Extensible, input, optional_text, text};
use crate::config::seconds;
use crate::error::*;
use crate::handle::{call, fyber_node, tell};

/// No value: a setting has been removed.
pub const FYBER_NONE: u32 = 0;
/// The value is in `integer`.
pub const FYBER_INTEGER: u32 = 1;
/// The value is in `integer`, and 0 is false.
pub const FYBER_BOOLEAN: u32 = 2;
/// The value is in `float32`.
pub const FYBER_FLOAT32: u32 = 3;
/// The value is in `float64`.
pub const FYBER_FLOAT64: u32 = 4;
/// The value is in `text`.
pub const FYBER_TEXT: u32 = 5;

/// `time` is the reading's age in milliseconds. The node needs no calendar for that.
pub const FYBER_TIME_AGE: u32 = 0;
/// `time` is milliseconds since 1970.
pub const FYBER_TIME_UNIX: u32 = 1;
/// Nobody knows when it was taken.
pub const FYBER_TIME_UNKNOWN: u32 = 2;

/// One named value. Without a time, it was taken just now.
#[repr(C)]
pub struct fyber_reading {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// 1 to 64 bytes.
    pub name: *const c_char,
    /// At most 16 bytes, such as SenML's "Cel"; or null.
    pub unit: *const c_char,
    /// At most 256 bytes.
    pub text: *const c_char,
    /// Which field has the value: from `FYBER_INTEGER` to `FYBER_TEXT`.
    pub kind: u32,
    /// A finite number.
    pub float32: f32,
    /// A finite number.
    pub float64: f64,
    /// A whole number, or a truth.
    pub integer: i64,
    /// See `time_kind`.
    pub time: u64,
    /// A `FYBER_TIME_` constant.
    pub time_kind: u32,
}

// SAFETY: it has only numbers and pointers.
unsafe impl Extensible for fyber_reading {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, time_kind) + size_of::<u32>();
}

unsafe fn parse<'a>(reading: *const fyber_reading) -> Result<Reading<'a>> {
    // SAFETY: as the caller promises.
    unsafe {
        let it = input(reading)?;
        let value = match it.kind {
            FYBER_INTEGER => Value::Integer(it.integer),
            FYBER_BOOLEAN => Value::Boolean(it.integer != 0),
            FYBER_FLOAT32 => Value::Single(it.float32),
            FYBER_FLOAT64 => Value::Float(it.float64),
            FYBER_TEXT => Value::Text(text(it.text)?),
            _ => return Err(FYBER_ERR_INVALID),
        };
        let time = match it.time_kind {
            FYBER_TIME_AGE => Time::Age(it.time),
            FYBER_TIME_UNIX => Time::Unix(it.time.try_into().or(Err(FYBER_ERR_TIME))?),
            FYBER_TIME_UNKNOWN => Time::Unknown,
            _ => return Err(FYBER_ERR_INVALID),
        };
        Ok(Reading::new(text(it.name)?, value).unit(optional_text(it.unit)?.unwrap_or("")).at(time))
    }
}

/// Queues a reading. One that is accepted is sent until the gateway has stored it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_submit(
    node: *mut fyber_node,
    now: u64,
    reading: *const fyber_reading,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            node.submit(Instant::from_millis(now), &parse(reading)?)
                .map(|()| 0)
                .map_err(Coded::code)
        })
    }
}

/// Lets the queued readings leave without waiting out `hold_s`, as for an alarm.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_send_now(node: *mut fyber_node) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| node.send_now()) }
}

/// Gives the date, if the device is sure of it, so that readings keep their times through a reset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_set_time(node: *mut fyber_node, now: u64, unix_ms: u64) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| node.set_time(Instant::from_millis(now), unix_ms)) }
}

/// Changes `report_interval_s` until the next start, and tells the gateway.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_set_report_interval(
    node: *mut fyber_node,
    interval_s: u32,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| node.set_report_interval(seconds(interval_s))) }
}
