//! The operator's settings.

use core::ffi::{c_char, c_int};

use ::fyber_node::{MAX_SETTING_KEY, MAX_SETTING_TEXT, Setting, Value};

use crate::argument::{Extensible, Output, optional_text, print};
use crate::handle::{call, fyber_node, tell};
use crate::readings::{FYBER_BOOLEAN, FYBER_FLOAT64, FYBER_INTEGER, FYBER_TEXT};

/// A value that the operator has set for this device, or has removed.
#[repr(C)]
pub struct fyber_setting {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// Which field has the value. It is never `FYBER_FLOAT32`; with `FYBER_NONE`, go back to the default.
    pub kind: u32,
    /// A whole number, or a truth.
    pub integer: i64,
    /// A finite number.
    pub float64: f64,
    /// Its key.
    pub key: [c_char; 33],
    /// A text.
    pub text: [c_char; 129],
}

const _: () = assert!(MAX_SETTING_KEY == 32 && MAX_SETTING_TEXT == 128);

// SAFETY: it has only numbers.
unsafe impl Extensible for fyber_setting {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, text) + size_of::<[c_char; 129]>();
}

impl fyber_setting {
    fn fill(&mut self, setting: Setting<'_>) {
        print(&mut self.key, &setting.key);
        match setting.value {
            Some(Value::Integer(number)) => (self.kind, self.integer) = (FYBER_INTEGER, number),
            Some(Value::Boolean(truth)) => {
                (self.kind, self.integer) = (FYBER_BOOLEAN, truth.into())
            }
            Some(Value::Float(number)) => (self.kind, self.float64) = (FYBER_FLOAT64, number),
            Some(Value::Text(text)) => {
                self.kind = FYBER_TEXT;
                print(&mut self.text, &text);
            }
            _ => {}
        }
    }
}

/// Returns 1 and the next setting, or 0 if there is none. After each start the stored ones come at once,
/// and then each change. The next comes only after `fyber_finish_setting`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_take_setting(
    node: *mut fyber_node,
    setting: *mut fyber_setting,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            let output = Output::new(setting)?;
            Ok(node.take_setting().map(|it| output.write(|out| out.fill(it))).is_some().into())
        })
    }
}

/// Accepts and stores the setting that was taken if `rejection` is null. Otherwise the operator sees the
/// first 64 bytes of that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_finish_setting(
    node: *mut fyber_node,
    rejection: *const c_char,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            node.finish_setting(optional_text(rejection)?.map_or(Ok(()), Err));
            Ok(0)
        })
    }
}

/// Takes no more settings until the next start. One that is not finished stays pending.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_stop_taking_settings(node: *mut fyber_node) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| node.stop_taking_settings()) }
}
