//! The worker threads. Each starts when a job finds the others busy, and ends when it has been idle
//! for a while: a process whose own threads have all ended lives on until ours have too.

use super::{guard, limits, lock, signals};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

const IDLE_LIFE: Duration = Duration::from_millis(500);
/// A thread takes a stack, and 128 MiB of addresses while glibc makes its heap.
const ADDRESSES_FOR_A_THREAD: usize = 512 << 20;

pub type Job = Box<dyn FnOnce() + Send>;

pub struct Pool {
    state: Mutex<State>,
    has_job: Condvar,
    is_quiet: Condvar,
}

struct State {
    queue: VecDeque<Job>,
    /// Jobs that are queued or running.
    jobs: usize,
    threads: usize,
    /// Threads that wait for a job, and for the last job to end.
    sleeping: usize,
    quiescing: usize,
}

static FIRST: Pool = Pool::new();
static CURRENT: AtomicPtr<Pool> = AtomicPtr::new((&raw const FIRST).cast_mut());

thread_local! {
    /// This thread was a worker. If it is the process's last, the exit handlers run on it, and a
    /// thread that they started would run them again when it ended.
    static RETIRED: Cell<bool> = const { Cell::new(false) };
}

impl Pool {
    const fn new() -> Self {
        let state =
            State { queue: VecDeque::new(), jobs: 0, threads: 0, sleeping: 0, quiescing: 0 };
        Self { state: Mutex::new(state), has_job: Condvar::new(), is_quiet: Condvar::new() }
    }

    pub fn get() -> &'static Self {
        // SAFETY: it points to a static, or to a pool that is never freed.
        unsafe { &*CURRENT.load(Acquire) }
    }

    /// In a forked child, where the threads do not exist, and one of them may have held the lock.
    pub fn replace() {
        CURRENT.store(Box::leak(Box::new(Self::new())), Release);
    }

    pub fn jobs(&self) -> usize {
        lock(&self.state).jobs
    }

    /// Queues a job for one of up to `most` threads. Gives it back if there can be no thread.
    pub fn submit(&'static self, most: usize, job: Job) -> Result<(), Job> {
        if RETIRED.get() {
            return Err(job);
        }
        let mut state = lock(&self.state);
        if state.threads <= state.jobs && state.threads < most && self.start_thread() {
            state.threads += 1;
        }
        if state.threads == 0 {
            return Err(job);
        }
        state.jobs += 1;
        state.queue.push_back(job);
        let wake = state.sleeping > 0;
        drop(state);
        if wake {
            self.has_job.notify_one();
        }
        Ok(())
    }

    fn start_thread(&'static self) -> bool {
        let builder = std::thread::Builder::new().name("ncgds".into());
        limits::spare_address_space().is_none_or(|spare| spare >= ADDRESSES_FOR_A_THREAD)
            && signals::all_blocked(|| builder.spawn(|| self.work())).is_ok()
    }

    fn work(&self) {
        let (mut state, mut expired) = (lock(&self.state), false);
        loop {
            if let Some(job) = state.queue.pop_front() {
                drop(state);
                guard::contain(job);
                (state, expired) = (lock(&self.state), false);
                state.jobs -= 1;
                if state.jobs == 0 && state.quiescing > 0 {
                    self.is_quiet.notify_all();
                }
            } else if expired {
                state.threads -= 1;
                return RETIRED.set(true);
            } else {
                state.sleeping += 1;
                let woken = self.has_job.wait_timeout(state, IDLE_LIFE);
                let (relocked, wait) = woken.unwrap_or_else(PoisonError::into_inner);
                (state, expired) = (relocked, wait.timed_out());
                state.sleeping -= 1;
            }
        }
    }

    /// Returns once no job is queued or running.
    pub fn quiesce(&self) {
        let mut state = lock(&self.state);
        state.quiescing += 1;
        let quiet = self.is_quiet.wait_while(state, |state| state.jobs > 0);
        quiet.unwrap_or_else(PoisonError::into_inner).quiescing -= 1;
    }
}
