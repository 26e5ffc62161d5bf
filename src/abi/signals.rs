//! The C library's functions that set a signal's handler, with its contracts. They only pass the call
//! on, until a file is accelerated. Nothing in them can panic, and a handler may call them.

use crate::sys::signals::{SetHandler, handlers};
use std::ffi::c_int;

/// cbindgen:ignore
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller meets the contract.
    unsafe { handlers::sigaction(signal, new, old) }
}

macro_rules! set_handler {
    ($($name:ident $function:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(signal: c_int, handler: usize) -> usize {
            // SAFETY: the caller meets the contract.
            unsafe { handlers::set_handler(SetHandler::$function, signal, handler) }
        }
    )*};
}

set_handler! {
    signal Signal,
    bsd_signal Signal,
    sysv_signal SystemV,
    __sysv_signal SystemV,
    sigset Sigset,
}
