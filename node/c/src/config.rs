//! What a node is started with.

use core::ffi::{c_char, c_int, c_void};
use core::time::Duration;

use fyber_node::{Pacing, ResetCause, Settings, SuiteSet};

use crate::argument::{Extensible, optional_text};
use crate::error::*;
use crate::flash::fyber_flash;
use crate::updates::fyber_updates;

/// The cause of the reset is not reported.
pub const FYBER_RESET_UNREPORTED: u32 = 0;
/// The chip cannot tell.
pub const FYBER_RESET_UNKNOWN: u32 = 1;
/// The power came on.
pub const FYBER_RESET_POWER_ON: u32 = 2;
/// The supply sagged.
pub const FYBER_RESET_BROWN_OUT: u32 = 3;
/// The reset pin.
pub const FYBER_RESET_PIN: u32 = 4;
/// The firmware asked for it.
pub const FYBER_RESET_SOFTWARE: u32 = 5;
/// The watchdog ran out.
pub const FYBER_RESET_WATCHDOG: u32 = 6;
/// The processor locked up.
pub const FYBER_RESET_LOCKUP: u32 = 7;
/// A deep sleep ended.
pub const FYBER_RESET_WAKE: u32 = 8;
/// A panic or a failed assertion, at `reset_address`.
pub const FYBER_RESET_PANIC: u32 = 9;
/// A fault, at `reset_address`.
pub const FYBER_RESET_FAULT: u32 = 10;

/// The application takes the operator's settings, and so must answer each.
pub const FYBER_TAKES_SETTINGS: u32 = 1;

/// Fills `bytes` from a cryptographic generator. It has the shape of mbedTLS's `f_rng`.
pub type fyber_random_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, bytes: *mut u8, length: usize) -> c_int>;

/// What a node is started with. The structures are copied. Only what says so must outlive the call.
#[repr(C)]
pub struct fyber_config {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// The file that `fyber device add` wrote; anything may follow it. It must stay while the node runs.
    pub credential: *const c_void,
    /// The bytes at `credential`.
    pub credential_size: usize,
    /// Required.
    pub random: fyber_random_fn,
    /// For `random`.
    pub random_context: *mut c_void,
    /// For the ticket, keys and settings: an even number of pages, from 2 KiB to 1 MiB. Required.
    pub state: *const fyber_flash,
    /// For readings that wait: three pages or more. If it is null, they wait in `queue_memory`.
    pub queue: *const fyber_flash,
    /// Whole KiB, three or more, that stay while the node runs. A reset loses what waits there.
    pub queue_memory: *mut c_void,
    /// The bytes at `queue_memory`.
    pub queue_memory_size: usize,
    /// Required in a library with updates, and refused in any other.
    pub updates: *const fyber_updates,
    /// The version for the operator, in at most 32 bytes that stay while the node runs. A stamp's
    /// version takes its place.
    pub firmware: *const c_char,
    /// The suites to use of those linked, with commas between their names; all by default.
    pub suites: *const c_char,
    /// If not null, a failure of `fyber_init` may leave more of its cause here, as text.
    pub detail: *mut c_char,
    /// The bytes at `detail`.
    pub detail_size: usize,
    /// `FYBER_TAKES_SETTINGS`, or 0.
    pub flags: u32,
    /// The largest UDP payload, from 64 to 1232, which is the default.
    pub datagram_size: u32,
    /// How many addresses the gateway has, at most 255; 1 by default.
    pub gateways: u32,
    /// The wait for an answer until the round trip is known; a second by default.
    pub first_timeout_ms: u32,
    /// The longest pause between attempts to reach the gateway; an hour by default.
    pub max_backoff_s: u32,
    /// How often the node expects to report. The gateway calls it overdue when it does not.
    pub report_interval_s: u32,
    /// Asks for commands after this long without traffic; never by default.
    pub poll_interval_s: u32,
    /// How long a reading may wait for others, so that one use of the link carries them all.
    pub hold_s: u32,
    /// At most this many datagrams, up to 255, in each `pacing_interval_ms`; no limit by default.
    pub pacing_burst: u32,
    /// At most a minute.
    pub pacing_interval_ms: u32,
    /// A `FYBER_RESET_` constant. With updates, it tells a crash on trial from a power cut.
    pub reset_cause: u32,
    /// Where a panic or a fault happened.
    pub reset_address: u32,
}

// SAFETY: it has only integers and pointers.
unsafe impl Extensible for fyber_config {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, reset_address) + size_of::<u32>();
}

pub(crate) fn seconds(count: u32) -> Option<Duration> {
    (count != 0).then(|| Duration::from_secs(count.into()))
}

fn narrow<T: TryFrom<u32>>(value: u32) -> Result<Option<T>> {
    (value != 0).then(|| value.try_into().or(Err(FYBER_ERR_INVALID))).transpose()
}

impl fyber_config {
    pub(crate) unsafe fn settings(&self) -> Result<Settings> {
        if self.flags & !FYBER_TAKES_SETTINGS != 0 {
            return Err(FYBER_ERR_UNSUPPORTED);
        }
        let mut it = Settings::default();
        // SAFETY: as the caller promises.
        let (firmware, suites) =
            unsafe { (optional_text(self.firmware)?, optional_text(self.suites)?) };
        it.firmware = firmware.unwrap_or_default();
        it.suites = suites.map_or(Ok(it.suites), parse_suites)?;
        it.takes_settings = self.flags & FYBER_TAKES_SETTINGS != 0;
        it.datagram_size = narrow(self.datagram_size)?.unwrap_or(it.datagram_size);
        it.gateways = narrow(self.gateways)?.unwrap_or(it.gateways);
        it.first_timeout =
            narrow(self.first_timeout_ms)?.map_or(it.first_timeout, Duration::from_millis);
        it.max_backoff = seconds(self.max_backoff_s).unwrap_or(it.max_backoff);
        it.report_interval = seconds(self.report_interval_s);
        it.poll_interval = seconds(self.poll_interval_s);
        it.hold = seconds(self.hold_s).unwrap_or_default();
        let interval = Duration::from_millis(self.pacing_interval_ms.into());
        it.pacing = narrow(self.pacing_burst)?.map(|burst| Pacing { burst, interval });
        it.reset_cause = self.reset_cause()?;
        Ok(it)
    }

    fn reset_cause(&self) -> Result<Option<ResetCause>> {
        Ok(Some(match self.reset_cause {
            FYBER_RESET_UNREPORTED => return Ok(None),
            FYBER_RESET_UNKNOWN => ResetCause::Unknown,
            FYBER_RESET_POWER_ON => ResetCause::PowerOn,
            FYBER_RESET_BROWN_OUT => ResetCause::BrownOut,
            FYBER_RESET_PIN => ResetCause::Pin,
            FYBER_RESET_SOFTWARE => ResetCause::Software,
            FYBER_RESET_WATCHDOG => ResetCause::Watchdog,
            FYBER_RESET_LOCKUP => ResetCause::Lockup,
            FYBER_RESET_WAKE => ResetCause::Wake,
            FYBER_RESET_PANIC => ResetCause::Panic { calls: [self.reset_address, 0, 0, 0] },
            FYBER_RESET_FAULT => ResetCause::Fault { at: self.reset_address },
            _ => return Err(FYBER_ERR_INVALID),
        }))
    }
}

fn parse_suites(names: &str) -> Result<SuiteSet> {
    names.as_bytes().split(|&byte| byte == b',').try_fold(SuiteSet::EMPTY, |all, name| {
        let found = SuiteSet::LINKED.iter().find(|it| it.name().as_bytes() == name.trim_ascii());
        found.map(|suite| all.with(suite)).ok_or(FYBER_ERR_UNSUPPORTED)
    })
}
