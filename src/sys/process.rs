//! The process's threads, its end, and `fork`. This library is never unloaded.

use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler stays mapped for the life of the process.
    unsafe { libc::atexit(handler) };
}

pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: as in `at_exit`.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Safe inside a signal handler.
pub fn write_to_stderr(text: &str) {
    // SAFETY: the text is readable.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// A thread keeps its first answer in a forked child, where the system takes it for the main one.
pub fn is_main_thread() -> bool {
    thread_local! {
        static IS_MAIN: bool = {
            // SAFETY: has no preconditions.
            unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
        };
    }
    IS_MAIN.with(|is_main| *is_main)
}

/// glibc's `__libc_single_threaded`, once it has been looked for and if it exists.
static SINGLE_THREADED: AtomicPtr<AtomicU8> = AtomicPtr::new(std::ptr::null_mut());

/// Lets [`is_single_threaded`] say yes.
pub fn watch_threads() {
    // SAFETY: the name is a C string.
    let flag = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr()) };
    SINGLE_THREADED.store(flag.cast(), Relaxed);
}

/// Whether the process is known never to have had a second thread.
#[inline]
pub fn is_single_threaded() -> bool {
    // SAFETY: it is null, or a byte that lives as long as the C library.
    unsafe { SINGLE_THREADED.load(Relaxed).as_ref() }.is_some_and(|flag| flag.load(Relaxed) != 0)
}
