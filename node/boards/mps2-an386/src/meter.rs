//! Counts the instructions that tasks run, and finds how deep the stack has been.
//!
//! Under `-icount shift=4` an instruction takes 16 ns of the board's time, so a timer counts them.

use core::fmt;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use mps2::register::{TIMER_CONTROL, TIMER_RELOAD, TIMER_VALUE};

const NANOS_PER_INSTRUCTION: u32 = 16;
const NANOS_PER_TICK: u32 = 1_000_000_000 / mps2::CLOCK_HZ;

/// The timer, which counts down, when the running task was last accounted for.
static SINCE: AtomicU32 = AtomicU32::new(0);
/// Ticks of all tasks since the last report.
static BUSY: AtomicU32 = AtomicU32::new(0);
/// Ticks of the running task since it last yielded.
static STRETCH: AtomicU32 = AtomicU32::new(0);
/// The longest such stretch since the last report.
static LONGEST: AtomicU32 = AtomicU32::new(0);
/// Whether a task has been woken since the executor last looked.
static READY: AtomicBool = AtomicBool::new(false);

pub fn start() {
    TIMER_RELOAD.write(u32::MAX);
    TIMER_VALUE.write(u32::MAX);
    TIMER_CONTROL.write(1);
    SINCE.store(TIMER_VALUE.read(), Relaxed);
}

fn account() {
    let ticks = SINCE.load(Relaxed).wrapping_sub(TIMER_VALUE.read());
    BUSY.fetch_add(ticks, Relaxed);
    LONGEST.fetch_max(STRETCH.fetch_add(ticks, Relaxed) + ticks, Relaxed);
}

/// Hands over the figures since the last report. The time that `show` takes is not counted.
pub fn report(show: impl FnOnce(fmt::Arguments<'_>)) {
    account();
    let [busy, longest] = [&BUSY, &LONGEST].map(|ticks| {
        (u64::from(ticks.swap(0, Relaxed)) * u64::from(NANOS_PER_TICK)
            / u64::from(NANOS_PER_INSTRUCTION)) as u32
    });
    show(format_args!("instructions={busy} longest={longest} stack={}", peak_stack()));
    SINCE.store(TIMER_VALUE.read(), Relaxed);
}

/// Bytes from the top of the stack to the lowest word that has lost its paint.
fn peak_stack() -> usize {
    unsafe extern "C" {
        static _stack_end: u32;
        static _stack_start: u32;
    }
    let (mut word, top) = (&raw const _stack_end, &raw const _stack_start);
    // SAFETY: the linker puts the stack between these, and the start-up code has painted it.
    while word < top && unsafe { word.read_volatile() } == cortex_m_rt::STACK_PAINT_VALUE {
        word = word.wrapping_add(1);
    }
    top.addr() - word.addr()
}

// SAFETY, for every `no_mangle` below: these are the executor's trace hooks, with its signatures.

#[unsafe(no_mangle)]
fn _embassy_trace_task_exec_begin(_executor: u32, _task: u32) {
    STRETCH.store(0, Relaxed);
    SINCE.store(TIMER_VALUE.read(), Relaxed);
}

#[unsafe(no_mangle)]
fn _embassy_trace_task_exec_end(_executor: u32, _task: u32) {
    account();
}

#[unsafe(no_mangle)]
fn _embassy_trace_poll_start(_executor: u32) {
    READY.store(false, Relaxed);
}

#[unsafe(no_mangle)]
fn _embassy_trace_task_ready_begin(_executor: u32, _task: u32) {
    READY.store(true, Relaxed);
}

/// The executor sleeps with WFE, which QEMU does not wait at: it would spin on a host core.
#[unsafe(no_mangle)]
fn _embassy_trace_executor_idle(_executor: u32) {
    critical_section::with(|_| {
        if !READY.load(Relaxed) {
            cortex_m::asm::wfi();
        }
    });
    cortex_m::asm::sev();
}

#[unsafe(no_mangle)]
fn _embassy_trace_task_new(_executor: u32, _task: u32) {}

#[unsafe(no_mangle)]
fn _embassy_trace_task_end(_executor: u32, _task: u32) {}
