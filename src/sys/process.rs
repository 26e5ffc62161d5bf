//! The end of the process, and `fork`. This library is never unloaded.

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

pub fn is_main_thread() -> bool {
    // SAFETY: has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
}
