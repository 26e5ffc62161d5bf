//! Keeps the program's signal handlers out of the middle of our calls.
//!
//! A batch job often calls `exit` or `nc_close` from its handler for SIGTERM. If that handler ran
//! inside one of our calls, it would find the state half changed, and could not save what was put.
//!
//! Blocking the signal would send it to another thread, beneath which the model would run on. So we
//! wrap each of the program's [`handlers`]. A signal that arrives during a [`Section`] is set aside,
//! and sent to the same thread again after its end. A signal that has no handler is left alone.

mod deferred;
pub mod handlers;
mod real;
mod section;

pub use section::{Section, in_section, outside_section, run_deferred};

use std::ffi::c_int;
use std::ptr::null_mut;

/// The signals by which the processor reports a fault of the thread that it is running.
const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

/// Whether this thread seems to be running a handler, whose signal is then blocked.
pub fn in_handler() -> bool {
    // SAFETY: only asks, and stores the answer in a local.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        (1..=libc::SIGRTMAX())
            .any(|signal| libc::sigismember(&blocked, signal) == 1 && handlers::has_one(signal))
    }
}

/// Runs `work` with every signal blocked. Threads that it starts inherit that, so the program's
/// signals stay its own.
pub fn all_blocked<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are initialised by libc, and the old mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}

/// A fault whose signal is blocked would end the process without the program's handler.
fn unblock_faults() {
    // SAFETY: the set is initialised by libc.
    unsafe {
        let mut faults = std::mem::zeroed();
        libc::sigemptyset(&mut faults);
        for fault in FAULTS {
            libc::sigaddset(&mut faults, fault);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &faults, null_mut());
    }
}
