//! Keeps the program's signal handlers out of the middle of our calls.
//!
//! A batch job often calls `exit` or `nc_close` from its handler for SIGTERM. If that handler ran
//! inside one of our calls, it would find the state half changed, and could not save what was put.
//! So those signals wait for the end of the call. We install no handler, and leave alone any signal
//! that has none, which spares a program without any two system calls for each of ours.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::{NonNull, null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The signals with which users, shells and batch systems end a job or warn it.
const ENDING: [c_int; 8] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGXCPU]
};

static WANTED: AtomicBool = AtomicBool::new(false);
/// Those of [`ENDING`] that have a handler, one bit each.
static HANDLED: AtomicU64 = AtomicU64::new(0);
/// The tick of the coarse clock at which `HANDLED` was found, and how often it was in that tick.
static SEEN_AT: AtomicU64 = AtomicU64::new(0);
static LOOKS: AtomicU64 = AtomicU64::new(0);
static IS_STALE: AtomicBool = AtomicBool::new(false);
/// A look takes eight system calls, which a tight loop of syncs would feel.
const LOOKS_A_TICK: u64 = 8;

thread_local! {
    /// Within a [`Section`]: the signals that it has blocked.
    static SECTION: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Whether there is anything to protect.
pub fn set_deferring(wanted: bool) {
    WANTED.store(wanted, Relaxed);
    look_again();
}

/// Has the next section look for handlers, which is otherwise done every few milliseconds.
pub fn look_again() {
    IS_STALE.store(LOOKS.load(Relaxed) < LOOKS_A_TICK, Relaxed);
}

/// Whether this thread is inside a [`Section`]. At the start of `exit` or `nc_close`, that means
/// that a handler has interrupted us after all.
pub fn in_section() -> bool {
    SECTION.get().is_some()
}

/// Whether this thread is running the handler of a signal that ends a job, which is then blocked.
pub fn in_handler() -> bool {
    mask(libc::SIG_BLOCK, 0) & bits(has_handler) != 0
}

/// A stretch of our work that no handler should interrupt. Sections nest.
pub struct Section {
    /// This thread's [`SECTION`], if this is the outermost. Finding it again would take a call.
    outermost: Option<NonNull<Cell<Option<u64>>>>,
}

impl Section {
    #[inline(always)]
    pub fn enter() -> Self {
        SECTION.with(|section| {
            let is_outermost = section.get().is_none();
            if is_outermost {
                begin(section);
            }
            Self { outermost: is_outermost.then(|| section.into()) }
        })
    }
}

impl Drop for Section {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(section) = self.outermost {
            // SAFETY: a section cannot leave its thread, and the cell lasts as long as that does.
            end(unsafe { section.as_ref() });
        }
    }
}

/// Runs `call` outside the section. It is for libnetcdf's own work, which may wait for other ranks
/// for ever, close files or exit. Our state must be whole.
pub fn outside_section<R>(call: impl FnOnce() -> R) -> R {
    if !in_section() {
        return call();
    }
    SECTION.with(end);
    let result = call();
    SECTION.with(begin);
    result
}

fn begin(section: &Cell<Option<u64>>) {
    let handled = if WANTED.load(Relaxed) { handled() } else { 0 };
    section.set(Some(if handled == 0 { 0 } else { handled & !mask(libc::SIG_BLOCK, handled) }));
}

#[inline]
fn end(section: &Cell<Option<u64>>) {
    if let Some(blocked @ 1..) = section.take() {
        mask(libc::SIG_UNBLOCK, blocked);
    }
}

fn bits(mut wanted: impl FnMut(c_int) -> bool) -> u64 {
    ENDING.iter().filter(|&&signal| wanted(signal)).map(|signal| 1 << signal).sum()
}

#[inline]
fn handled() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: stores the time in a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    let tick = (now.tv_sec as u64) << 30 | now.tv_nsec as u64;
    if SEEN_AT.load(Relaxed) != tick || IS_STALE.load(Relaxed) {
        look(tick);
    }
    HANDLED.load(Relaxed)
}

#[cold]
fn look(tick: u64) {
    IS_STALE.store(false, Relaxed);
    HANDLED.store(bits(has_handler), Relaxed);
    let earlier = if SEEN_AT.swap(tick, Relaxed) == tick { LOOKS.load(Relaxed) } else { 0 };
    LOOKS.store(earlier + 1, Relaxed);
}

fn has_handler(signal: c_int) -> bool {
    // SAFETY: only asks, and stores the answer in a local.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &mut action);
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
    }
}

/// Blocks or unblocks signals, and gives those that were blocked before.
#[inline(never)]
fn mask(how: c_int, signals: u64) -> u64 {
    // SAFETY: all zeros is an empty set.
    unsafe {
        let (mut set, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        for signal in ENDING.into_iter().filter(|signal| signals >> signal & 1 != 0) {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(how, &set, &mut before);
        bits(|signal| libc::sigismember(&before, signal) == 1)
    }
}

/// Threads started in `spawn` inherit a full signal mask, so the program's signals stay its own.
pub fn all_blocked<R>(spawn: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are initialised by libc, and the old mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}
