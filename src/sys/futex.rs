//! Mutexes that survive `fork`.
//!
//! `parking_lot`'s waiters sit in a global table, so a forked child can hand a lock to a thread that
//! only exists in the parent. Here only the kernel knows of waiters, and a child has none.

use lock_api::{GuardNoSend, RawMutex};
use std::sync::atomic::{AtomicU32, Ordering::*};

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

pub struct Futex(AtomicU32);

impl Futex {
    fn call(&self, operation: i32, value: u32) {
        let (word, no_timeout) = (self.0.as_ptr(), std::ptr::null::<libc::timespec>());
        // SAFETY: the word outlives the call. Any way in which a wait ends is fine.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                word,
                operation | libc::FUTEX_PRIVATE_FLAG,
                value,
                no_timeout,
            )
        };
    }

    #[cold]
    fn wait(&self) {
        // Most holders are done sooner than a thread can be put to sleep and woken.
        for _ in 0..200 {
            if self.0.load(Relaxed) == FREE && self.try_lock() {
                return;
            }
            std::hint::spin_loop();
        }
        while self.0.swap(WANTED, Acquire) != FREE {
            self.call(libc::FUTEX_WAIT, WANTED);
        }
    }
}

// SAFETY: only the thread that changes the word from FREE goes on.
unsafe impl RawMutex for Futex {
    const INIT: Self = Self(AtomicU32::new(FREE));
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.0.compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_ok()
    }

    #[inline]
    unsafe fn unlock(&self) {
        if self.0.swap(FREE, Release) == WANTED {
            self.call(libc::FUTEX_WAKE, 1);
        }
    }
}
