//! The worker threads. Each starts when a job finds the others busy, and ends when it has been idle
//! for a while: a process whose own threads have all ended lives on until ours have too.

use super::cpu_set::CpuSet;
use super::thread_use::ThreadUse;
use super::{guard, limits, lock, signals};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::*};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

const IDLE_LIFE: Duration = Duration::from_millis(500);
/// The puts of one frame follow each other within this time.
const BETWEEN_PUTS: Duration = Duration::from_micros(250);
/// A thread takes a stack, and 128 MiB of addresses while glibc makes its heap.
const ADDRESSES_FOR_A_THREAD: usize = 512 << 20;

pub type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    /// It waits for no other job.
    Background,
    /// It shares a caller's work, and may wait for a background job that is behind it in the queue.
    /// So one thread is always left for those.
    Helper,
    /// Read-ahead. A thread that waits for one runs queued ones itself, so one worker at most is
    /// woken onto the caller's CPU for them.
    Ahead,
    /// A background job that the program does not wait for. The caller wakes at most one thread for
    /// any number of these, and none that would take its own CPU.
    Behind,
    /// The same, but ahead of the rest, and one at a time for the file that the number stands for.
    /// File systems let one buffered write into a file at a time, so more threads would only spin.
    Write(usize),
}

/// The writes to one file, while there are any.
struct Lane {
    file: usize,
    waiting: VecDeque<Job>,
    is_running: bool,
}

pub struct Pool {
    state: Mutex<State>,
    has_job: Condvar,
    is_quiet: Condvar,
}

struct State {
    queue: VecDeque<(JobKind, Job)>,
    lanes: Vec<Lane>,
    /// The jobs of each other kind that are queued or running.
    background: usize,
    helpers: usize,
    ahead: usize,
    behind: usize,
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
    /// The caller has waited or slept since the jobs behind its back last ran out.
    is_awaited: bool,
    /// Until then, the threads start no job behind the program's back, so as to be free to help it.
    reserved_until: Option<Instant>,
    /// Threads that wait for a job to be done. There is no reservation meanwhile.
    waiting: usize,
    /// Threads that sleep only until then.
    napping: usize,
    /// The thread that gave the last of those jobs.
    caller: Option<ThreadUse>,
    /// Where the threads run. Until it is set, each stays on the CPUs of the one that started it.
    cpus: Option<Arc<CpuSet>>,
}

impl State {
    /// How many threads the jobs can keep busy.
    fn jobs(&self) -> usize {
        self.background + self.helpers + self.ahead + self.unawaited()
    }

    /// The same for the jobs behind the program's back.
    fn unawaited(&self) -> usize {
        self.behind + self.lanes.len()
    }

    fn needs_a_thread(&self) -> bool {
        let beside_caller = self.most - usize::from(self.is_crowded && self.most > 1);
        let for_caller = self.background
            + self.helpers
            + self.ahead.min(beside_caller.saturating_sub(self.helpers).max(1));
        let wanted = match self.reserved_until {
            Some(_) if self.needs_a_timekeeper() => self.threads - self.sleeping + 1,
            Some(_) => for_caller,
            None if self.is_awaited => for_caller + self.unawaited(),
            None => for_caller + self.unawaited().min(beside_caller),
        };
        self.threads - self.sleeping < wanted.min(self.most)
    }

    /// Whether jobs wait for the reservation's end, and no thread is going to see that.
    fn needs_a_timekeeper(&self) -> bool {
        self.unawaited() > 0 && self.napping + self.helpers + self.woken + self.starting == 0
    }

    /// How much longer the threads are reserved, if they are.
    fn look_at_reservation(&mut self) -> Option<Duration> {
        let until = self.reserved_until?;
        let left = match self.helpers {
            0 => until.checked_duration_since(Instant::now()),
            // A helper may wait for a job that it overtakes, so one thread must be left for that.
            helpers => (helpers < self.threads).then_some(BETWEEN_PUTS),
        };
        self.reserved_until = self.reserved_until.filter(|_| left.is_some());
        left
    }

    /// A model that sleeps while its GPU computes has no use for its CPU either.
    fn look_at_caller(&mut self) {
        if self.is_crowded && !self.is_awaited && self.unawaited() >= self.most {
            self.is_awaited = self.caller.as_mut().is_some_and(ThreadUse::has_been_idle);
        }
    }

    fn add_job(&mut self, kind: JobKind, job: Job) {
        match kind {
            JobKind::Background => self.background += 1,
            JobKind::Helper => self.helpers += 1,
            JobKind::Ahead => self.ahead += 1,
            JobKind::Behind => self.behind += 1,
            JobKind::Write(file) => {
                return match self.lanes.iter_mut().find(|lane| lane.file == file) {
                    Some(lane) => lane.waiting.push_back(job),
                    None => {
                        self.lanes.push(Lane { file, waiting: [job].into(), is_running: false })
                    }
                };
            }
        }
        self.queue.push_back((kind, job));
    }

    fn next_job(&mut self) -> Option<(JobKind, Job)> {
        if self.reserved_until.is_some() {
            let first = self.queue.iter().position(|(kind, _)| *kind != JobKind::Behind)?;
            return self.queue.remove(first);
        }
        let Some(lane) = self.lanes.iter_mut().find(|lane| !lane.is_running) else {
            return self.queue.pop_front();
        };
        lane.is_running = true;
        Some((JobKind::Write(lane.file), lane.waiting.pop_front()?))
    }

    fn end_job(&mut self, kind: JobKind) {
        match kind {
            JobKind::Background => self.background -= 1,
            JobKind::Helper => {
                self.helpers -= 1;
                self.reserved_until = self.reserved_until.map(|_| Instant::now() + BETWEEN_PUTS);
            }
            JobKind::Ahead => self.ahead -= 1,
            JobKind::Behind => self.behind -= 1,
            JobKind::Write(file) => self.lanes.retain_mut(|lane| {
                lane.is_running &= lane.file != file;
                lane.is_running || !lane.waiting.is_empty()
            }),
        }
        self.is_awaited &= self.unawaited() > 0;
    }
}

/// The most threads that there have been at once.
pub static PEAK_THREADS: AtomicUsize = AtomicUsize::new(0);
static FIRST: Pool = Pool::new();
static CURRENT: AtomicPtr<Pool> = AtomicPtr::new((&raw const FIRST).cast_mut());

thread_local! {
    /// This thread was a worker. If it is the process's last, the exit handlers run on it, and a
    /// thread that they started would run them again when it ended.
    static RETIRED: Cell<bool> = const { Cell::new(false) };
    /// This thread gives the workers jobs, but is not one of the program's.
    static IS_BESIDE_PROGRAM: Cell<bool> = const { Cell::new(false) };
    /// We have started this thread, as a worker or not.
    pub static IS_OWN: Cell<bool> = const { Cell::new(false) };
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

/// The thread is moved to `cpus` from here, since it may get no turn on the caller's busy core to move
/// itself. So it must not end before this returns.
fn spawn(name: &str, cpus: Option<&CpuSet>, work: impl FnOnce() + Send + 'static) -> bool {
    if limits::spare_address_space().is_some_and(|spare| spare < ADDRESSES_FOR_A_THREAD) {
        return false;
    }
    let work = || {
        IS_OWN.set(true);
        work();
    };
    let started =
        signals::all_blocked(|| std::thread::Builder::new().name(name.into()).spawn(work));
    if let (Ok(thread), Some(cpus)) = (&started, cpus) {
        cpus.bind(thread);
    }
    started.is_ok()
}

impl Pool {
    const fn new() -> Self {
        let state = State {
            queue: VecDeque::new(),
            lanes: Vec::new(),
            background: 0,
            helpers: 0,
            ahead: 0,
            behind: 0,
            threads: 0,
            most: 1,
            sleeping: 0,
            quiescing: 0,
            woken: 0,
            starting: 0,
            is_crowded: false,
            is_awaited: false,
            reserved_until: None,
            waiting: 0,
            napping: 0,
            caller: None,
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
        lock(&self.state).jobs()
    }

    /// Queues a job for one of up to `most` threads. Gives it back if there can be no thread.
    pub fn submit(&'static self, most: usize, kind: JobKind, job: Job) -> Result<(), Job> {
        if RETIRED.get() {
            return Err(job);
        }
        let mut state = lock(&self.state);
        state.most = most;
        state.look_at_reservation();
        if kind == JobKind::Helper && state.helpers + 1 >= most {
            return Err(job);
        }
        if state.threads <= state.helpers
            && !(state.threads < most && self.start_thread(&mut state))
        {
            return Err(job);
        }
        state.add_job(kind, job);
        if state.reserved_until.is_some() && state.threads <= state.helpers {
            self.start_thread(&mut state);
            state.look_at_reservation();
        }
        if let JobKind::Ahead | JobKind::Behind | JobKind::Write(_) = kind {
            if !IS_BESIDE_PROGRAM.get() {
                state.is_crowded = state.cpus.as_deref().is_some_and(|cpus| is_crowded(cpus, most));
                state.caller = Some(ThreadUse::of_this_thread());
            }
            // A thread that is on its way will wake others, if there is work for them.
            if state.woken + state.starting > 0 {
                return Ok(());
            }
        }
        let to_wake = self.add_threads(&mut state, 1);
        drop(state);
        self.wake(to_wake);
        Ok(())
    }

    /// Keeps the threads from starting jobs behind the program's back, until it has gone on without
    /// their help for a moment, or somebody waits for a job.
    pub fn reserve(&self) {
        let mut state = lock(&self.state);
        state.reserved_until = (state.waiting == 0).then(|| Instant::now() + BETWEEN_PUTS);
    }

    /// Runs `sleep`, which waits for a job.
    pub fn wait_for_job<R>(&'static self, sleep: impl FnOnce() -> R) -> R {
        lock(&self.state).waiting += 1;
        self.hurry();
        let woken = sleep();
        lock(&self.state).waiting -= 1;
        woken
    }

    /// Call before waiting for a job. The CPU that this frees can then be a worker's.
    fn hurry(&'static self) {
        let mut state = lock(&self.state);
        state.reserved_until = None;
        if state.unawaited() > 0 && !RETIRED.get() && !IS_BESIDE_PROGRAM.get() {
            state.is_awaited = true;
            let to_wake = self.add_threads(&mut state, 1);
            drop(state);
            self.wake(to_wake);
        }
    }

    /// Runs the first job for a later call on this thread. False if there is none.
    pub fn work_ahead(&self) -> bool {
        let mut state = lock(&self.state);
        let first = state.queue.iter().position(|(kind, _)| *kind == JobKind::Ahead);
        let Some((kind, job)) = first.and_then(|i| state.queue.remove(i)) else { return false };
        drop(state);
        guard::contain(job);
        self.end_job(&mut lock(&self.state), kind);
        true
    }

    fn end_job(&self, state: &mut State, kind: JobKind) {
        state.end_job(kind);
        if state.jobs() == 0 && state.quiescing > 0 {
            self.is_quiet.notify_all();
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
            } else {
                self.start_thread(state);
            }
        }
        state.woken - before
    }

    fn wake(&self, threads: usize) {
        (0..threads).for_each(|_| self.has_job.notify_one());
    }

    /// `work` must not end before this has returned.
    pub fn start_beside_program(&self, work: fn()) -> bool {
        let thread = move || {
            let _section = signals::Section::of_worker();
            IS_BESIDE_PROGRAM.set(true);
            guard::contain(work);
            RETIRED.set(true);
        };
        let cpus = lock(&self.state).cpus.clone();
        !RETIRED.get() && spawn("ncgds-files", cpus.as_deref(), thread)
    }

    fn start_thread(&'static self, state: &mut State) -> bool {
        let cpus = state.cpus.clone();
        // It cannot end while we hold the lock.
        let started = spawn("ncgds", state.cpus.as_deref(), || self.work(cpus));
        state.threads += usize::from(started);
        state.starting += usize::from(started);
        PEAK_THREADS.fetch_max(state.threads, Relaxed);
        started
    }

    fn work(&'static self, mut bound_to: Option<Arc<CpuSet>>) {
        let _section = signals::Section::of_worker();
        let (mut state, mut expired) = (lock(&self.state), false);
        state.starting -= 1;
        loop {
            let nap = state.look_at_reservation().filter(|_| state.unawaited() > 0);
            if let Some((kind, job)) = state.next_job() {
                state.look_at_caller();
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
                guard::contain(job);
                (state, expired) = (lock(&self.state), false);
                self.end_job(&mut state, kind);
            } else if expired && nap.is_none() {
                state.threads -= 1;
                return RETIRED.set(true);
            } else {
                state.sleeping += 1;
                state.napping += usize::from(nap.is_some());
                let woken = self.has_job.wait_timeout(state, nap.unwrap_or(IDLE_LIFE));
                let (relocked, wait) = woken.unwrap_or_else(PoisonError::into_inner);
                (state, expired) = (relocked, wait.timed_out() && nap.is_none());
                state.napping -= usize::from(nap.is_some());
                // It does not matter which of the sleepers takes a wake-up for its own.
                if state.woken > 0 { state.woken -= 1 } else { state.sleeping -= 1 }
            }
        }
    }

    /// Returns once no job is queued or running.
    pub fn quiesce(&'static self) {
        self.wait_for_job(|| {
            let mut state = lock(&self.state);
            state.quiescing += 1;
            let quiet = self.is_quiet.wait_while(state, |state| state.jobs() > 0);
            quiet.unwrap_or_else(PoisonError::into_inner).quiescing -= 1;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::AtomicUsize;
    use std::sync::mpsc;

    /// A pool on as many CPUs as it has threads, or fewer.
    fn crowded() -> (&'static Pool, usize) {
        let (pool, cpus) = (Box::leak(Box::new(Pool::new())), CpuSet::of_this_thread());
        let threads = cpus.len().max(2);
        lock(&pool.state).cpus = Some(Arc::new(cpus));
        (pool, threads)
    }

    #[test]
    fn the_callers_cpu_is_spared_until_somebody_waits() {
        let (pool, threads) = crowded();
        let (gate, (started, starts)) = (Arc::new(Mutex::new(())), mpsc::channel());
        let closed = lock(&gate);
        for _ in 0..2 * threads {
            let (gate, started) = (gate.clone(), started.clone());
            let job = move || {
                started.send(()).unwrap();
                drop(lock(&gate));
            };
            assert!(pool.submit(threads, JobKind::Behind, Box::new(job)).is_ok());
        }
        assert_eq!(starts.iter().take(threads - 1).count(), threads - 1);
        assert_eq!(lock(&pool.state).threads, threads - 1);
        pool.hurry();
        starts.recv().unwrap();
        assert_eq!(lock(&pool.state).threads, threads);
        drop(closed);
        pool.quiesce();
    }

    #[test]
    fn reserved_threads_help_first_and_do_the_rest_unasked() {
        let (pool, threads) = crowded();
        let (gate, (started, starts)) = (Arc::new(Mutex::new(())), mpsc::channel());
        let (closed, for_helper) = (lock(&gate), started.clone());
        // No pause of this thread can end it.
        lock(&pool.state).reserved_until = Some(Instant::now() + Duration::from_secs(3600));
        let behind = move || started.send("behind").unwrap();
        assert!(pool.submit(threads, JobKind::Behind, Box::new(behind)).is_ok());
        let helper_gate = gate.clone();
        let helper = move || {
            for_helper.send("helper").unwrap();
            drop(lock(&helper_gate));
        };
        assert!(pool.submit(threads, JobKind::Helper, Box::new(helper)).is_ok());
        assert_eq!(starts.recv(), Ok("helper"));
        drop(closed);
        assert_eq!(starts.recv_timeout(Duration::from_secs(60)), Ok("behind"));
    }

    #[test]
    fn a_reservation_does_not_hold_up_a_helper_that_waits_for_a_job() {
        let (pool, threads) = crowded();
        let ((done, is_done), (ended, has_ended)) = (mpsc::channel(), mpsc::channel());
        lock(&pool.state).reserved_until = Some(Instant::now() + Duration::from_secs(3600));
        let behind = move || done.send(()).unwrap();
        assert!(pool.submit(threads, JobKind::Behind, Box::new(behind)).is_ok());
        let helper = move || {
            pool.wait_for_job(|| {
                pool.reserve();
                is_done.recv().unwrap();
            });
            ended.send(()).unwrap();
        };
        assert!(pool.submit(threads, JobKind::Helper, Box::new(helper)).is_ok());
        assert_eq!(has_ended.recv_timeout(Duration::from_secs(60)), Ok(()));
    }

    #[test]
    fn jobs_for_later_calls_leave_the_callers_cpu_to_the_caller() {
        let (pool, threads) = crowded();
        let (gate, (started, starts)) = (Arc::new(Mutex::new(())), mpsc::channel());
        let (closed, caller) = (lock(&gate), std::thread::current().id());
        for _ in 0..threads + 2 {
            let (gate, started) = (gate.clone(), started.clone());
            let job = move || {
                let is_on_caller = std::thread::current().id() == caller;
                started.send(is_on_caller).unwrap();
                drop((!is_on_caller).then(|| lock(&gate)));
            };
            assert!(pool.submit(threads, JobKind::Ahead, Box::new(job)).is_ok());
        }
        assert!(starts.iter().take(threads - 1).all(|is_on_caller| !is_on_caller));
        while pool.work_ahead() {}
        assert_eq!(starts.try_iter().collect::<Vec<_>>(), [true; 3]);
        assert_eq!(lock(&pool.state).threads, threads - 1);
        drop(closed);
        pool.quiesce();
    }

    #[test]
    fn helpers_that_wait_leave_a_thread_for_read_ahead() {
        let idle = Pool::new().state.into_inner().unwrap();
        let mut state =
            State { most: 4, threads: 4, sleeping: 1, helpers: 3, is_crowded: true, ..idle };
        assert!(!state.needs_a_thread());
        state.ahead = 1;
        assert!(state.needs_a_thread());
    }

    #[test]
    fn the_writes_to_a_file_take_turns_and_hold_up_no_other() {
        static DONE: AtomicUsize = AtomicUsize::new(0);
        let (pool, _) = crowded();
        let submit = |file, job: Job| assert!(pool.submit(4, JobKind::Write(file), job).is_ok());
        let ((open, gate), (report, turns)) = (mpsc::channel(), mpsc::channel());
        submit(1, Box::new(move || gate.recv().unwrap()));
        for turn in 0..1000 {
            let report = report.clone();
            submit(1, Box::new(move || report.send((turn, DONE.fetch_add(1, SeqCst))).unwrap()));
        }
        submit(2, Box::new(move || open.send(()).unwrap()));
        pool.quiesce();
        assert_eq!(turns.try_iter().filter(|(turn, done)| turn == done).count(), 1000);
    }
}
