//! Calls that we only stand in front of so that libnetcdf is up to date when they run.

use super::entry::{Entry, export, forward};
use super::inquiries::locked;
use crate::dispatch::{self, Barrier};
use crate::report::{Meter, clock};
use crate::sys::signals::outside_section;
use std::ffi::c_int;

/// # Safety
/// The arguments meet the contract of `entry`'s function, whose file is at position `ncid`.
#[inline(always)]
pub unsafe fn barrier(entry: Entry, kind: Barrier, ncid: usize, may_exit: bool) -> c_int {
    #[inline(never)]
    unsafe fn slowly(entry: &Entry, kind: Barrier, ncid: c_int, may_exit: bool) -> c_int {
        entry.with_real(|stack, real| {
            // SAFETY: promised by the caller.
            let real = || unsafe { forward(real, entry.args) };
            // A function of the version 2 interface calls exit when it fails.
            let run = || if may_exit { outside_section(real) } else { real() };
            clock::timed(Meter::Defining, || dispatch::barrier(stack, ncid, kind, run))
        })
    }
    // SAFETY: promised by the caller.
    let call = || unsafe {
        match entry.known() {
            Some((_, real)) if dispatch::needs_no_barrier() => forward(real, entry.args),
            _ => slowly(&entry.copied(), kind, entry.int(ncid), may_exit),
        }
    };
    if kind == Barrier::Sync { clock::timed(Meter::WaitingForDisk, call) } else { call() }
}

macro_rules! barriers {
    ($kind:ident: $($name:literal)*) => {$(
        export!($name, |entry| barrier(entry, Barrier::$kind, 0, false));
    )*};
}

barriers!(SetCache: "nc_set_var_chunk_cache_ints");
barriers!(Sync: "nc_sync");
// In netCDF-4 these enter define mode by themselves, and the next put or get leaves it.
barriers!(Change:
    "nc_def_var" "nc_def_grp" "nc_rename_grp"
    "nc_def_compound" "nc_def_enum" "nc_def_opaque" "nc_def_vlen"
    "nc_insert_compound" "nc_insert_array_compound" "nc_insert_enum"
);
export!("nc_set_var_chunk_cache", |entry, preemption| entry.with_real(|stack, real| {
    type Real = unsafe extern "C" fn(c_int, c_int, usize, usize, f32) -> c_int;
    let (real, ncid) = (std::mem::transmute::<usize, Real>(real), entry.int(0));
    dispatch::barrier(stack, ncid, Barrier::SetCache, || {
        real(ncid, entry.int(1), entry.args[2], entry.args[3], preemption)
    })
}));
export!("nc_copy_att", |entry| barrier(entry, Barrier::Copy, 3, false));
export!("nc_copy_var", |entry| barrier(entry, Barrier::Copy, 2, false));
export!("nc_inq_dim", |entry| match dispatch::is_libnetcdf_up_to_date() {
    true => locked(entry, true),
    false => barrier(entry, Barrier::Observe, 0, false),
});
export!("nc_inq_dimlen", |entry| {
    if dispatch::is_libnetcdf_up_to_date() && !dispatch::may_know_length(entry.int(1)) {
        return locked(entry, true);
    }
    let (length, entry) = (entry.args[2] as *mut usize, entry.copied());
    if length.is_null() || dispatch::needs_no_barrier() {
        return barrier(entry, Barrier::Observe, 0, false);
    }
    entry.with_real(|stack, real| {
        let (store, real) = (|known| length.write(known), || forward(real, entry.args));
        dispatch::inquire_length(stack, (entry.int(0), entry.int(1)), store, real)
    })
});
