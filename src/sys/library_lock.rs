//! The lock that stands in for the one that libnetcdf lacks, and that many builds of HDF5 do.
//!
//! It covers every call into them, and what we know of their state. libnetcdf calls back into our
//! exports and hooks while we hold it, so its holder may take it again.

use super::futex::Futex;
use super::signals::Section;
use lock_api::{GetThreadId, ReentrantMutex, ReentrantMutexGuard};
use std::cell::{OnceCell, RefCell, RefMut};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::time::Duration;

type Guard = ReentrantMutexGuard<'static, Futex, Pthread, ()>;

static LOCK: ReentrantMutex<Futex, Pthread, ()> = ReentrantMutex::new(());
/// How many threads are inside [`LibraryLock::released`].
static RELEASED: AtomicUsize = AtomicUsize::new(0);
/// How many threads wait in [`LibraryLock::take_urgently`].
static URGENT: AtomicUsize = AtomicUsize::new(0);
/// The thread that has called [`LibraryLock::pause_others`], or 0.
static PAUSER: AtomicUsize = AtomicUsize::new(0);

const MOMENT: Duration = Duration::from_micros(100);
const HANDLERS_WAIT: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_secs(2);

/// `pthread_self`, which a forked child keeps.
pub struct Pthread;

// SAFETY: no two live threads have the same.
unsafe impl GetThreadId for Pthread {
    const INIT: Self = Self;

    #[inline]
    fn nonzero_thread_id(&self) -> NonZeroUsize {
        // SAFETY: has no preconditions.
        NonZeroUsize::new(unsafe { libc::pthread_self() } as usize).unwrap_or(NonZeroUsize::MAX)
    }
}

/// The lock, with this thread's signal handlers held off.
pub struct LibraryLock {
    guard: Guard,
    is_nested: bool,
    section: Section,
}

impl LibraryLock {
    #[inline]
    pub fn take() -> Self {
        let is_nested = Self::is_held();
        while URGENT.load(Relaxed) > 0 && !is_nested {
            std::thread::sleep(MOMENT);
        }
        let section = Section::enter();
        Self::new(lock(&section, false), is_nested, section)
    }

    /// The lock is not fair: a thread that takes it again at once can keep others out for ever.
    pub fn take_urgently() -> Self {
        let (is_nested, section) = (Self::is_held(), Section::enter());
        Self::new(lock(&section, true), is_nested, section)
    }

    /// [`Self::take_urgently`], unless that takes longer than `patience`.
    pub fn take_within(patience: Duration) -> Option<Self> {
        let (is_nested, section) = (Self::is_held(), Section::enter());
        Some(Self::new(try_lock_for(patience, true)?, is_nested, section))
    }

    #[inline]
    fn new(guard: Guard, is_nested: bool, section: Section) -> Self {
        let mut lock = Self { guard, is_nested, section };
        lock.heed_pause();
        lock
    }

    /// Call on getting the lock, since a pause may have begun while this thread waited for it.
    #[inline]
    fn heed_pause(&mut self) {
        if PAUSER.load(Relaxed) != 0 && !self.is_nested {
            ReentrantMutexGuard::unlocked(&mut self.guard, wait_out_pause);
        }
    }

    /// The lock once more. [`Self::released`] on that one lets no other thread in, so it is for work
    /// that must wait while its caller has state borrowed, or is inside a call of libnetcdf's.
    pub fn held_throughout(&self) -> Self {
        Self::take()
    }

    /// Whether this thread had the lock already, as it has when libnetcdf calls back.
    #[inline]
    pub fn is_nested(&self) -> bool {
        self.is_nested
    }

    /// By this thread.
    #[inline]
    pub fn is_held() -> bool {
        LOCK.is_owned_by_current_thread()
    }

    /// Lets other threads have the lock during `work`, unless this thread holds it more than once.
    /// `work` must not take it, nor wait for anything that needs it.
    #[inline]
    pub fn released<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Counted;
        impl Drop for Counted {
            fn drop(&mut self) {
                RELEASED.fetch_sub(1, Release);
            }
        }
        RELEASED.fetch_add(1, Relaxed);
        // `unlocked` would wait for the lock in a way that no handler can interrupt.
        let (result, early) = ReentrantMutexGuard::unlocked(&mut self.guard, || {
            let counted = Counted;
            let result = work();
            drop(counted);
            (result, lock(&self.section, false))
        });
        drop(early);
        self.heed_pause();
        result
    }

    /// Returns once no thread is inside [`LibraryLock::released`]. None then holds any other lock of
    /// ours, nor can until this one is let go.
    pub fn wait_for_others(&self) {
        while RELEASED.load(Acquire) > 0 {
            std::thread::sleep(MOMENT);
        }
    }

    /// Holds up the calls of other threads for as long as an exit usually takes.
    pub fn pause_others(&self) {
        PAUSER.store(Pthread.nonzero_thread_id().get(), Relaxed);
    }

    /// In a forked child, where no other thread exists.
    pub fn forget_others(&self) {
        URGENT.store(0, Relaxed);
    }
}

/// The holder may be waiting for other ranks, or be stopped by a handler of its own. So this thread's
/// handlers do not wait for the lock. Whatever they do, another thread could have done meanwhile.
#[inline]
fn lock(section: &Section, is_urgent: bool) -> Guard {
    #[cold]
    fn wait(section: &Section, is_urgent: bool) -> Guard {
        loop {
            match try_lock_for(HANDLERS_WAIT, is_urgent) {
                Some(guard) => return guard,
                None => section.let_handlers_run(),
            }
        }
    }
    LOCK.try_lock().unwrap_or_else(|| wait(section, is_urgent))
}

fn try_lock_for(patience: Duration, is_urgent: bool) -> Option<Guard> {
    URGENT.fetch_add(is_urgent.into(), Relaxed);
    let guard = LOCK.try_lock_for(patience);
    URGENT.fetch_sub(is_urgent.into(), Relaxed);
    guard
}

#[cold]
fn wait_out_pause() {
    if ![0, Pthread.nonzero_thread_id().get()].contains(&PAUSER.load(Relaxed)) {
        std::thread::sleep(PAUSE);
        PAUSER.store(0, Relaxed);
    }
}

/// A value that only the holder of the lock can use or change.
pub struct UnderLock<T: ?Sized>(RefCell<T>);

// SAFETY: as for `Guarded`.
unsafe impl<T: ?Sized + Send> Sync for UnderLock<T> {}

impl<T> UnderLock<T> {
    pub fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }
}

impl<T: ?Sized> UnderLock<T> {
    #[inline]
    pub fn get<'a>(&'a self, _: &'a LibraryLock) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }
}

/// A static that only the holder of the lock can reach.
pub struct Guarded<T>(OnceCell<T>);

// SAFETY: a reference to the value borrows a `LibraryLock`, which cannot leave its thread, nor be
// released while it is borrowed. A nested one releases nothing.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T: Default> Guarded<T> {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self(OnceCell::new())
    }

    #[inline]
    pub fn get<'a>(&'a self, _: &'a LibraryLock) -> &'a T {
        self.0.get_or_init(T::default)
    }
}
