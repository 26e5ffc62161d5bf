//! The version 2 interface.
//!
//! libnetcdf writes it in terms of the `nc_*` calls, but those do not come back to us if it was
//! linked with `-Bsymbolic-functions`. So we make the same translation. A failure goes to
//! `nc_advise`, which sets `ncerr` and may print or exit, and the call returns -1.

use super::barriers::barrier;
use super::data::{Form, dispatch};
use super::entry::{Args, Entry, export, guard};
use super::files::{self, Place};
use crate::dispatch::{Barrier, exclusively};
use crate::error::{Error, Result, code};
use crate::model::{Dims, Direction};
use crate::native::netcdf::types;
use crate::native::{ArrayArg, Stack, Symbol};
use crate::sys::guard::cancellation_point;
use std::ffi::{CStr, c_char, c_int};

/// The same call as one of the function `$name`, with `$args`.
macro_rules! as_call_of {
    ($entry:expr, $name:literal, $args:expr) => {{
        static SYMBOL: Symbol = Symbol::new($name);
        Entry { symbol: &SYMBOL, args: $args, ..$entry }
    }};
}

/// Gives `success` if `status` is no error, and else has libnetcdf deal with it.
fn advise(entry: Entry, name: &CStr, status: c_int, success: c_int) -> c_int {
    type Advise = unsafe extern "C" fn(*const c_char, c_int, *const c_char, ...);
    if status == code::NOERR {
        return success;
    }
    as_call_of!(entry, "nc_advise", entry.args).with_real(|_, function| {
        // SAFETY: the signature of nc_advise, and a format that matches its argument. The functions
        // that take no ncid first take a path.
        unsafe {
            let advise = std::mem::transmute::<usize, Advise>(function);
            if name == c"nccreate" || name == c"ncopen" {
                advise(name.as_ptr(), status, c"filename \"%s\"".as_ptr(), entry.args[0]);
            } else {
                advise(name.as_ptr(), status, c"ncid %d".as_ptr(), entry.int(0));
            }
        }
        Ok(-1)
    });
    -1
}

/// # Safety
/// The arguments are a path and a mode.
unsafe fn open(entry: Entry, create: bool) -> c_int {
    let (mut args, mut ncid) = (entry.args, -1);
    args[2] = &raw mut ncid as usize;
    let (name, real) = match create {
        true => (c"nccreate", as_call_of!(entry, "nc_create", args)),
        false => (c"ncopen", as_call_of!(entry, "nc_open", args)),
    };
    // SAFETY: promised by the caller.
    let status = unsafe { files::open(real, create, Place::Disk, 2) };
    advise(entry, name, status, ncid)
}

/// # Safety
/// `args` meet the contract of the untyped `nc_*` function of that form. `long` is `size_t`'s size.
unsafe fn untyped(entry: Entry, direction: Direction, form: Form, args: Args) -> c_int {
    let real = match (direction, form) {
        (Direction::Put, Form::Var1) => as_call_of!(entry, "nc_put_var1", args),
        (Direction::Get, Form::Var1) => as_call_of!(entry, "nc_get_var1", args),
        (Direction::Put, Form::Vars) => as_call_of!(entry, "nc_put_vars", args),
        (Direction::Get, Form::Vars) => as_call_of!(entry, "nc_get_vars", args),
        (Direction::Put, Form::Varm) => as_call_of!(entry, "nc_put_varm", args),
        (Direction::Get, Form::Varm) => as_call_of!(entry, "nc_get_varm", args),
        (Direction::Put, _) => as_call_of!(entry, "nc_put_vara", args),
        (Direction::Get, _) => as_call_of!(entry, "nc_get_vara", args),
    };
    // SAFETY: promised by the caller.
    unsafe { dispatch(&real, direction, form, types::NAT) }
}

/// # Safety
/// The arguments meet the contract of `name`, which is of that form.
unsafe fn data(entry: Entry, name: &CStr, direction: Direction, mut form: Form) -> c_int {
    // SAFETY: our frames own nothing yet, and came in as `C-unwind`.
    unsafe { cancellation_point() };
    let mut args = entry.args;
    // A null map, and then a null stride, make it a call of the simpler form.
    for (mapped, simpler) in [(Form::Varm, Form::Vars), (Form::Vars, Form::Vara)] {
        if form as usize == mapped as usize && args[simpler as usize] == 0 {
            (args[simpler as usize], form) = (args[form as usize], simpler);
        }
    }
    let status = guard(|| {
        // The map counts bytes here, and elements there.
        let mut map = Dims::<isize>::new();
        if let Form::Varm = form {
            let (stack, ncid) = (Stack::of(entry.caller)?, entry.int(0));
            let variable = exclusively(stack, Some(ncid), || {
                stack.netcdf.variable(ncid, entry.int(1), false)
            })?;
            // SAFETY: promised by the caller.
            let bytes = unsafe { ArrayArg::new(args[5] as *const isize).get(variable.rank()) };
            map.extend(
                bytes
                    .unwrap_or(&[])
                    .iter()
                    .map(|bytes| bytes / variable.element.size().max(1) as isize),
            );
            args[5] = map.as_ptr() as usize;
        }
        // SAFETY: promised by the caller.
        Ok(unsafe { untyped(entry, direction, form, args) })
    });
    advise(entry, name, status, 0)
}

/// One record of every record variable, skipping those whose buffer is null.
///
/// # Safety
/// The arguments are an ncid, a record number, and a buffer for each record variable.
unsafe fn record(entry: Entry, direction: Direction) -> c_int {
    let each = || -> Result<()> {
        let (stack, ncid) = (Stack::of(entry.caller)?, entry.int(0));
        let netcdf = &stack.netcdf;
        let (variables, unlimited) = exclusively(stack, Some(ncid), || netcdf.overview(ncid))?;
        let mut buffers = entry.args[2] as *const usize;
        for varid in 0..variables {
            let variable = exclusively(stack, Some(ncid), || netcdf.variable(ncid, varid, false))?;
            if variable.dimids.first() != Some(&unlimited) {
                continue;
            }
            let (mut start, mut count) = (
                Dims::<usize>::from_elem(0, variable.rank()),
                exclusively(stack, Some(ncid), || netcdf.shape(&variable))?,
            );
            (start[0], count[0]) = (entry.args[1], 1);
            // SAFETY: promised by the caller.
            unsafe {
                let args = [
                    ncid as usize,
                    varid as usize,
                    start.as_ptr() as usize,
                    count.as_ptr() as usize,
                    *buffers,
                    0,
                    0,
                    0,
                ];
                if *buffers != 0 {
                    Error::check(untyped(entry, direction, Form::Vara, args))?;
                }
                buffers = buffers.add(1);
            }
        }
        Ok(())
    };
    guard(|| each().map(|()| code::NOERR))
}

/// # Safety
/// The arguments meet the contract of `entry`'s function, which takes its ncid at position `ncid`.
unsafe fn metadata(entry: Entry, name: &CStr, kind: Barrier, ncid: usize) -> c_int {
    // SAFETY: promised by the caller.
    match unsafe { barrier(entry, kind, ncid, true) } {
        // libnetcdf's own failures are -1, and have been dealt with.
        status @ ..-1 => advise(entry, name, status, 0),
        result => result,
    }
}

macro_rules! name {
    ($name:literal) => {
        CStr::from_bytes_with_nul_unchecked(concat!($name, "\0").as_bytes())
    };
}

macro_rules! version2 {
    ($function:ident: $($name:literal ($($arg:expr),*)),*) => {$(
        export!($name, |entry| $function(entry, name!($name), $($arg),*));
    )*};
}

version2!(data:
    "ncvarput1" (Direction::Put, Form::Var1), "ncvarget1" (Direction::Get, Form::Var1),
    "ncvarput" (Direction::Put, Form::Vara), "ncvarget" (Direction::Get, Form::Vara),
    "ncvarputs" (Direction::Put, Form::Vars), "ncvargets" (Direction::Get, Form::Vars),
    "ncvarputg" (Direction::Put, Form::Varm), "ncvargetg" (Direction::Get, Form::Varm)
);
version2!(metadata:
    "ncinquire" (Barrier::Observe, 0), "ncdimid" (Barrier::Observe, 0),
    "ncvarid" (Barrier::Observe, 0), "ncvarinq" (Barrier::Observe, 0),
    "ncattinq" (Barrier::Observe, 0), "ncattget" (Barrier::Observe, 0),
    "ncattname" (Barrier::Observe, 0), "ncrecinq" (Barrier::Observe, 0),
    "ncsetfill" (Barrier::Observe, 0),
    "ncdiminq" (Barrier::Observe, 0), "ncsync" (Barrier::Sync, 0),
    "ncredef" (Barrier::Change, 0), "ncendef" (Barrier::EndDefinitions, 0),
    "ncdimdef" (Barrier::Change, 0), "ncdimrename" (Barrier::Change, 0),
    "ncvardef" (Barrier::Change, 0), "ncvarrename" (Barrier::Change, 0),
    "ncattput" (Barrier::Change, 0), "ncattrename" (Barrier::Change, 0),
    "ncattdel" (Barrier::Change, 0), "ncattcopy" (Barrier::Copy, 3)
);
export!("nc_put_rec", |entry| record(entry, Direction::Put));
export!("nc_get_rec", |entry| record(entry, Direction::Get));
export!("ncrecput", |entry| advise(entry, c"ncrecput", record(entry, Direction::Put), 0));
export!("ncrecget", |entry| advise(entry, c"ncrecget", record(entry, Direction::Get), 0));
export!("nccreate", |entry| open(entry, true));
export!("ncopen", |entry| open(entry, false));
export!("ncclose", |entry| advise(
    entry,
    c"ncclose",
    files::close(as_call_of!(entry, "nc_close", entry.args), true),
    0
));
export!("ncabort", |entry| advise(
    entry,
    c"ncabort",
    files::close(as_call_of!(entry, "nc_abort", entry.args), false),
    0
));
