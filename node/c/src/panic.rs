//! Hands a panic to the application. Nothing unwinds.

unsafe extern "C" {
    /// The application defines this. It is called if the library finds a bug in itself, and should
    /// reset the device. If it returns, the library spins.
    pub fn fyber_panic();
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: the application has defined it for this.
    unsafe { fyber_panic() };
    loop {
        core::hint::spin_loop();
    }
}

/// cbindgen:ignore
#[cfg(feature = "planted-panic")]
#[unsafe(no_mangle)]
extern "C" fn fyber_planted_panic(index: usize) -> u8 {
    [1, 2][index]
}
