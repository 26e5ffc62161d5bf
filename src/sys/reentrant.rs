//! A lock that its holder may take again, and that survives `fork`.
//!
//! `parking_lot` has one, but its waiters sit in a global table, and a forked child can hand the
//! lock to a thread that only exists in the parent. The standard mutex is a bare futex.

use super::lock;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

pub struct Reentrant<T> {
    mutex: Mutex<()>,
    /// The holder's `pthread_self`, which a forked child keeps, or 0.
    holder: AtomicUsize,
    /// How many threads wait in [`Reentrant::lock_urgently`].
    urgent: AtomicUsize,
    depth: Cell<usize>,
    held: Cell<Option<MutexGuard<'static, ()>>>,
    value: T,
}

// SAFETY: the cells and the value are only reached by the thread that holds the mutex.
unsafe impl<T: Send> Sync for Reentrant<T> {}
// SAFETY: `held` is only filled once the lock is borrowed for ever, so it never moves when filled.
unsafe impl<T: Send> Send for Reentrant<T> {}

pub struct Guard<T: 'static>(&'static Reentrant<T>, PhantomData<*const ()>);

impl<T> Reentrant<T> {
    pub const fn new(value: T) -> Self {
        let (mutex, holder) = (Mutex::new(()), AtomicUsize::new(0));
        Self {
            mutex,
            holder,
            urgent: AtomicUsize::new(0),
            depth: Cell::new(0),
            held: Cell::new(None),
            value,
        }
    }

    #[inline]
    pub fn lock(&'static self) -> Guard<T> {
        self.lock_after(|| {
            while self.urgent.load(Relaxed) > 0 {
                std::thread::sleep(Duration::from_micros(100));
            }
        })
    }

    /// The mutex is not fair: a thread that takes it again at once can keep others out for ever.
    pub fn lock_urgently(&'static self) -> Guard<T> {
        self.urgent.fetch_add(1, Relaxed);
        let guard = self.lock_after(|| ());
        self.urgent.fetch_sub(1, Relaxed);
        guard
    }

    pub fn forget_waiters(&self) {
        self.urgent.store(0, Relaxed);
    }

    #[inline]
    fn lock_after(&'static self, give_way: impl FnOnce()) -> Guard<T> {
        // SAFETY: has no preconditions.
        let me = unsafe { libc::pthread_self() } as usize;
        if self.holder.load(Relaxed) != me {
            give_way();
            let held = lock(&self.mutex);
            self.held.set(Some(held));
            self.holder.store(me, Relaxed);
        }
        self.depth.set(self.depth.get() + 1);
        Guard(self, PhantomData)
    }
}

impl<T> Deref for Guard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Drop for Guard<T> {
    fn drop(&mut self) {
        self.0.depth.set(self.0.depth.get() - 1);
        if self.0.depth.get() == 0 {
            self.0.holder.store(0, Relaxed);
            drop(self.0.held.take());
        }
    }
}
