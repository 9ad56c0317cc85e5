//! The board's registers.

#![expect(missing_docs, reason = "they have the names in the data sheets")]

#[derive(Clone, Copy)]
pub struct Register(usize);

impl Register {
    pub fn read(self) -> u32 {
        // SAFETY: the only registers are those below, which are mapped and do no DMA.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    pub fn write(self, value: u32) {
        // SAFETY: as above.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }
}

pub const SYSTICK_CONTROL: Register = Register(0xe000_e010);
pub const SYSTICK_RELOAD: Register = Register(0xe000_e014);
pub const SYSTICK_VALUE: Register = Register(0xe000_e018);

pub const TIMER_CONTROL: Register = Register(0x4000_0000);
pub const TIMER_VALUE: Register = Register(0x4000_0004);
pub const TIMER_RELOAD: Register = Register(0x4000_0008);

pub const UART_DATA: Register = Register(0x4000_4000);
pub const UART_STATE: Register = Register(0x4000_4004);
pub const UART_CONTROL: Register = Register(0x4000_4008);

pub const WATCHDOG_LOAD: Register = Register(0x4000_8000);
pub const WATCHDOG_CONTROL: Register = Register(0x4000_8008);
pub const WATCHDOG_CLEAR: Register = Register(0x4000_800c);

pub const LEDS: Register = Register(0x4002_8000);
pub const COUNTER_100_HZ: Register = Register(0x4002_8014);

/// The LAN9118, by the names in its data sheet.
pub mod lan {
    use super::Register;

    pub const RX_DATA_FIFO: Register = Register(0x4020_0000);
    pub const TX_DATA_FIFO: Register = Register(0x4020_0020);
    pub const RX_STATUS_FIFO: Register = Register(0x4020_0040);
    pub const TX_STATUS_FIFO: Register = Register(0x4020_0048);
    pub const IRQ_CFG: Register = Register(0x4020_0054);
    pub const INT_STS: Register = Register(0x4020_0058);
    pub const INT_EN: Register = Register(0x4020_005c);
    pub const TX_CFG: Register = Register(0x4020_0070);
    pub const RX_FIFO_INF: Register = Register(0x4020_007c);
    pub const MAC_CSR_CMD: Register = Register(0x4020_00a4);
    pub const MAC_CSR_DATA: Register = Register(0x4020_00a8);
}
