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
    /// A background job that the program does not wait for. The caller wakes at most one thread for
    /// any number of these, and none that would take its own CPU.
    Behind,
    /// The same, but one at a time, and ahead of the rest. File systems let one buffered write into
    /// a file at a time, so more threads would only spin.
    Write,
}

pub struct Pool {
    state: Mutex<State>,
    has_job: Condvar,
    is_quiet: Condvar,
}

struct State {
    queue: VecDeque<(Kind, Job)>,
    writes: VecDeque<Job>,
    is_writing: bool,
    /// The jobs of each kind that are queued or running.
    jobs: [usize; 4],
    threads: usize,
    most: usize,
    /// Threads that wait for a job, and for the last job to end.
    sleeping: usize,
    quiescing: usize,
    /// Threads that have been woken, and started, but have not yet looked for a job.
    woken: usize,
    starting: usize,
    /// With all threads at work, one would run on the caller's CPU.
    is_crowded: bool,
    /// Some thread has had to wait since the jobs behind the caller's back last ran out.
    is_awaited: bool,
    /// Where the threads run. Until it is set, each stays on the CPUs of the one that started it.
    cpus: Option<Arc<CpuSet>>,
}

impl State {
    fn count(&self, kind: Kind) -> usize {
        self.jobs[kind as usize]
    }

    fn all_jobs(&self) -> usize {
        self.jobs.iter().sum()
    }

    /// How many threads the jobs behind the caller's back can keep busy.
    fn behind(&self) -> usize {
        self.count(Kind::Behind) + self.count(Kind::Write).min(1)
    }

    fn needs_a_thread(&self) -> bool {
        let spared = usize::from(self.is_crowded && !self.is_awaited && self.most > 1);
        let behind = self.behind().min(self.most - spared);
        let wanted = behind + self.count(Kind::Background) + self.count(Kind::Helper);
        self.threads - self.sleeping < wanted.min(self.most)
    }

    fn next_job(&mut self) -> Option<(Kind, Job)> {
        if !self.is_writing
            && let Some(job) = self.writes.pop_front()
        {
            self.is_writing = true;
            return Some((Kind::Write, job));
        }
        self.queue.pop_front()
    }

    fn end_job(&mut self, kind: Kind) {
        self.jobs[kind as usize] -= 1;
        self.is_writing &= kind != Kind::Write;
        self.is_awaited &= self.behind() > 0;
    }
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

/// Whether `threads` on `cpus` leave no CPU to the calling one.
fn is_crowded(cpus: &CpuSet, threads: usize) -> bool {
    // SAFETY: has no preconditions.
    let own = usize::try_from(unsafe { libc::sched_getcpu() });
    threads >= cpus.len() && own.is_ok_and(|cpu| cpus.contains(cpu))
}

impl Pool {
    const fn new() -> Self {
        let state = State {
            queue: VecDeque::new(),
            writes: VecDeque::new(),
            is_writing: false,
            jobs: [0; 4],
            threads: 0,
            most: 1,
            sleeping: 0,
            quiescing: 0,
            woken: 0,
            starting: 0,
            is_crowded: false,
            is_awaited: false,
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
        lock(&self.state).all_jobs()
    }

    /// Queues a job for one of up to `most` threads. Gives it back if there can be no thread.
    pub fn submit(&'static self, most: usize, kind: Kind, job: Job) -> Result<(), Job> {
        if RETIRED.get() {
            return Err(job);
        }
        let mut state = lock(&self.state);
        let helpers = state.count(Kind::Helper);
        if kind == Kind::Helper && helpers + 1 >= most {
            return Err(job);
        }
        state.most = most;
        state.jobs[kind as usize] += 1;
        // A thread that is on its way will wake others, if there is work for them.
        let mut can_wait = false;
        if let Kind::Behind | Kind::Write = kind {
            state.is_crowded = state.cpus.as_deref().is_some_and(|cpus| is_crowded(cpus, most));
            can_wait = state.woken + state.starting > 0 && state.threads > helpers;
        }
        let to_wake = self.add_threads(&mut state, usize::from(!can_wait));
        let mut refused = None;
        match kind {
            _ if state.threads <= helpers => refused = Some(job),
            Kind::Write => state.writes.push_back(job),
            _ => state.queue.push_back((kind, job)),
        }
        state.jobs[kind as usize] -= usize::from(refused.is_some());
        drop(state);
        self.wake(to_wake);
        refused.map_or(Ok(()), Err)
    }

    /// Call before waiting for a job. The CPU that this frees can then be a worker's.
    pub fn hurry(&'static self) {
        let mut state = lock(&self.state);
        if state.behind() > 0 && !RETIRED.get() {
            state.is_awaited = true;
            let to_wake = self.add_threads(&mut state, 1);
            drop(state);
            self.wake(to_wake);
        }
    }

    /// Sets up to `count` more threads to work, as far as they are needed. Gives the number of them
    /// that must be woken, once the lock is free.
    fn add_threads(&'static self, state: &mut State, count: usize) -> usize {
        let before = state.woken;
        for _ in 0..count {
            if !state.needs_a_thread() {
                break;
            } else if state.sleeping > 0 {
                (state.sleeping, state.woken) = (state.sleeping - 1, state.woken + 1);
            } else if self.start_thread(state) {
                (state.threads, state.starting) = (state.threads + 1, state.starting + 1);
            }
        }
        state.woken - before
    }

    fn wake(&self, threads: usize) {
        (0..threads).for_each(|_| self.has_job.notify_one());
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

    fn work(&'static self, mut bound_to: Option<Arc<CpuSet>>) {
        let (mut state, mut expired) = (lock(&self.state), false);
        state.starting -= 1;
        loop {
            if let Some((kind, job)) = state.next_job() {
                let to_wake = self.add_threads(&mut state, 2);
                let moving = state.cpus != bound_to;
                if moving {
                    bound_to.clone_from(&state.cpus);
                }
                drop(state);
                self.wake(to_wake);
                if let (true, Some(cpus)) = (moving, &bound_to) {
                    cpus.bind_this_thread();
                }
                guard::contain(|| {
                    let _section = signals::Section::enter();
                    job();
                });
                (state, expired) = (lock(&self.state), false);
                state.end_job(kind);
                if state.all_jobs() == 0 && state.quiescing > 0 {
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
                // It does not matter which of the sleepers takes a wake-up for its own.
                if state.woken > 0 { state.woken -= 1 } else { state.sleeping -= 1 }
            }
        }
    }

    /// Returns once no job is queued or running.
    pub fn quiesce(&'static self) {
        self.hurry();
        let mut state = lock(&self.state);
        state.quiescing += 1;
        let quiet = self.is_quiet.wait_while(state, |state| state.all_jobs() > 0);
        quiet.unwrap_or_else(PoisonError::into_inner).quiescing -= 1;
    }
}
