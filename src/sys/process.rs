//! Handlers for the end of the process, and for `fork`. This library is never unloaded.

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler stays mapped for the life of the process.
    unsafe { libc::atexit(handler) };
}

pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: as in `at_exit`.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
