//! `embassy-time` at one tick a millisecond. The system timer interrupts, but the time is read from a
//! counter, since an emulator on a busy machine drops interrupts.

use core::{cell::RefCell, task::Waker};

use cortex_m::peripheral::{SYST, syst::SystClkSource};
use critical_section::Mutex;
use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};
use embassy_time_queue_utils::Queue;
use tallygrad_core::Instant;

use crate::register::Register;

const CPU_HZ: u64 = 25_000_000;
const CYCLES_PER_TICK: u32 = (CPU_HZ / TICK_HZ) as u32;

struct Clock(Mutex<RefCell<(u64, Queue)>>);

time_driver_impl!(static CLOCK: Clock = Clock(Mutex::new(RefCell::new((0, Queue::new())))));

impl Driver for Clock {
    fn now(&self) -> u64 {
        critical_section::with(|masked| self.0.borrow_ref(masked).0)
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|masked| self.0.borrow_ref_mut(masked).1.schedule_wake(at, waker));
    }
}

pub(crate) fn start(mut timer: SYST) {
    Register::Prescale.write(CYCLES_PER_TICK - 1);
    Register::Counter.write(0);
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(CYCLES_PER_TICK - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
}

/// Advances the time and wakes the timers that are due. The `SysTick` handler must call it.
pub fn tick() {
    critical_section::with(|masked| {
        let (ticks, timers) = &mut *CLOCK.0.borrow_ref_mut(masked);
        *ticks += u64::from(Register::Counter.read().wrapping_sub(*ticks as u32));
        timers.next_expiration(*ticks);
    });
}

/// The time, as the core takes it.
pub fn now() -> Instant {
    Instant::from_micros(CLOCK.now() * (1_000_000 / TICK_HZ))
}

/// Calls `f`, and gives the CPU's cycles that it took, which must be less than a tick.
pub(crate) fn cycles<R>(f: impl FnOnce() -> R) -> (R, u32) {
    let (before, result) = (SYST::get_current(), f());
    (result, (before + CYCLES_PER_TICK - SYST::get_current()) % CYCLES_PER_TICK)
}
