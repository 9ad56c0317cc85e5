//! The last thing that a bootloader does.

use cortex_m::peripheral::SCB;
use embassy_boot::BootError;

use crate::Layout;

/// Starts the firmware in the active slot, if [`prepare`](crate::prepare) has left a whole one.
///
/// # Safety
///
/// No interrupt may be enabled, and the active slot must be mapped at its address.
pub unsafe fn start(prepared: Result<(), BootError>) -> ! {
    let vectors = Layout::linked().active.start as *const u32;
    // SAFETY: the slot is mapped.
    let is_blank = unsafe { vectors.read_volatile() } == u32::MAX;
    if prepared.is_err() || is_blank {
        // Until the watchdog resets the chip, or a probe writes the first firmware.
        loop {
            cortex_m::asm::wfi();
        }
    }
    // SAFETY: the slot starts with a vector table, and nothing of this program is used again.
    unsafe {
        (*SCB::PTR).vtor.write(vectors.addr() as u32);
        cortex_m::asm::dsb();
        cortex_m::asm::bootload(vectors)
    }
}

/// Defines what a bootloader does after a panic or a fault: it resets, and so tries again.
#[macro_export]
macro_rules! reset_on_crash {
    () => {
        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
            cortex_m::peripheral::SCB::sys_reset()
        }

        #[cortex_m_rt::exception(trampoline = false)]
        unsafe fn HardFault() -> ! {
            cortex_m::peripheral::SCB::sys_reset()
        }
    };
}
