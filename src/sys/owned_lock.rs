//! A reentrant lock whose word is its owner, so that a signal handler can always tell whether the
//! thread that it has interrupted has it. With a separate owner, there is a moment at which it cannot.

use super::futex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

const NOBODY: usize = 0;

pub struct OwnedLock {
    owner: AtomicUsize,
    /// It is 1 if a thread may be waiting.
    is_wanted: AtomicU32,
}

/// The outermost hold of a thread on the lock.
pub struct Hold<'a>(&'a OwnedLock);

impl OwnedLock {
    pub const fn new() -> Self {
        Self { owner: AtomicUsize::new(NOBODY), is_wanted: AtomicU32::new(0) }
    }

    /// None if the `thread`, which is not 0, has it already.
    #[inline]
    pub fn take(&self, thread: usize) -> Option<Hold<'_>> {
        match self.owner.compare_exchange(NOBODY, thread, SeqCst, Relaxed) {
            Ok(_) => {}
            Err(owner) if owner == thread => return None,
            Err(_) => self.wait(thread),
        }
        Some(Hold(self))
    }

    #[cold]
    fn wait(&self, thread: usize) {
        let try_to_take = || self.owner.compare_exchange(NOBODY, thread, SeqCst, SeqCst).is_ok();
        if futex::spin_until(|| self.owner.load(Relaxed) == NOBODY && try_to_take()) {
            return;
        }
        loop {
            self.is_wanted.store(1, SeqCst);
            if try_to_take() {
                return;
            }
            futex::sleep_while(&self.is_wanted, 1, None);
        }
    }
}

impl Drop for Hold<'_> {
    #[inline]
    fn drop(&mut self) {
        let lock = self.0;
        lock.owner.store(NOBODY, SeqCst);
        if lock.is_wanted.load(SeqCst) == 1 {
            // The thread that wakes sets it again, for any others.
            lock.is_wanted.store(0, SeqCst);
            futex::wake_one(&lock.is_wanted);
        }
    }
}
