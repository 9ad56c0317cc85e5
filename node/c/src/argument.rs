//! Takes what C passes, and refuses all that can be seen to be wrong with it.

use core::ffi::{CStr, c_char, c_void};
use core::mem::MaybeUninit;
use core::{fmt, ptr, slice};

use crate::error::*;

/// Past this, a `struct_size` is garbage rather than that of a later version.
const MAX_STRUCT_SIZE: usize = 4096;

/// A structure that begins with its `struct_size`, and that later versions may lengthen. A new
/// field must begin at or past the old size, since callers do not clear padding.
///
/// # Safety
///
/// Any bytes must be a valid value, so it may hold no `bool`, reference or enum.
pub(crate) unsafe trait Extensible: Sized {
    /// Where the last field of its first version ends.
    const FIRST_SIZE: usize;
}

unsafe fn declared_size<T: Extensible>(pointer: *const T) -> Result<usize> {
    if pointer.is_null() {
        return Err(FYBER_ERR_NULL);
    }
    // A later field may raise its alignment, which an older caller cannot know.
    if !pointer.cast::<usize>().is_aligned() {
        return Err(FYBER_ERR_MISALIGNED);
    }
    // SAFETY: every version of the structure begins with this.
    let size = unsafe { pointer.cast::<usize>().read() };
    (T::FIRST_SIZE..=MAX_STRUCT_SIZE).contains(&size).then_some(size).ok_or(FYBER_ERR_STRUCT_SIZE)
}

/// Fields that the caller lacks are zero. Fields that this version lacks must be.
pub(crate) unsafe fn input<T: Extensible>(pointer: *const T) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller has declared that many bytes, and any bytes make a `T`.
    unsafe {
        let (size, source) = (declared_size(pointer)?, pointer.cast::<u8>());
        let known = size.min(size_of::<T>());
        if slice::from_raw_parts(source.add(known), size - known).iter().any(|&byte| byte != 0) {
            return Err(FYBER_ERR_UNSUPPORTED);
        }
        ptr::copy_nonoverlapping(source, value.as_mut_ptr().cast(), known);
        Ok(value.assume_init())
    }
}

/// A structure to fill. It is checked first, so that nothing is taken from the node and then lost.
pub(crate) struct Output<T> {
    pointer: *mut T,
    size: usize,
}

impl<T: Extensible> Output<T> {
    pub(crate) unsafe fn new(pointer: *mut T) -> Result<Self> {
        // SAFETY: as the caller promises.
        Ok(Self { pointer, size: unsafe { declared_size(pointer) }? })
    }

    /// `fill` starts from zeros. The caller gets the fields that it has, and zeros in any others.
    pub(crate) fn write(self, fill: impl FnOnce(&mut T)) {
        let (mut value, target) = (MaybeUninit::<T>::zeroed(), self.pointer.cast::<u8>());
        // SAFETY: zeros make a `T`, and the caller has declared `size` bytes.
        unsafe {
            fill(value.assume_init_mut());
            target.write_bytes(0, self.size);
            ptr::copy_nonoverlapping(value.as_ptr().cast(), target, self.size.min(size_of::<T>()));
            target.cast::<usize>().write(self.size);
        }
    }
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Result<&'a str> {
    // SAFETY: as the caller promises.
    unsafe { optional_text(pointer) }?.ok_or(FYBER_ERR_NULL)
}

pub(crate) unsafe fn optional_text<'a>(pointer: *const c_char) -> Result<Option<&'a str>> {
    // SAFETY: text that is not null ends with a NUL.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().or(Err(FYBER_ERR_UTF8))
}

fn check_span(pointer: *const c_void, length: usize) -> Result {
    match (pointer.is_null(), isize::try_from(length)) {
        (true, _) => Err(FYBER_ERR_NULL),
        // It is probably a negative result of `recv`.
        (_, Err(_)) => Err(FYBER_ERR_INVALID),
        _ => Ok(()),
    }
}

pub(crate) unsafe fn bytes<'a>(pointer: *const c_void, length: usize) -> Result<&'a [u8]> {
    // SAFETY: as the caller promises, now that it is not null.
    check_span(pointer, length).map(|()| unsafe { slice::from_raw_parts(pointer.cast(), length) })
}

pub(crate) unsafe fn bytes_mut<'a>(pointer: *mut c_void, length: usize) -> Result<&'a mut [u8]> {
    check_span(pointer, length)?;
    // SAFETY: as above.
    Ok(unsafe { slice::from_raw_parts_mut(pointer.cast(), length) })
}

/// Writes `text` and a NUL, cut to whole characters if need be.
pub(crate) fn print(out: &mut [c_char], text: &dyn fmt::Display) {
    struct Cursor<'a>(slice::IterMut<'a, c_char>);

    impl fmt::Write for Cursor<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fitting = text.floor_char_boundary(self.0.len().saturating_sub(1));
            text.bytes().take(fitting).zip(&mut self.0).for_each(|(byte, to)| *to = byte as c_char);
            if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }

    out.fill(0);
    let _ = fmt::write(&mut Cursor(out.iter_mut()), format_args!("{text}"));
}
