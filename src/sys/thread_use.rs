//! Whether another thread is using its CPU.

use super::process::monotonic_micros;

/// Over a shorter time, a thread that has merely been preempted would look idle.
const SPAN_MICROS: u64 = 3000;

pub struct ThreadUse {
    clock: libc::clockid_t,
    /// When the span began, and the CPU time that the thread had used by then.
    since: Option<(u64, u64)>,
}

impl ThreadUse {
    /// It makes no system call.
    pub fn of_this_thread() -> Self {
        let mut clock = 0;
        // SAFETY: this thread exists, and the answer goes to a local.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        Self { clock, since: None }
    }

    /// Whether it has hardly run during the last span. The first question starts the first span.
    pub fn has_been_idle(&mut self) -> bool {
        let now = monotonic_micros();
        if self.since.is_some_and(|(start, _)| now - start < SPAN_MICROS) {
            return false;
        }
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: stores the time in a local. That of a thread that has ended stays 0.
        unsafe { libc::clock_gettime(self.clock, &mut time) };
        let used = time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000;
        let before = self.since.replace((now, used));
        before.is_some_and(|(start, then)| used.saturating_sub(then) < (now - start) / 8)
    }
}
