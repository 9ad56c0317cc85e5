//! Embassy's time: the board's 100 Hz counter, with SysTick as the alarm. The counter wraps after
//! 497 days.

use core::cell::RefCell;
use core::task::Waker;

use critical_section::Mutex;
use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};
use embassy_time_queue_utils::Queue;

use mps2::register::{COUNTER_100_HZ, SYSTICK_CONTROL, SYSTICK_RELOAD, SYSTICK_VALUE};

const CYCLES_PER_TICK: u32 = mps2::CLOCK_HZ / TICK_HZ as u32;
/// SysTick has 24 bits.
const LONGEST_ALARM: u32 = 0xff_ffff / CYCLES_PER_TICK;

struct Clock(Mutex<RefCell<Queue>>);

time_driver_impl!(static CLOCK: Clock = Clock(Mutex::new(RefCell::new(Queue::new()))));

impl Clock {
    /// Wakes the tasks that are due, and sets the alarm for the next.
    fn advance(&self, timers: &mut Queue) {
        let now = self.now();
        let ticks = (timers.next_expiration(now) - now).min(LONGEST_ALARM.into());
        SYSTICK_RELOAD.write(ticks as u32 * CYCLES_PER_TICK);
        SYSTICK_VALUE.write(0);
        // Enabled, with its interrupt, on the core's clock.
        SYSTICK_CONTROL.write(0b111);
    }
}

impl Driver for Clock {
    fn now(&self) -> u64 {
        COUNTER_100_HZ.read().into()
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| {
            let mut timers = self.0.borrow_ref_mut(section);
            if timers.schedule_wake(at, waker) {
                self.advance(&mut timers);
            }
        });
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    critical_section::with(|section| CLOCK.advance(&mut CLOCK.0.borrow_ref_mut(section)));
}
