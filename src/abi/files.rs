//! The create, open and close families.

use super::entry::{Entry, export, forward};
use crate::dispatch::{self, Opening};
use crate::error::{Error, code};
use crate::native::mpi::Ranks;
use std::ffi::{CStr, c_char, c_int};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Disk,
    Memory,
    /// On disk, for all the ranks of the communicator that follows the mode.
    Parallel,
    /// The same, with Fortran's handle for the communicator.
    ParallelFortran,
}

/// # Safety
/// The arguments meet the contract of `entry`'s function, which takes a path and a mode first, and
/// a place for the ncid at position `out`.
pub unsafe fn open(entry: Entry, create: bool, place: Place, out: usize) -> c_int {
    let path = entry.args[0] as *const c_char;
    // SAFETY: promised by the caller.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
    entry.with_real(|stack, function| {
        let real = &|mode: c_int| {
            let (mut args, mut spare) = (entry.args, 0);
            args[1] = mode as usize;
            // libnetcdf opens the file even if it has nowhere to say so.
            if args[out] == 0 {
                args[out] = &raw mut spare as usize;
            }
            // SAFETY: the caller's arguments but for the mode; a call that succeeds sets the ncid.
            unsafe { Error::check(forward(function, args)).map(|()| *(args[out] as *const c_int)) }
        };
        let hand_out = &|ncid| {
            // SAFETY: promised by the caller.
            unsafe { (entry.args[out] as *mut c_int).as_mut() }
                .into_iter()
                .for_each(|it| *it = ncid);
        };
        // SAFETY: promised by the caller.
        let ranks = matches!(place, Place::Parallel | Place::ParallelFortran)
            .then(|| unsafe { Ranks::new(entry.args[2], place == Place::ParallelFortran) });
        dispatch::open(&Opening {
            stack,
            path,
            mode: entry.int(1),
            create,
            in_memory: place == Place::Memory,
            ranks,
            real,
            hand_out,
        })
        .map(|()| code::NOERR)
    })
}

/// # Safety
/// The arguments meet the contract of `entry`'s function, which closes the ncid that it takes first.
pub unsafe fn close(entry: Entry, is_nc_close: bool) -> c_int {
    entry.with_real(|stack, function| {
        // SAFETY: promised by the caller.
        dispatch::close(stack, entry.int(0), is_nc_close, || unsafe {
            forward(function, entry.args)
        })
        .map(|()| code::NOERR)
    })
}

export!("nc_create", |entry| open(entry, true, Place::Disk, 2));
export!("nc__create", |entry| open(entry, true, Place::Disk, 4));
export!("nc__create_mp", |entry| open(entry, true, Place::Disk, 5));
export!("nc_create_mem", |entry| open(entry, true, Place::Memory, 3));
export!("nc_create_par", |entry| open(entry, true, Place::Parallel, 4));
export!("nc_create_par_fortran", |entry| open(entry, true, Place::ParallelFortran, 4));
export!("nc_open", |entry| open(entry, false, Place::Disk, 2));
export!("nc__open", |entry| open(entry, false, Place::Disk, 3));
export!("nc__open_mp", |entry| open(entry, false, Place::Disk, 4));
export!("nc_open_mem", |entry| open(entry, false, Place::Memory, 4));
export!("nc_open_memio", |entry| open(entry, false, Place::Memory, 3));
export!("nc_open_par", |entry| open(entry, false, Place::Parallel, 4));
export!("nc_open_par_fortran", |entry| open(entry, false, Place::ParallelFortran, 4));
export!("nc_close", |entry| close(entry, true));
export!("nc_close_memio", |entry| close(entry, false));
export!("nc_abort", |entry| close(entry, false));
