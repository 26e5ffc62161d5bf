//! The C library's own functions that set a signal's handler. We export functions of the same names.

use crate::sys::loader;
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// `signal`, and its relatives that differ only in what they do around the handler.
#[derive(Clone, Copy)]
pub enum SetHandler {
    Signal = 1,
    /// What `signal` is in a program that is compiled as strict ISO C.
    SystemV,
    Sigset,
}

const NAMES: [&CStr; 4] = [c"sigaction", c"signal", c"__sysv_signal", c"sigset"];
static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// All are looked up at once. A later call may come from a handler, which must stay out of the loader.
fn address(index: usize) -> usize {
    if ADDRESSES[index].load(Relaxed) == 0 {
        // SAFETY: valid names, and a library that is always loaded.
        unsafe {
            let scope = match loader::is_before_libc() {
                true => libc::RTLD_NEXT,
                false => libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD),
            };
            for (name, address) in NAMES.iter().zip(&ADDRESSES) {
                address.store(libc::dlsym(scope, name.as_ptr()) as usize, Relaxed);
            }
        }
    }
    ADDRESSES[index].load(Relaxed)
}

/// # Safety
/// As for `sigaction`.
pub unsafe fn sigaction(
    signal: c_int,
    new: Option<&libc::sigaction>,
    old: Option<&mut libc::sigaction>,
) -> c_int {
    type Real = unsafe extern "C" fn(
        c_int,
        Option<&libc::sigaction>,
        Option<&mut libc::sigaction>,
    ) -> c_int;
    // SAFETY: its signature, and the caller's promise.
    unsafe { std::mem::transmute::<usize, Real>(address(0))(signal, new, old) }
}

impl SetHandler {
    /// # Safety
    /// As for `signal`.
    pub(super) unsafe fn call(self, signal: c_int, handler: usize) -> usize {
        type Real = unsafe extern "C-unwind" fn(c_int, usize) -> usize;
        // SAFETY: the signature of each, and the caller's promise.
        unsafe { std::mem::transmute::<usize, Real>(address(self as usize))(signal, handler) }
    }
}
