//! A pointer that stands in for a buffer in a call to HDF5.
//!
//! Whoever would move the bytes, our driver or our hook in front of MPI-IO, notes their place in
//! the file instead.

use crate::error::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::ffi::c_void;

static TOKEN: u8 = 0;

thread_local! {
    static ASKED: Cell<Option<(u64, usize)>> = const { Cell::new(None) };
}

/// Takes note of a transfer if its buffer is the token.
pub fn intercept(buffer: *const c_void, at: u64, len: usize) -> bool {
    let ours = buffer == (&raw const TOKEN).cast();
    if ours {
        ASKED.set(Some((at, len)));
    }
    ours
}

/// Gives the result of `call`, and the address and length of the transfer that HDF5 asked for.
pub fn with_token<T>(
    call: impl FnOnce(*mut c_void) -> Result<T>,
) -> Result<(T, Result<(u64, usize)>)> {
    ASKED.set(None);
    let result = call((&raw const TOKEN).cast_mut().cast())?;
    Ok((result, ASKED.take().ok_or(Error::new(ErrorKind::File))))
}
