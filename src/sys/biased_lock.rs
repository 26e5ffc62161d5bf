//! A reentrant lock that one thread at a time, its *favourite*, can take with no atomic operation.
//!
//! A put of one value to a classic file takes stock some tens of nanoseconds, so an ordinary lock would
//! add half. A process that has any second thread, even a worker of ours, needs some lock.
//!
//! The favourite only says that it is inside, and then checks that the lock is still biased. Another
//! thread ends the bias, has the system make every thread's memory accesses visible, and then waits
//! for the favourite to come out.

use super::futex;
use super::library_lock::Pthread;
use super::owned_lock::{Hold, OwnedLock};
use lock_api::GetThreadId;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};
use std::time::Duration;

/// The bias is given after so many turns in a row, which have cost more than it does to end it.
const TURNS_FOR_A_BIAS: usize = 1024;
/// How many different threads can ever be the favourite of one lock.
const SEATS: usize = 16;
const NO_BIAS: usize = usize::MAX;

/// The commands of `membarrier`.
const QUERY: c_int = 0;
const ON_ALL_THREADS: c_int = 1 << 3;
const REGISTER: c_int = 1 << 4;

/// A thread keeps its seat for good. Long after its bias has ended, it may still say that it is inside,
/// only to find that it is not.
pub struct Seat {
    thread: AtomicUsize,
    is_inside: AtomicBool,
}

pub struct BiasedLock {
    mutex: OwnedLock,
    /// The thread that has had the last turns at the mutex, and how many in a row.
    streak: (AtomicUsize, AtomicUsize),
    seats: [Seat; SEATS],
    /// The index of the favourite's seat.
    bias: AtomicUsize,
}

/// The favourite has the lock until this is dropped.
pub struct Inside<'a> {
    seat: &'a Seat,
    is_nested: bool,
}

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.seat.is_inside.store(self.is_nested, Release);
    }
}

/// None if the thread had the lock already.
pub type Turn<'a> = Option<Hold<'a>>;

fn membarrier(command: c_int) -> libc::c_long {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// The thread cannot be cancelled in it.
fn sleep(time: Duration) {
    futex::sleep_while(&AtomicU32::new(0), 0, Some(time));
}

#[inline]
fn this_thread() -> usize {
    Pthread.nonzero_thread_id().get()
}

impl BiasedLock {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self {
            mutex: OwnedLock::new(),
            streak: (AtomicUsize::new(0), AtomicUsize::new(0)),
            seats: [const { Seat { thread: AtomicUsize::new(0), is_inside: AtomicBool::new(false) } };
                SEATS],
            bias: AtomicUsize::new(NO_BIAS),
        }
    }

    /// Takes the lock if this thread is the favourite.
    #[inline(always)]
    pub fn enter_if_favourite(&self) -> Option<Inside<'_>> {
        let index = self.bias.load(Relaxed);
        let seat =
            self.seats.get(index).filter(|seat| seat.thread.load(Relaxed) == this_thread())?;
        let inside = Inside { seat, is_nested: seat.is_inside.load(Relaxed) };
        seat.is_inside.store(true, Relaxed);
        compiler_fence(SeqCst);
        (self.bias.load(Relaxed) == index).then_some(inside)
    }

    #[inline(never)]
    pub fn lock(&self) -> Turn<'_> {
        let thread = this_thread();
        let own = self.seat_for(thread);
        // Another thread may have the mutex, and be waiting for this one to come out.
        if own.is_some_and(|index| {
            self.seats[index].thread.load(Relaxed) == thread
                && self.seats[index].is_inside.load(Relaxed)
        }) {
            return None;
        }
        let (hold, (last, streak)) = (self.mutex.take(thread), &self.streak);
        let turns = if last.load(Relaxed) == thread { streak.load(Relaxed) + 1 } else { 1 };
        last.store(thread, Relaxed);
        streak.store(turns, Relaxed);
        match self.seats.get(self.bias.load(Relaxed)) {
            Some(favourite) if favourite.thread.load(Relaxed) != thread => self.end_bias(favourite),
            None if turns == TURNS_FOR_A_BIAS => self.give_bias(thread),
            _ => {}
        }
        hold
    }

    /// The thread's own, or else the first that is free.
    #[inline]
    fn seat_for(&self, thread: usize) -> Option<usize> {
        self.seats.iter().position(|seat| [thread, 0].contains(&seat.thread.load(Relaxed)))
    }

    #[cold]
    fn give_bias(&self, thread: usize) {
        let can_be_ended = |_: &usize| {
            c_int::try_from(membarrier(QUERY)).is_ok_and(|all| all > 0 && all & ON_ALL_THREADS != 0)
        };
        if let Some(index) = self.seat_for(thread).filter(can_be_ended) {
            self.seats[index].thread.store(thread, Relaxed);
            self.bias.store(index, Relaxed);
        }
    }

    #[cold]
    fn end_bias(&self, favourite: &Seat) {
        self.bias.store(NO_BIAS, SeqCst);
        // Only a filter on system calls that has come since the query can refuse. No processor keeps a
        // store to itself for this long.
        if membarrier(REGISTER) != 0 || membarrier(ON_ALL_THREADS) != 0 {
            sleep(Duration::from_millis(10));
        }
        while favourite.is_inside.load(Acquire) {
            sleep(Duration::from_micros(20));
        }
    }

    /// In a forked child, where a new thread may get the id of one that is gone.
    pub fn forget_others(&self) {
        let others = self.seats.iter().filter(|seat| seat.thread.load(Relaxed) != this_thread());
        others
            .filter(|seat| seat.is_inside.load(Relaxed))
            .for_each(|seat| seat.is_inside.store(false, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_count_is_lost_while_the_bias_changes_hands() {
        const TURNS: usize = 20 * TURNS_FOR_A_BIAS;
        let (lock, count) = (BiasedLock::new(), AtomicUsize::new(0));
        let count_in_bursts = || {
            let mut biased_turns = 0;
            for turn in 1..=TURNS {
                let inside = lock.enter_if_favourite();
                let outer = inside.is_none().then(|| lock.lock());
                biased_turns += usize::from(inside.is_some());
                let nested = lock.lock();
                count.store(std::hint::black_box(count.load(Relaxed)) + 1, Relaxed);
                drop((nested, outer, inside));
                if turn % (2 * TURNS_FOR_A_BIAS) == 0 {
                    std::thread::sleep(Duration::from_micros(200));
                }
            }
            biased_turns
        };
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(count_in_bursts)));
        assert!(count_in_bursts() > TURNS / 2);
        assert_eq!(count.into_inner(), 4 * TURNS);
    }
}
