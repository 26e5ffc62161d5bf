//! The functions that set a signal's handler, as they were before we took their place.

use crate::sys::diversion::{Detour, Diversion};
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// `sigaction`, then `signal` and its relatives. The last but one is what `signal` is in a program
/// that is compiled as strict ISO C.
const NAMES: [&CStr; 4] = [c"sigaction", c"signal", c"__sysv_signal", c"sigset"];
static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// Sends the program's calls of each of [`NAMES`] to our function of the same index. Call it once,
/// and before anything else here.
///
/// # Safety
/// The signatures agree.
pub unsafe fn divert_to(ours: [usize; NAMES.len()]) {
    let detour = |((name, address), to): ((&&CStr, &AtomicUsize), usize)| {
        // SAFETY: a valid name. The loader never unloads what is found in this way.
        let from = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
        address.store(from, SeqCst);
        Detour { from, to }
    };
    // SAFETY: promised by the caller.
    unsafe { Diversion::new(NAMES.iter().zip(&ADDRESSES).zip(ours).map(detour).collect()) };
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
    unsafe { std::mem::transmute::<usize, Real>(ADDRESSES[0].load(SeqCst))(signal, new, old) }
}

/// Calls the relative of `signal` that has this index in [`NAMES`].
///
/// # Safety
/// As for `signal`.
pub unsafe fn set_handler(index: usize, signal: c_int, handler: usize) -> usize {
    type Real = unsafe extern "C-unwind" fn(c_int, usize) -> usize;
    // SAFETY: the signature of each, and the caller's promise.
    unsafe { std::mem::transmute::<usize, Real>(ADDRESSES[index].load(SeqCst))(signal, handler) }
}
