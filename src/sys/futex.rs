//! Mutexes that survive `fork`.
//!
//! `parking_lot`'s waiters sit in a global table, so a forked child can hand a lock to a thread that
//! only exists in the parent. Here only the kernel knows of waiters, and a child has none.

use lock_api::{GuardNoSend, RawMutex, RawMutexTimed};
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::time::{Duration, Instant};

const FREE: u32 = 0;
const TAKEN: u32 = 1;
/// Taken, and a thread may be waiting.
const WANTED: u32 = 2;

/// Excludes other threads from a few system calls, which leave no state half changed. A forked child
/// therefore takes it even if a thread of its parent had it.
pub struct ShortTurn(AtomicU32);

pub struct ShortTurnGuard<'a>(&'a AtomicU32);

impl ShortTurn {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn take(&self) -> ShortTurnGuard<'_> {
        let this_process = std::process::id();
        while self.0.swap(this_process, Acquire) == this_process {
            std::thread::yield_now();
        }
        ShortTurnGuard(&self.0)
    }
}

impl Drop for ShortTurnGuard<'_> {
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

fn call(word: &AtomicU32, operation: i32, value: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(|it| libc::timespec {
        tv_sec: it.as_secs() as libc::time_t,
        tv_nsec: it.subsec_nanos().into(),
    });
    let (word, operation) = (word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the word and the time outlive the call. Any way in which a wait ends is fine.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, value, timeout.as_ref()) };
}

/// It may return early. Unlike in the C library's sleeps, the thread cannot be cancelled.
pub fn sleep_while(word: &AtomicU32, value: u32, timeout: Option<Duration>) {
    call(word, libc::FUTEX_WAIT, value, timeout);
}

pub fn wake_one(word: &AtomicU32) {
    call(word, libc::FUTEX_WAKE, 1, None);
}

/// Tries for a moment to take a lock. Most holders are done sooner than a thread can be put to sleep
/// and woken.
pub fn spin_until(is_taken: impl Fn() -> bool) -> bool {
    (0..200).any(|_| {
        std::hint::spin_loop();
        is_taken()
    })
}

pub struct Futex(AtomicU32);

impl Futex {
    /// False if the `deadline` came before the lock.
    #[cold]
    fn wait(&self, deadline: Option<Instant>) -> bool {
        if spin_until(|| self.0.load(Relaxed) == FREE && self.try_lock()) {
            return true;
        }
        while self.0.swap(WANTED, Acquire) != FREE {
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return false;
            }
            sleep_while(&self.0, WANTED, left);
        }
        true
    }
}

// SAFETY: as for `RawMutex`.
unsafe impl RawMutexTimed for Futex {
    type Duration = Duration;
    type Instant = Instant;

    #[inline]
    fn try_lock_for(&self, timeout: Duration) -> bool {
        self.try_lock() || self.wait(Some(Instant::now() + timeout))
    }

    fn try_lock_until(&self, deadline: Instant) -> bool {
        self.try_lock() || self.wait(Some(deadline))
    }
}

// SAFETY: only the thread that changes the word from FREE goes on.
unsafe impl RawMutex for Futex {
    const INIT: Self = Self(AtomicU32::new(FREE));
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait(None);
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.0.compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_ok()
    }

    #[inline]
    unsafe fn unlock(&self) {
        if self.0.swap(FREE, Release) == WANTED {
            wake_one(&self.0);
        }
    }
}
