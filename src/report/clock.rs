//! The time during which at least one thread is inside a netCDF call, and what it goes to.
//!
//! It is cut into laps, and each goes to what the thread that ends it has been doing. So a call within a
//! call counts once, calls that overlap count once, and the sum never exceeds the time that has passed.

use super::live::LIVE;
use super::meters;
use super::readings::Meter;
use crate::sys::process::monotonic_micros;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// In the low [`THREAD_BITS`], the threads that are inside. Above them, when the lap began.
static LAP: AtomicU64 = AtomicU64::new(0);
const THREAD_BITS: u32 = 18;
const THREADS: u64 = (1 << THREAD_BITS) - 1;

/// A thread that is cancelled in a call leaves as it ends.
struct LeaveAtEnd;

impl Drop for LeaveAtEnd {
    fn drop(&mut self) {
        leave();
    }
}

thread_local! {
    /// None unless this thread is counted in [`LAP`].
    static ACTIVITY: Cell<Option<Meter>> = const { Cell::new(None) };
    static LEAVE_AT_END: LeaveAtEnd = const { LeaveAtEnd };
}

/// Times `call`. Inside one that is taken for `Defining`, it corrects that. It owns nothing meanwhile, so
/// a cancel may unwind it.
#[inline]
pub fn timed<R>(activity: Meter, call: impl FnOnce() -> R) -> R {
    let is_outermost = meters::are_on() && enter(activity);
    let result = call();
    if is_outermost {
        leave();
    }
    result
}

/// Runs `wait`, and counts its time for `meter` if that is the program's.
pub fn waiting<R>(meter: Meter, wait: impl FnOnce() -> R) -> R {
    if !is_in_call() {
        return wait();
    }
    lap();
    let activity = ACTIVITY.replace(Some(meter));
    let result = wait();
    lap();
    ACTIVITY.set(activity);
    result
}

pub fn is_in_call() -> bool {
    meters::are_on() && ACTIVITY.get().is_some()
}

/// Ends a lap if this thread is in a call, and gives its microseconds.
pub(super) fn lap() -> u64 {
    ACTIVITY.get().map_or(0, |activity| end_lap(activity, 0))
}

/// False if this thread is inside already.
#[inline(never)]
fn enter(activity: Meter) -> bool {
    let outer = ACTIVITY.get();
    ACTIVITY.set(outer.filter(|&outer| outer != Meter::Defining).or(Some(activity)));
    if outer.is_none() {
        let _ = LEAVE_AT_END.try_with(|_| ());
        let start = |lap| if lap & THREADS == 0 { monotonic_micros() << THREAD_BITS } else { lap };
        let _ = LAP.fetch_update(Relaxed, Relaxed, |lap| Some(start(lap) + 1));
    }
    outer.is_none()
}

#[inline(never)]
fn leave() {
    ACTIVITY.take().map(|activity| end_lap(activity, 1));
}

fn end_lap(activity: Meter, leaving: u64) -> u64 {
    let mut now = 0;
    let (Ok(lap) | Err(lap)) = LAP.fetch_update(Relaxed, Relaxed, |lap| {
        let staying = (lap & THREADS).saturating_sub(leaving);
        // An inquiry has most likely been waiting for the call that stays.
        let goes_on = activity == Meter::Defining && leaving > 0 && staying > 0;
        now = if goes_on { lap >> THREAD_BITS } else { monotonic_micros() };
        Some(now << THREAD_BITS | staying)
    });
    let micros = (now << THREAD_BITS).wrapping_sub(lap & !THREADS) >> THREAD_BITS;
    if let Some(live) = LIVE.get() {
        live.meter(activity).fetch_add(micros, Relaxed);
        live.catch_up(now);
    }
    micros
}

/// In a forked child, which has only this thread.
pub(super) fn reset() {
    LAP.store(0, Relaxed);
    ACTIVITY.set(None);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_inside_once_and_not_after_its_end() {
        let threads_inside = || timed(Meter::Defining, || LAP.load(Relaxed) & THREADS);
        meters::switch_on();
        timed(Meter::Opening, || {
            assert_eq!(threads_inside(), 1);
            assert_eq!(std::thread::spawn(threads_inside).join().ok(), Some(2));
            // As a thread does that is cancelled, this one ends without leaving.
            assert_eq!(std::thread::spawn(|| enter(Meter::Opening)).join().ok(), Some(true));
            assert_eq!(threads_inside(), 1);
        });
        assert_eq!(LAP.load(Relaxed) & THREADS, 0);
    }
}
