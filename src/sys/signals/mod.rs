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

pub use real::SetHandler;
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

/// Threads started in `spawn` inherit a full signal mask, so the program's signals stay its own. Only
/// those of faults are left out, since a fault whose signal is blocked ends the process at once.
pub fn for_workers<R>(spawn: impl FnOnce() -> R) -> R {
    blocking_all_but(&FAULTS, spawn)
}

fn all_blocked<R>(work: impl FnOnce() -> R) -> R {
    blocking_all_but(&[], work)
}

fn blocking_all_but<R>(exceptions: &[c_int], work: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are initialised by libc, and the old mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        for &signal in exceptions {
            libc::sigdelset(&mut all, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}
