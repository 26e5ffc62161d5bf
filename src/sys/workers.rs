//! Jobs for the worker threads, which never call HDF5, libnetcdf or MPI.

use super::float_env::FloatEnv;
use super::pool::{self, JobKind, Pool};
use super::{guard, lock};
use crate::error::{Error, ErrorKind, Result};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// How many writes may be in the background. Each is compared with all the others on its file.
pub const MOST_WRITES: usize = 256;

static THREADS: AtomicUsize = AtomicUsize::new(1);
static ONE_MAY_SLEEP: AtomicBool = AtomicBool::new(false);

/// How many threads work at once. With one, every job runs on the thread that submits it.
pub fn threads() -> usize {
    THREADS.load(Relaxed)
}

pub fn set_threads(threads: usize) {
    THREADS.store(threads.max(1), Relaxed);
}

/// Lets [`Job::spawn_to_sleep`] have a worker even when there is to be one thread.
pub fn allow_sleeper(allowed: bool) {
    ONE_MAY_SLEEP.store(allowed, Relaxed);
}

/// Whether work that mostly waits for a device may have a thread.
pub fn may_have_sleeper() -> bool {
    threads() > 1 || ONE_MAY_SLEEP.load(Relaxed)
}

/// False on the program's threads.
pub fn is_own_thread() -> bool {
    pool::IS_OWN.get()
}

/// How many workers have nothing to do.
pub fn idle() -> usize {
    threads().saturating_sub(Pool::get().jobs())
}

/// Call at the start of a put whose values are stored in the background. For as long as such puts
/// follow each other, the workers help to copy them, and leave the storing for the program's pause.
pub fn reserve_for_puts() {
    Pool::get().reserve();
}

/// The most workers that there have been at once.
pub fn peak() -> usize {
    pool::PEAK_THREADS.load(Relaxed)
}

pub fn reset_peak() {
    pool::PEAK_THREADS.store(0, Relaxed);
}

/// Returns once no job is queued or running.
pub fn quiesce() {
    Pool::get().quiesce();
}

/// Runs `work` on a new thread that is no worker, and so may call HDF5 and wait for jobs. It has the
/// workers' CPUs, and its waiting does not hurry them. False if there can be no such thread.
///
/// `work` must start by taking a lock that the caller holds.
pub fn start_beside_program(work: fn()) -> bool {
    Pool::get().start_beside_program(work)
}

/// In a forked child, where the workers do not exist: the next job starts new ones.
pub fn forget_threads() {
    Pool::replace();
}

/// Gives the job back if there is no thread for it.
fn submit(
    kind: JobKind,
    job: impl FnOnce() + Send + 'static,
) -> std::result::Result<(), pool::Job> {
    let env = FloatEnv::quiet();
    let job = Box::new(move || {
        let _env = env.enter();
        job();
    });
    Pool::get().submit(threads(), kind, job)
}

fn caught<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    guard::contain(job).unwrap_or(Err(Error::new(ErrorKind::Internal)))
}

/// Work that has not been started. Whoever has it must see that it runs.
#[must_use]
pub struct Job {
    run: pool::Job,
    /// It gets a worker even when there is to be one thread.
    needs_worker: bool,
}

impl Job {
    /// Lets it have a worker even if that must share the caller's only CPU.
    pub fn off_the_caller(self) -> Self {
        Self { needs_worker: true, ..self }
    }

    /// Hands it to a worker. Gives it back if there is to be none.
    #[must_use]
    pub fn spawn(self) -> Option<Self> {
        self.spawn_as(JobKind::Background)
    }

    /// [`Self::spawn`] for a job that the program is not about to wait for.
    #[must_use]
    pub fn spawn_behind(self) -> Option<Self> {
        self.spawn_as(JobKind::Behind)
    }

    /// [`Self::spawn_behind`] for a buffered write, which takes turns with the others to the `file`.
    #[must_use]
    pub fn spawn_write(self, file: usize) -> Option<Self> {
        self.spawn_as(JobKind::Write(file))
    }

    fn spawn_as(self, kind: JobKind) -> Option<Self> {
        if threads() == 1 && !self.needs_worker {
            return Some(self);
        }
        submit(kind, self.run).err().map(|run| Self { run, needs_worker: false })
    }

    /// [`Self::spawn`] for a job that mostly waits for a device, and so needs no CPU of its own.
    #[must_use]
    pub fn spawn_to_sleep(self) -> Option<Self> {
        Self { needs_worker: self.needs_worker || may_have_sleeper(), ..self }.spawn()
    }

    pub fn run(self) {
        (self.run)();
    }
}

enum Progress<T> {
    Unfinished,
    Done(Result<T>),
    Taken,
}

/// The result of a job. Dropping it abandons the result.
pub struct Task<T>(Arc<Signal<Progress<T>>>);

/// A way to wait for a task that somebody else has.
pub struct Watch<T>(Arc<Signal<Progress<T>>>);

/// The duty to give a task its result. Dropping it gives an error.
pub struct Pledge<T>(Arc<Signal<Progress<T>>>);

impl<T> Pledge<T> {
    pub fn keep(self, result: Result<T>) {
        self.0.update(|slot| *slot = Progress::Done(result));
    }
}

impl<T> Drop for Pledge<T> {
    fn drop(&mut self) {
        self.0.update(|slot| {
            if let Progress::Unfinished = slot {
                *slot = Progress::Done(Err(Error::new(ErrorKind::Internal)));
            }
        });
    }
}

impl<T: Send + 'static> Task<T> {
    /// A task whose work is not a job of its own.
    pub fn pledged() -> (Self, Pledge<T>) {
        let slot = Arc::new(Signal::new(Progress::Unfinished));
        (Self(slot.clone()), Pledge(slot))
    }

    pub fn prepare(work: impl FnOnce() -> Result<T> + Send + 'static) -> (Self, Job) {
        let slot = Arc::new(Signal::new(Progress::Unfinished));
        let task = Self(slot.clone());
        let job = move || {
            let result = caught(work);
            slot.update(|slot| *slot = Progress::Done(result));
        };
        (task, Job { run: Box::new(job), needs_worker: false })
    }

    /// Starts `work` for a later call on a worker, or does it now if there is none.
    pub fn spawn_ahead(work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let (task, job) = Self::prepare(work);
        job.spawn_as(JobKind::Ahead).into_iter().for_each(Job::run);
        task
    }

    /// [`Self::wait`] for a task of [`Self::spawn_ahead`]. It may do any such work meanwhile, so the
    /// caller must hold nothing that such work needs.
    pub fn work_until_done(self) -> Result<T> {
        while !self.is_done() && Pool::get().work_ahead() {}
        self.wait()
    }

    pub fn is_done(&self) -> bool {
        !matches!(*lock(&self.0.state), Progress::Unfinished)
    }

    pub fn watch(&self) -> Watch<T> {
        Watch(self.0.clone())
    }

    pub fn wait(self) -> Result<T> {
        self.watch().wait();
        match self.0.update(|slot| std::mem::replace(slot, Progress::Taken)) {
            Progress::Done(result) => result,
            _ => Err(Error::new(ErrorKind::Internal)),
        }
    }
}

impl<T> Watch<T> {
    pub fn wait(self) {
        self.0.wait(|slot| (!matches!(slot, Progress::Unfinished)).then_some(()));
    }
}

/// Runs `job` on every item and returns the results in order, or the first error.
///
/// The calling thread does the work, and up to `threads - 1` workers join in as they become free.
/// So it need not wait for a free worker, and may be called from one.
pub fn map<I: Send, T: Send>(
    items: Vec<I>,
    threads: usize,
    job: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let helpers = threads.min(self::threads()).min(items.len()).saturating_sub(1);
    if helpers == 0 {
        return items.into_iter().map(job).collect();
    }
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    let queue = Mutex::new(items.into_iter().zip(&results));
    let next = || lock(&queue).next();
    share(helpers, &|| {
        while let Some((item, result)) = next() {
            *lock(result) = Some(caught(|| job(item)));
        }
    });
    let missing = || Err(Error::new(ErrorKind::Internal));
    results.iter().map(|result| lock(result).take().unwrap_or_else(missing)).collect()
}

/// Runs `work`, which must not panic, here and on the helpers that get to it before it ends.
fn share(helpers: usize, work: &(dyn Fn() + Sync)) {
    struct Shared {
        work: Option<&'static (dyn Fn() + Sync)>,
        running: usize,
    }
    // SAFETY: the reference is withdrawn, and its users awaited, before this function returns.
    let lent =
        unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
    let shared = Arc::new(Signal::new(Shared { work: Some(lent), running: 0 }));
    for _ in 0..helpers {
        let shared = shared.clone();
        let _ = submit(JobKind::Helper, move || {
            if let Some(work) = shared.update(|s| s.work.inspect(|_| s.running += 1)) {
                work();
                shared.update(|s| s.running -= 1);
            }
        });
    }
    work();
    // The helpers are about to end, so this is no time to wake others.
    shared.wait_with(false, |s| {
        s.work = None;
        (s.running == 0).then_some(())
    });
}

/// A value that threads can wait on.
pub struct Signal<T> {
    state: Mutex<T>,
    changed: Condvar,
    waiters: AtomicUsize,
}

impl<T> Signal<T> {
    pub const fn new(state: T) -> Self {
        Self { state: Mutex::new(state), changed: Condvar::new(), waiters: AtomicUsize::new(0) }
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        // Notifying is a system call even when nobody waits.
        if self.waiters.load(Relaxed) > 0 {
            self.changed.notify_all();
        }
        result
    }

    /// Blocks until `ready` gives a value.
    pub fn wait<R>(&self, ready: impl FnMut(&mut T) -> Option<R>) -> R {
        self.wait_with(true, ready)
    }

    fn wait_with<R>(&self, hurry: bool, mut ready: impl FnMut(&mut T) -> Option<R>) -> R {
        let mut state = lock(&self.state);
        loop {
            if let Some(result) = ready(&mut state) {
                return result;
            }
            self.waiters.fetch_add(1, Relaxed);
            let sleep = || self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state = if hurry { Pool::get().wait_for_job(sleep) } else { sleep() };
            self.waiters.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_panics_gives_an_error_and_spares_its_thread() {
        let _alone = guard::alone();
        set_threads(2);
        let internal = Error::new(ErrorKind::Internal);
        let fail = || -> Result<u8> { panic!("on purpose") };
        assert_eq!(Task::spawn_ahead(fail).wait(), Err(internal.clone()));
        let (task, job) = Task::prepare(fail);
        job.run();
        assert_eq!(task.wait(), Err(internal.clone()));
        assert_eq!(map(vec![1, 2, 3], 2, |_| fail()), Err(internal));

        let before = guard::panics();
        assert!(submit(JobKind::Background, || panic!("on purpose")).is_ok());
        quiesce();
        assert_eq!(guard::panics(), before + 1);
        assert_eq!(Task::spawn_ahead(|| Ok(7)).wait(), Ok(7));
    }
}
