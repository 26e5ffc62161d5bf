//! The process's threads, its end, and `fork`. This library is never unloaded.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler stays mapped for the life of the process.
    unsafe { libc::atexit(handler) };
}

/// Call from a destructor of this library. `handler` then runs after those of all libraries.
pub fn after_destructors(handler: extern "C" fn(*mut c_void)) {
    unsafe extern "C" {
        fn __cxa_atexit(_: extern "C" fn(*mut c_void), arg: *mut c_void, of: *mut c_void) -> c_int;
    }
    let null = std::ptr::null_mut();
    // SAFETY: as in `at_exit`, which would tie the handler to this library's own destructors.
    if unsafe { __cxa_atexit(handler, null, null) } != 0 {
        handler(null);
    }
}

pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: as in `at_exit`.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

pub fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: as in `at_exit`.
    unsafe { libc::pthread_atfork(None, None, Some(handler as _)) };
}

/// Runs `work`, and leaves `errno` as it was.
pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the place is this thread's own, and lasts as long as it does.
    unsafe {
        let before = *libc::__errno_location();
        work();
        *libc::__errno_location() = before;
    }
}

/// The last part of the name by which the program was started.
pub fn name() -> Vec<u8> {
    unsafe extern "C" {
        static program_invocation_short_name: *const c_char;
    }
    // SAFETY: the C library points it at a C string before any constructor runs.
    unsafe { program_invocation_short_name.as_ref().map(|name| CStr::from_ptr(name)) }
        .map_or_else(Vec::new, |name| name.to_bytes().into())
}

pub fn hostname() -> Vec<u8> {
    let mut name = [0u8; 256];
    // SAFETY: the length is the buffer's.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    name.into_iter().take_while(|&byte| byte != 0).collect()
}

pub fn user() -> u32 {
    // SAFETY: has no preconditions.
    unsafe { libc::geteuid() }
}

pub fn monotonic_micros() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: stores the time in a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000 + now.tv_nsec as u64 / 1000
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
