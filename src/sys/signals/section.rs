//! Stretches of our work that no handler should interrupt.

use super::deferred::{self, Deferred};
use super::handlers;
use crate::sys::process::keeping_errno;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};

/// Only its own thread uses it, but that thread's handlers do too.
pub(super) struct ThreadState {
    is_in_section: AtomicBool,
    /// It can be found through [`KEY`].
    is_listed: AtomicBool,
    pub is_worker: AtomicBool,
    pub deferred: Deferred,
}

thread_local! {
    static STATE: ThreadState = const {
        ThreadState {
            is_in_section: AtomicBool::new(false),
            is_listed: AtomicBool::new(false),
            is_worker: AtomicBool::new(false),
            deferred: Deferred::new(),
        }
    };
}

/// How a handler finds [`STATE`]. The way to a shared library's thread-locals can lead to `malloc`.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);
const NO_KEY: u32 = u32::MAX;

/// Whether this thread is inside a [`Section`]. At the start of `exit` or `nc_close`, that means
/// that a handler has interrupted us after all, as that of a fault does.
pub fn in_section() -> bool {
    STATE.with(|state| state.is_in_section.load(Relaxed))
}

/// Sections nest.
pub struct Section {
    /// This thread's [`STATE`], if this is the outermost. Finding it again would take a call.
    outermost: Option<NonNull<ThreadState>>,
}

impl Section {
    #[inline(always)]
    pub fn enter() -> Self {
        STATE.with(|state| {
            let is_outermost = !state.is_in_section.load(Relaxed);
            if is_outermost {
                state.begin();
            }
            Self { outermost: is_outermost.then(|| state.into()) }
        })
    }

    /// The life of a thread of our own, which starts with all signals blocked, and runs no handler but
    /// a fault's.
    pub fn of_worker() -> Self {
        STATE.with(|state| state.is_worker.store(true, Relaxed));
        let section = Self::enter();
        super::unblock_faults();
        section
    }

    /// For a section that is waiting, with our state whole.
    pub fn let_handlers_run(&self) {
        if self.outermost.is_some() {
            outside_section(|| ());
        }
    }
}

impl Drop for Section {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(state) = self.outermost {
            // SAFETY: a section cannot leave its thread, and the state lasts as long as that does.
            unsafe { state.as_ref() }.end();
        }
    }
}

/// Runs `call` outside the section. It is for libnetcdf's own work, which may wait for other ranks
/// for ever, close files or exit. Our state must be whole.
pub fn outside_section<R>(call: impl FnOnce() -> R) -> R {
    if !in_section() {
        return call();
    }
    STATE.with(ThreadState::end);
    run_deferred();
    let result = call();
    STATE.with(ThreadState::begin);
    result
}

/// Runs the handlers that have waited, unless the thread is still in a section. The guard calls it,
/// and not the end of a section, so that a handler can jump, throw or end its thread. A section that
/// is outside any guard must call it itself.
#[inline(always)]
pub fn run_deferred() {
    #[cold]
    fn run() {
        STATE.with(|state| {
            if !state.is_in_section.load(Relaxed) && !state.deferred.is_empty() {
                keeping_errno(|| state.deferred.deliver());
            }
        });
    }
    if deferred::are_there_any() {
        run();
    }
}

impl ThreadState {
    #[inline(always)]
    fn begin(&self) {
        if !self.is_listed.load(Relaxed) {
            self.list();
        }
        handlers::look_now_and_then();
        self.is_in_section.store(true, Relaxed);
        compiler_fence(SeqCst);
    }

    #[inline(always)]
    fn end(&self) {
        compiler_fence(SeqCst);
        self.is_in_section.store(false, Relaxed);
        compiler_fence(SeqCst);
    }

    #[cold]
    fn list(&self) {
        self.is_listed.store(true, Relaxed);
        // SAFETY: a key with no destructor, for a state that lasts as long as its thread.
        unsafe {
            let mut key = 0;
            if KEY.load(Relaxed) == NO_KEY
                && libc::pthread_key_create(&mut key, None) == 0
                && KEY.compare_exchange(NO_KEY, key, SeqCst, SeqCst).is_err()
            {
                libc::pthread_key_delete(key);
            }
            libc::pthread_setspecific(KEY.load(SeqCst), std::ptr::from_ref(self).cast());
        }
    }

    /// For a handler: the state of the thread that it has interrupted, if that is in a section.
    pub(super) fn interrupted<'a>() -> Option<&'a Self> {
        let key = Some(KEY.load(Relaxed)).filter(|&key| key != NO_KEY)?;
        // SAFETY: it is null, or this thread's state.
        let state = unsafe { libc::pthread_getspecific(key).cast::<Self>().as_ref() }?;
        state.is_in_section.load(Relaxed).then_some(state)
    }
}
