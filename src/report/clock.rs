//! The time during which at least one thread is inside a netCDF call.
//!
//! So a call within a call counts once, calls that overlap count once, and the sum never exceeds
//! the time that has passed. Nothing here runs until a file is opened with a report.

use crate::sys::process::monotonic_micros;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// When the process started, as far as we know. 0 before it is known.
static ORIGIN: AtomicU64 = AtomicU64::new(0);
/// In the low [`THREAD_BITS`], the threads that are inside. Above them, and wrapping, the
/// microseconds so far, less the time at which the first of those threads came in.
static INSIDE: AtomicU64 = AtomicU64::new(0);
const THREAD_BITS: u32 = 18;
const THREADS: u64 = (1 << THREAD_BITS) - 1;

/// Whether this thread is counted in [`INSIDE`]. One that is cancelled in a call leaves as it ends.
struct Presence(Cell<bool>);

impl Drop for Presence {
    fn drop(&mut self) {
        if self.0.get() {
            count_out();
        }
    }
}

thread_local! {
    static PRESENCE: Presence = const { Presence(Cell::new(false)) };
}

#[inline(always)]
pub fn is_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

/// Times `call` if the clock is running. It owns nothing meanwhile, so a cancel may unwind it.
#[inline]
pub fn timed<R>(call: impl FnOnce() -> R) -> R {
    let is_outermost = is_running() && enter();
    let result = call();
    if is_outermost {
        leave();
    }
    result
}

/// Whether this thread is being timed.
pub(super) fn is_in_call() -> bool {
    is_running() && PRESENCE.try_with(|it| it.0.get()).unwrap_or(true)
}

/// False if this thread is inside already.
#[inline(never)]
fn enter() -> bool {
    // An exit handler has no thread-locals left. Counting its thread twice changes no time.
    let is_outermost = PRESENCE.try_with(|it| !it.0.replace(true)).unwrap_or(true);
    if is_outermost {
        update(
            |inside| if inside & THREADS == 0 { inside.wrapping_sub(now()) } else { inside } + 1,
        );
    }
    is_outermost
}

#[inline(never)]
fn leave() {
    if PRESENCE.try_with(|it| it.0.replace(false)).unwrap_or(true) {
        count_out();
    }
}

fn count_out() {
    update(|inside| match inside & THREADS {
        0 => inside,
        1 => inside.wrapping_add(now()) - 1,
        _ => inside - 1,
    });
}

fn update(change: impl Fn(u64) -> u64) {
    let _ = INSIDE.fetch_update(Relaxed, Relaxed, |inside| Some(change(inside)));
}

fn now() -> u64 {
    monotonic_micros() << THREAD_BITS
}

/// Takes now as the start of the process, unless an earlier moment has been.
pub(super) fn set_origin() {
    if ORIGIN.load(Relaxed) == 0 {
        ORIGIN.store(monotonic_micros(), Relaxed);
    }
}

pub(super) fn run() {
    IS_RUNNING.store(true, Relaxed);
}

/// In a forked child, which has only this thread.
pub(super) fn reset() {
    ORIGIN.store(monotonic_micros(), Relaxed);
    INSIDE.store(0, Relaxed);
    if is_running() {
        let _ = PRESENCE.try_with(|it| it.0.set(false));
    }
}

/// The seconds inside calls, those under way included, and the seconds in all.
pub(super) fn seconds() -> (f64, f64) {
    let inside = INSIDE.load(Relaxed);
    let inside = if inside & THREADS == 0 { inside } else { inside.wrapping_add(now()) };
    let elapsed = monotonic_micros() - ORIGIN.load(Relaxed);
    ((inside >> THREAD_BITS) as f64 / 1e6, elapsed as f64 / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_inside_once_and_not_after_its_end() {
        let threads_inside = || INSIDE.load(Relaxed) & THREADS;
        run();
        timed(|| {
            assert_eq!(timed(threads_inside), 1);
            assert_eq!(std::thread::spawn(move || timed(threads_inside)).join().ok(), Some(2));
            // As a thread does that is cancelled, this one ends without leaving.
            assert_eq!(std::thread::spawn(enter).join().ok(), Some(true));
            assert_eq!(threads_inside(), 1);
        });
        assert_eq!(threads_inside(), 0);
    }
}
