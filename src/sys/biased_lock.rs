//! A reentrant lock that one thread, its *favourite*, can take with no atomic operation.
//!
//! A put of one value to a classic file takes stock some tens of nanoseconds, so an ordinary lock would
//! add a quarter. A process that has any second thread, even a worker of ours, needs some lock.
//!
//! The favourite only says that it is inside, and then checks that the lock is still biased. Another
//! thread ends the bias, has the system make every thread's memory accesses visible, and then waits
//! for the favourite to come out.

use super::futex::Futex;
use super::library_lock::Pthread;
use lock_api::{GetThreadId, ReentrantMutex, ReentrantMutexGuard};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::time::Duration;

/// The bias is given after so many turns in a row, which have cost more than it does to end it.
const TURNS_FOR_A_BIAS: usize = 1024;

/// The commands of `membarrier`.
const QUERY: c_int = 0;
const ON_ALL_THREADS: c_int = 1 << 3;
const REGISTER: c_int = 1 << 4;

/// The thread that has had the last turns, and how many in a row.
pub struct Streak(Cell<(usize, usize)>);

pub type BiasedGuard<'a> = ReentrantMutexGuard<'a, Futex, Pthread, Streak>;

pub struct BiasedLock {
    mutex: ReentrantMutex<Futex, Pthread, Streak>,
    /// It never changes once it is set, since `is_inside` must have only one writer.
    favourite: AtomicUsize,
    is_biased: AtomicBool,
    is_inside: AtomicBool,
}

/// The favourite has the lock until this is dropped.
pub struct Inside<'a> {
    lock: &'a BiasedLock,
    is_nested: bool,
}

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.is_inside.store(self.is_nested, Release);
    }
}

fn membarrier(command: c_int) -> libc::c_long {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

#[inline]
fn this_thread() -> usize {
    Pthread.nonzero_thread_id().get()
}

impl BiasedLock {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self {
            mutex: ReentrantMutex::new(Streak(Cell::new((0, 0)))),
            favourite: AtomicUsize::new(0),
            is_biased: AtomicBool::new(false),
            is_inside: AtomicBool::new(false),
        }
    }

    /// Takes the lock if that costs nothing: if this thread is the favourite, and has the bias or is
    /// inside already.
    #[inline(always)]
    pub fn enter_if_favourite(&self) -> Option<Inside<'_>> {
        if self.favourite.load(Relaxed) != this_thread() {
            return None;
        }
        let inside = Inside { lock: self, is_nested: self.is_inside.load(Relaxed) };
        self.is_inside.store(true, Relaxed);
        compiler_fence(SeqCst);
        (inside.is_nested || self.is_biased.load(Relaxed)).then_some(inside)
    }

    /// None if this thread is inside already. Another may then have the mutex, and be waiting for it.
    pub fn lock(&self) -> Option<BiasedGuard<'_>> {
        if self.favourite.load(Relaxed) == this_thread() && self.is_inside.load(Relaxed) {
            return None;
        }
        let (guard, thread) = (self.mutex.lock(), this_thread());
        let (last, turns) = guard.0.get();
        let turns = if last == thread { turns + 1 } else { 1 };
        guard.0.set((thread, turns));
        let favourite = self.favourite.load(Relaxed);
        if favourite != thread && self.is_biased.load(Relaxed) {
            self.end_bias();
        } else if turns == TURNS_FOR_A_BIAS && [0, thread].contains(&favourite) {
            let commands = membarrier(QUERY);
            self.favourite.store(thread, Relaxed);
            self.is_biased.store(commands > 0 && commands as c_int & ON_ALL_THREADS != 0, Relaxed);
        }
        Some(guard)
    }

    #[cold]
    fn end_bias(&self) {
        self.is_biased.store(false, SeqCst);
        // Only a filter on system calls that has come since the query can refuse. No processor keeps a
        // store to itself for this long.
        if membarrier(REGISTER) != 0 || membarrier(ON_ALL_THREADS) != 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        while self.is_inside.load(Acquire) {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_count_is_lost_while_the_bias_comes_and_goes() {
        let (lock, count, is_over) =
            (BiasedLock::new(), AtomicUsize::new(0), AtomicBool::new(false));
        let add_one = || count.store(std::hint::black_box(count.load(Relaxed)) + 1, Relaxed);
        let (mut biased_turns, mut turns) = (0, 0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..200 {
                    while !lock.is_biased.load(Relaxed) {
                        std::thread::yield_now();
                    }
                    let _guard = lock.lock();
                    (0..100).for_each(|_| add_one());
                }
                is_over.store(true, Relaxed);
            });
            while !is_over.load(Relaxed) {
                turns += 1;
                if let Some(_inside) = lock.enter_if_favourite() {
                    add_one();
                    biased_turns += 1;
                } else {
                    let _guard = lock.lock();
                    add_one();
                }
            }
        });
        assert!(biased_turns > 0);
        assert_eq!(count.into_inner(), turns + 200 * 100);
    }
}
