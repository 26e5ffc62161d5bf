//! The worker threads. They start with the first job, and never call HDF5, libnetcdf or MPI.

use super::float_env::FloatEnv;
use super::lock;
use crate::error::{Error, Result, code};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

static THREADS: AtomicUsize = AtomicUsize::new(1);
static POOL: Mutex<Option<Arc<ThreadPool>>> = Mutex::new(None);
/// Jobs that are queued or running.
static JOBS: Signal<usize> = Signal::new(0);

/// How many threads work at once. With one, every job runs on the thread that submits it.
pub fn threads() -> usize {
    THREADS.load(Relaxed)
}

pub fn set_threads(threads: usize) {
    if THREADS.swap(threads.max(1), Relaxed) != threads {
        // The old threads finish their queue and end.
        lock(&POOL).take();
    }
}

/// How many workers have nothing to do.
pub fn idle() -> usize {
    threads().saturating_sub(*lock(&JOBS.state))
}

/// Returns once no job is queued or running.
pub fn quiesce() {
    JOBS.wait(|jobs| (*jobs == 0).then_some(()));
}

/// In a forked child, where the workers do not exist: the next job starts new ones.
pub fn forget_threads() {
    std::mem::forget(lock(&POOL).take());
}

/// The pool, or none if there is to be no thread or the system refuses them.
fn pool() -> Option<Arc<ThreadPool>> {
    let mut pool = lock(&POOL);
    if pool.is_none() && threads() > 1 {
        let builder = ThreadPoolBuilder::new().num_threads(threads());
        *pool =
            without_signals(|| builder.thread_name(|_| "ncgds".into()).build().ok()).map(Arc::new);
    }
    pool.clone()
}

/// Threads started in `f` inherit a full signal mask, so the program's signals stay its own.
fn without_signals<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are initialised by libc, and the old mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = f();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

fn submit(pool: &ThreadPool, job: impl FnOnce() + Send + 'static) {
    let env = FloatEnv::quiet();
    JOBS.update(|jobs| *jobs += 1);
    pool.spawn(move || {
        let _env = env.enter();
        let _ = catch_unwind(AssertUnwindSafe(job));
        JOBS.update(|jobs| *jobs -= 1);
    });
}

fn caught<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or(Err(Error::new(code::EINTERNAL)))
}

/// The result of a job that runs in the background. Dropping it abandons the result.
pub struct Task<T>(Arc<Signal<Option<Result<T>>>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(job: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let Some(pool) = pool() else { return Self::run(job) };
        let slot = Arc::new(Signal::new(None));
        let task = Self(slot.clone());
        submit(&pool, move || {
            let result = caught(job);
            slot.update(|slot| *slot = Some(result));
        });
        task
    }

    /// Runs a job that is too small to be worth a thread.
    pub fn run(job: impl FnOnce() -> Result<T>) -> Self {
        Self(Arc::new(Signal::new(Some(caught(job)))))
    }

    pub fn is_done(&self) -> bool {
        lock(&self.0.state).is_some()
    }

    pub fn wait(self) -> Result<T> {
        self.0.wait(Option::take)
    }
}

/// Runs `job` on every item and returns the results in order, or the first error.
///
/// The calling thread does the work, and up to `threads - 1` workers join in as they become free.
/// So the call never waits behind background jobs, and may be made from a worker.
pub fn map<I: Send, T: Send>(
    items: Vec<I>,
    threads: usize,
    job: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let helpers = threads.min(self::threads()).min(items.len()).saturating_sub(1);
    let Some(pool) = (helpers > 0).then(pool).flatten() else {
        return items.into_iter().map(job).collect();
    };
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    let queue = Mutex::new(items.into_iter().zip(&results));
    let next = || lock(&queue).next();
    share(&pool, helpers, &|| {
        while let Some((item, result)) = next() {
            *lock(result) = Some(caught(|| job(item)));
        }
    });
    let missing = || Err(Error::new(code::EINTERNAL));
    results.iter().map(|result| lock(result).take().unwrap_or_else(missing)).collect()
}

/// Runs `work`, which must not panic, here and on the helpers that get to it before it ends.
fn share(pool: &ThreadPool, helpers: usize, work: &(dyn Fn() + Sync)) {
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
        submit(pool, move || {
            if let Some(work) = shared.update(|s| s.work.inspect(|_| s.running += 1)) {
                work();
                shared.update(|s| s.running -= 1);
            }
        });
    }
    work();
    shared.wait(|s| {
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
    pub fn wait<R>(&self, mut ready: impl FnMut(&mut T) -> Option<R>) -> R {
        let mut state = lock(&self.state);
        loop {
            if let Some(result) = ready(&mut state) {
                return result;
            }
            self.waiters.fetch_add(1, Relaxed);
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            self.waiters.fetch_sub(1, Relaxed);
        }
    }
}
