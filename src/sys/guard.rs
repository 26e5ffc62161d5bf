//! The one guard at every place where C code, or a new thread, enters ours.
//!
//! It keeps two kinds of unwinding out. A panic stops here, and is counted: values that were
//! accepted may be gone, so each file that is being written fails once it sees the count move.
//! `pthread_cancel` waits until our frames have returned, because it would unwind them too. So
//! do the signal handlers that have been kept waiting.

use super::signals;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static PANICS: AtomicUsize = AtomicUsize::new(0);

const CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

unsafe extern "C-unwind" {
    fn pthread_testcancel();
}

/// Runs `body`. None if it panicked.
#[inline(always)]
pub fn contain<R>(body: impl FnOnce() -> R) -> Option<R> {
    contain_if(true, body)
}

/// [`contain`], which spares the cost of holding off a cancel unless the thread `may_be_cancelled`.
#[inline(always)]
pub fn contain_if<R>(may_be_cancelled: bool, body: impl FnOnce() -> R) -> Option<R> {
    let mut before = 0;
    if may_be_cancelled {
        // SAFETY: a valid state, and a place for the old one.
        unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut before) };
    }
    let result = catch_unwind(AssertUnwindSafe(body)).ok();
    if result.is_none() {
        PANICS.fetch_add(1, Relaxed);
    }
    if may_be_cancelled {
        // SAFETY: as above.
        unsafe { pthread_setcancelstate(before, &mut before) };
    }
    signals::run_deferred();
    result
}

/// [`contain`] for work that takes a lock of the C library's, as `malloc` and the loader do. A signal
/// handler that closes our files would need those too, so it waits.
#[inline(never)]
pub fn uninterrupted<R>(work: impl FnOnce() -> R) -> Option<R> {
    contain(|| {
        let _section = signals::Section::enter();
        work()
    })
}

/// How many panics [`contain`] has stopped in this process.
#[inline]
pub fn panics() -> usize {
    PANICS.load(Relaxed)
}

/// Ends the thread if it has been cancelled, as the read or write in stock's call would have. It
/// does nothing inside [`contain`].
///
/// # Safety
/// Our frames on the stack own nothing that needs dropping, and were entered as `C-unwind`.
#[inline(always)]
pub unsafe fn cancellation_point() {
    // SAFETY: promised by the caller.
    unsafe { pthread_testcancel() }
}

/// The count of panics is the whole process's, so tests that move it or depend on it take turns.
#[cfg(test)]
pub fn alone() -> std::sync::MutexGuard<'static, ()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    super::lock(&TURN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_stopped_and_counted() {
        let _alone = alone();
        let before = panics();
        assert_eq!(contain(|| 7), Some(7));
        assert_eq!(panics(), before);
        assert_eq!(contain(|| contain(|| -> u8 { panic!("on purpose") })), Some(None));
        assert_eq!(panics(), before + 1);
    }
}
