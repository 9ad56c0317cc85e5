//! Why the board last reset.
//!
//! A chip's own flags cannot tell a crash from a restart, so a crash leaves a note in RAM.

use core::mem::MaybeUninit;

use fyber_node::ResetCause;

const CALLS: usize = 4;

/// A mark, then addresses. After a trial another version reads it, so its layout must not change.
#[unsafe(link_section = ".retained.crash")]
static mut NOTE: MaybeUninit<Note> = MaybeUninit::uninit();

#[repr(C)]
struct Note {
    mark: u32,
    addresses: [u32; CALLS],
}

const PANIC: u32 = u32::from_le_bytes(*b"PNIC");
const FAULT: u32 = u32::from_le_bytes(*b"FALT");

/// Refines what the chip says by the note of a crash, if any. The note is then gone.
pub fn or_crash(cause: ResetCause) -> ResetCause {
    let place = (&raw mut NOTE).cast::<Note>();
    // SAFETY: only a crash, which never returns, also uses the note. RAM always holds some value,
    // which a volatile read takes as it is, and any value is a `Note`.
    let note = unsafe {
        let note = place.read_volatile();
        (&raw mut (*place).mark).write_volatile(0);
        note
    };
    let may_be_crash = matches!(cause, ResetCause::Software | ResetCause::Unknown);
    match note.mark {
        PANIC if may_be_crash => ResetCause::Panic { calls: note.addresses },
        FAULT if may_be_crash => ResetCause::Fault { at: note.addresses[0] },
        _ => cause,
    }
}

/// Nobody reads a panic in the field, and the messages take 16 KB. Debug builds print them.
#[cfg(not(debug_assertions))]
mod crash {
    use core::arch::asm;
    use core::ptr;

    use cortex_m_rt::{ExceptionFrame, exception};

    use super::{CALLS, FAULT, NOTE, Note, PANIC};

    /// It records calls, since a look at its argument would link the messages and the files' names.
    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
        unsafe extern "C" {
            static _stack_end: u32;
            static _stack_start: u32;
        }
        let stack = (&raw const _stack_end).addr()..=(&raw const _stack_start).addr() - 8;
        let mut frame: usize;
        // SAFETY: it only reads a register.
        unsafe { asm!("mov {}, r7", out(reg) frame, options(nomem, nostack, preserves_flags)) };

        // On Thumb, Rust keeps r7 pointing at the caller's r7 and the return address.
        let mut addresses = [0; CALLS];
        for address in &mut addresses {
            if !stack.contains(&frame) || !frame.is_multiple_of(4) {
                break;
            }
            // SAFETY: both words are in the stack, and aligned.
            let [outer, link] =
                unsafe { ptr::with_exposed_provenance::<[u32; 2]>(frame).read_volatile() };
            // What follows a call that never returns may be another function.
            *address = (link & !1).saturating_sub(2);
            frame = outer as usize;
        }
        reset(Note { mark: PANIC, addresses })
    }

    #[exception]
    unsafe fn HardFault(frame: &ExceptionFrame) -> ! {
        reset(Note { mark: FAULT, addresses: [frame.pc(); CALLS] })
    }

    fn reset(note: Note) -> ! {
        cortex_m::interrupt::disable();
        // SAFETY: nothing else runs from here on.
        unsafe { (&raw mut NOTE).cast::<Note>().write_volatile(note) };
        cortex_m::peripheral::SCB::sys_reset()
    }
}
