//! The worker threads. Each starts when a job finds the others busy, and ends when it has been idle
//! for a while: a process whose own threads have all ended lives on until ours have too.

use super::cpu_set::CpuSet;
use super::{guard, limits, lock, signals};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

const IDLE_LIFE: Duration = Duration::from_millis(500);
/// A thread takes a stack, and 128 MiB of addresses while glibc makes its heap.
const ADDRESSES_FOR_A_THREAD: usize = 512 << 20;

pub type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It waits for no other job.
    Background,
    /// It shares a caller's work, and may wait for a background job that is behind it in the queue.
    /// So one thread is always left for those.
    Helper,
}

pub struct Pool {
    state: Mutex<State>,
    has_job: Condvar,
    is_quiet: Condvar,
}

struct State {
    queue: VecDeque<(Kind, Job)>,
    /// Jobs that are queued or running, and the helpers among them.
    jobs: usize,
    helpers: usize,
    threads: usize,
    /// Threads that wait for a job, and for the last job to end.
    sleeping: usize,
    quiescing: usize,
    /// Where the threads run. Until it is set, each stays on the CPUs of the one that started it.
    cpus: Option<Arc<CpuSet>>,
}

static FIRST: Pool = Pool::new();
static CURRENT: AtomicPtr<Pool> = AtomicPtr::new((&raw const FIRST).cast_mut());

thread_local! {
    /// This thread was a worker. If it is the process's last, the exit handlers run on it, and a
    /// thread that they started would run them again when it ended.
    static RETIRED: Cell<bool> = const { Cell::new(false) };
}

/// Puts the workers on `cpus`. One that is running moves before its next job.
pub fn bind_workers(cpus: &CpuSet) {
    let mut state = lock(&Pool::get().state);
    if state.cpus.as_deref() != Some(cpus) {
        state.cpus = Some(Arc::new(cpus.clone()));
    }
}

impl Pool {
    const fn new() -> Self {
        let state = State {
            queue: VecDeque::new(),
            jobs: 0,
            helpers: 0,
            threads: 0,
            sleeping: 0,
            quiescing: 0,
            cpus: None,
        };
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
    pub fn submit(&'static self, most: usize, kind: Kind, job: Job) -> Result<(), Job> {
        if RETIRED.get() {
            return Err(job);
        }
        let mut state = lock(&self.state);
        if kind == Kind::Helper && state.helpers + 1 >= most {
            return Err(job);
        }
        if state.threads <= state.jobs && state.threads < most && self.start_thread(&state) {
            state.threads += 1;
        }
        if state.threads <= state.helpers {
            return Err(job);
        }
        state.jobs += 1;
        state.helpers += usize::from(kind == Kind::Helper);
        state.queue.push_back((kind, job));
        let wake = state.sleeping > 0;
        drop(state);
        if wake {
            self.has_job.notify_one();
        }
        Ok(())
    }

    fn start_thread(&'static self, state: &State) -> bool {
        let builder = std::thread::Builder::new().name("ncgds".into());
        if limits::spare_address_space().is_some_and(|spare| spare < ADDRESSES_FOR_A_THREAD) {
            return false;
        }
        let cpus = state.cpus.clone();
        let started = signals::all_blocked(|| builder.spawn(|| self.work(cpus)));
        // The thread is moved from here, since it may get no turn on the caller's busy core to move
        // itself. It cannot end while we hold the lock.
        if let (Ok(thread), Some(cpus)) = (&started, &state.cpus) {
            cpus.bind(thread);
        }
        started.is_ok()
    }

    fn work(&self, mut bound_to: Option<Arc<CpuSet>>) {
        let (mut state, mut expired) = (lock(&self.state), false);
        loop {
            if let Some((kind, job)) = state.queue.pop_front() {
                let moving = state.cpus != bound_to;
                if moving {
                    bound_to.clone_from(&state.cpus);
                }
                drop(state);
                if let (true, Some(cpus)) = (moving, &bound_to) {
                    cpus.bind_this_thread();
                }
                guard::contain(|| {
                    let _section = signals::Section::enter();
                    job();
                });
                (state, expired) = (lock(&self.state), false);
                state.jobs -= 1;
                state.helpers -= usize::from(kind == Kind::Helper);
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
