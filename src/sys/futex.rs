//! A mutex that survives `fork`.
//!
//! `parking_lot`'s waiters sit in a global table, so a forked child can hand a lock to a thread that
//! only exists in the parent. Here only the kernel knows of waiters, and a child has none.

use lock_api::{GuardNoSend, RawMutex};
use std::sync::atomic::{AtomicU32, Ordering::*};

const FREE: u32 = 0;
const TAKEN: u32 = 1;
/// Taken, and a thread may be waiting.
const WANTED: u32 = 2;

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
