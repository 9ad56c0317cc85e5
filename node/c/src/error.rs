//! The error codes, and their names.

use core::ffi::{c_char, c_int};

use fyber_node::flash::OpenError;
use fyber_node::{Failure, ReadingError, StartError, StorageError, SubmitError};

pub(crate) type Result<T = (), E = c_int> = core::result::Result<T, E>;

/// A pointer that is needed is null.
pub const FYBER_ERR_NULL: c_int = -1;
/// A buffer, or the node's memory, is too short.
pub const FYBER_ERR_TOO_SHORT: c_int = -2;
/// The node's memory, or a structure, is not aligned.
pub const FYBER_ERR_MISALIGNED: c_int = -3;
/// A structure's `struct_size` is not set.
pub const FYBER_ERR_STRUCT_SIZE: c_int = -4;
/// A text is not UTF-8.
pub const FYBER_ERR_UTF8: c_int = -5;
/// A value is out of range.
pub const FYBER_ERR_INVALID: c_int = -6;
/// This version or this build of the library lacks what was asked for.
pub const FYBER_ERR_UNSUPPORTED: c_int = -7;
/// The call came from inside one of the node's callbacks.
pub const FYBER_ERR_IN_CALLBACK: c_int = -8;
/// The node has not been started, or has been stopped or moved.
pub const FYBER_ERR_NOT_STARTED: c_int = -9;
/// The memory holds a node that is running.
pub const FYBER_ERR_IN_USE: c_int = -10;
/// A reading comes after `fyber_retain`.
pub const FYBER_ERR_ASLEEP: c_int = -11;
/// The callback for randomness failed.
pub const FYBER_ERR_RANDOM: c_int = -12;
/// A callback for flash failed.
pub const FYBER_ERR_FLASH: c_int = -13;
/// The state's flash has no room.
pub const FYBER_ERR_FLASH_FULL: c_int = -14;
/// What flash holds is damaged.
pub const FYBER_ERR_FLASH_DAMAGED: c_int = -15;
/// Flash was written with another size, or by newer software. It is left untouched.
pub const FYBER_ERR_FLASH_FORMAT: c_int = -16;
/// The credential is blank, damaged or too new.
pub const FYBER_ERR_CREDENTIAL: c_int = -17;
/// The credential or the gateway allows none of the node's suites.
pub const FYBER_ERR_NO_SUITE: c_int = -18;
/// There will be room once the gateway has acknowledged earlier readings.
pub const FYBER_ERR_QUEUE_FULL: c_int = -19;
/// A reading's name is empty, too long, or has control characters.
pub const FYBER_ERR_NAME: c_int = -20;
/// A reading's unit is too long, or has control characters.
pub const FYBER_ERR_UNIT: c_int = -21;
/// A reading's text is too long, or its number is not finite.
pub const FYBER_ERR_VALUE: c_int = -22;
/// A reading's time is not in the years 1970 to 9999.
pub const FYBER_ERR_TIME: c_int = -23;
/// A datagram was malformed, forged, repeated or late. Bad links produce all of these.
pub const FYBER_ERR_DROPPED: c_int = -24;
/// The gateway is out of reach, or the credential is for another.
pub const FYBER_ERR_NO_ANSWER: c_int = -25;
/// The link loses too much to finish an exchange.
pub const FYBER_ERR_NO_PROGRESS: c_int = -26;
/// The device is not enrolled, is revoked or suspended, or has another key at the gateway.
pub const FYBER_ERR_REFUSED: c_int = -27;
/// The gateway is busy, or cannot write to its store.
pub const FYBER_ERR_GATEWAY_BUSY: c_int = -28;
/// The gateway's answer makes no sense to this node.
pub const FYBER_ERR_PROTOCOL: c_int = -29;

/// Names a code. The text is static, and never null.
#[unsafe(no_mangle)]
pub extern "C" fn fyber_strerror(code: c_int) -> *const c_char {
    match code {
        0.. => c"success",
        FYBER_ERR_NULL => c"a pointer is null",
        FYBER_ERR_TOO_SHORT => c"the memory is too short",
        FYBER_ERR_MISALIGNED => c"the memory is misaligned",
        FYBER_ERR_STRUCT_SIZE => c"struct_size is not set",
        FYBER_ERR_UTF8 => c"a text is not UTF-8",
        FYBER_ERR_INVALID => c"a value is out of range",
        FYBER_ERR_UNSUPPORTED => c"not in this build of the library",
        FYBER_ERR_IN_CALLBACK => c"called from a callback",
        FYBER_ERR_NOT_STARTED => c"the node is not started",
        FYBER_ERR_IN_USE => c"the node is started already",
        FYBER_ERR_ASLEEP => c"the node is asleep",
        FYBER_ERR_RANDOM => c"the random generator failed",
        FYBER_ERR_FLASH => c"the flash failed",
        FYBER_ERR_FLASH_FULL => c"the flash is full",
        FYBER_ERR_FLASH_DAMAGED => c"the flash is damaged",
        FYBER_ERR_FLASH_FORMAT => c"the flash has another layout or version",
        FYBER_ERR_CREDENTIAL => c"the credential is unusable",
        FYBER_ERR_NO_SUITE => c"no suite is allowed",
        FYBER_ERR_QUEUE_FULL => c"the queue is full",
        FYBER_ERR_NAME => c"bad name",
        FYBER_ERR_UNIT => c"bad unit",
        FYBER_ERR_VALUE => c"bad value",
        FYBER_ERR_TIME => c"bad time",
        FYBER_ERR_DROPPED => c"the datagram was dropped",
        FYBER_ERR_NO_ANSWER => c"no answer",
        FYBER_ERR_NO_PROGRESS => c"the link loses too much",
        FYBER_ERR_REFUSED => c"the gateway refuses this device",
        FYBER_ERR_GATEWAY_BUSY => c"the gateway is busy",
        FYBER_ERR_PROTOCOL => c"the gateway makes no sense",
        _ => c"unknown error",
    }
    .as_ptr()
}

/// An error of the Rust library.
pub(crate) trait Coded {
    fn code(self) -> c_int;
}

impl Coded for StorageError {
    fn code(self) -> c_int {
        match self {
            Self::Full => FYBER_ERR_FLASH_FULL,
            Self::Damaged => FYBER_ERR_FLASH_DAMAGED,
            Self::NewerFormat => FYBER_ERR_FLASH_FORMAT,
            _ => FYBER_ERR_FLASH,
        }
    }
}

impl Coded for OpenError {
    fn code(self) -> c_int {
        match self {
            Self::Range(_) => FYBER_ERR_INVALID,
            Self::Layout | Self::Version(_) => FYBER_ERR_FLASH_FORMAT,
            _ => FYBER_ERR_FLASH,
        }
    }
}

impl Coded for StartError {
    fn code(self) -> c_int {
        match self {
            Self::NoSuite => FYBER_ERR_NO_SUITE,
            Self::Storage(error) => error.code(),
            _ => FYBER_ERR_INVALID,
        }
    }
}

impl Coded for SubmitError {
    fn code(self) -> c_int {
        match self {
            Self::Invalid(ReadingError::Name) => FYBER_ERR_NAME,
            Self::Invalid(ReadingError::Unit) => FYBER_ERR_UNIT,
            Self::Invalid(ReadingError::Time) => FYBER_ERR_TIME,
            Self::QueueFull => FYBER_ERR_QUEUE_FULL,
            Self::Storage(error) => error.code(),
            Self::Asleep => FYBER_ERR_ASLEEP,
            _ => FYBER_ERR_VALUE,
        }
    }
}

impl Coded for Failure {
    fn code(self) -> c_int {
        match self {
            Self::NoAnswer => FYBER_ERR_NO_ANSWER,
            Self::NoProgress => FYBER_ERR_NO_PROGRESS,
            Self::NotEnrolled | Self::KeyMismatch => FYBER_ERR_REFUSED,
            Self::NoCommonSuite => FYBER_ERR_NO_SUITE,
            Self::GatewayBusy => FYBER_ERR_GATEWAY_BUSY,
            Self::Storage(error) => error.code(),
            Self::BufferTooShort => FYBER_ERR_TOO_SHORT,
            _ => FYBER_ERR_PROTOCOL,
        }
    }
}

impl Coded for fyber_node::CredentialError {
    fn code(self) -> c_int {
        FYBER_ERR_CREDENTIAL
    }
}
