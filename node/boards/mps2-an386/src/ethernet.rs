//! Enough of a LAN9118 driver for QEMU's model, which is never busy.

use core::task::Context;

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use embassy_net::driver::{Capabilities, Driver, HardwareAddress, LinkState, RxToken, TxToken};
use embassy_sync::waitqueue::AtomicWaker;

use mps2::register::lan::*;

const MTU: usize = 1514;
const CHECKSUM: usize = 4;
/// QEMU's default.
const ADDRESS: [u8; 6] = [0x52, 0x54, 0x00, 0x12, 0x34, 0x56];
const RX_STATUS_LEVEL: u32 = 1 << 3;

static WAKER: AtomicWaker = AtomicWaker::new();

#[derive(Clone, Copy)]
struct Interrupt;

// SAFETY: this is the controller's line on this board, and is constant.
unsafe impl InterruptNumber for Interrupt {
    fn number(self) -> u16 {
        13
    }
}

// SAFETY: the handler touches only an atomic waker and a register.
#[cortex_m_rt::exception]
unsafe fn DefaultHandler(number: i16) {
    assert!(number == Interrupt.number() as i16, "exception {number}");
    INT_STS.write(RX_STATUS_LEVEL);
    WAKER.wake();
}

pub struct Lan9118;

impl Lan9118 {
    pub fn new() -> Self {
        // MAC_CR: enable the receiver and the transmitter.
        MAC_CSR_DATA.write(1 << 2 | 1 << 3);
        MAC_CSR_CMD.write(1 << 31 | 1);
        TX_CFG.write(1 << 1);
        // An active-high, push-pull interrupt for each frame received.
        IRQ_CFG.write(1 << 8 | 1 << 4 | 1);
        INT_EN.write(RX_STATUS_LEVEL);
        // SAFETY: no critical section relies on this interrupt's own mask.
        unsafe { NVIC::unmask(Interrupt) };
        Self
    }
}

impl Driver for Lan9118 {
    type RxToken<'a> = Self;
    type TxToken<'a> = Self;

    fn receive(&mut self, context: &mut Context<'_>) -> Option<(Self, Self)> {
        WAKER.register(context.waker());
        (RX_FIFO_INF.read() >> 16 & 0xff != 0).then_some((Self, Self))
    }

    fn transmit(&mut self, _: &mut Context<'_>) -> Option<Self> {
        Some(Self)
    }

    fn link_state(&mut self, _: &mut Context<'_>) -> LinkState {
        LinkState::Up
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.max_transmission_unit = MTU;
        capabilities
    }

    fn hardware_address(&self) -> HardwareAddress {
        HardwareAddress::Ethernet(ADDRESS)
    }
}

impl RxToken for Lan9118 {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, handle: F) -> R {
        let length = (RX_STATUS_FIFO.read() >> 16 & 0x3fff) as usize;
        let mut frame = [[0; 4]; MTU.div_ceil(4)];
        for index in 0..length.div_ceil(4) {
            let word = RX_DATA_FIFO.read().to_le_bytes();
            if let Some(place) = frame.get_mut(index) {
                *place = word;
            }
        }
        handle(&mut frame.as_flattened_mut()[..length.saturating_sub(CHECKSUM).min(MTU)])
    }
}

impl TxToken for Lan9118 {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut frame = [[0; 4]; MTU.div_ceil(4)];
        let result = fill(&mut frame.as_flattened_mut()[..length]);
        // Two command words: the first and last segment of a frame, and the frame's length.
        TX_DATA_FIFO.write(1 << 13 | 1 << 12 | length as u32);
        TX_DATA_FIFO.write(length as u32);
        for &word in &frame[..length.div_ceil(4)] {
            TX_DATA_FIFO.write(u32::from_le_bytes(word));
        }
        TX_STATUS_FIFO.read();
        result
    }
}
