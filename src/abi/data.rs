//! `nc_{put,get}_var{,1,a,s,m}[_type]`.
//!
//! Besides libnetcdf's statuses, they return `NC_EINVAL` for a null buffer, for a device buffer that
//! is too small, and for strings or vlens in device memory.

use super::entry::{Args, Entry, export, forward};
use crate::dispatch::{self, Call, Shape};
use crate::error::code;
use crate::model::Direction;
use crate::native::ArrayArg;
use crate::native::netcdf::{NcType, types};
use crate::sys::guard::cancellation_point;
use crate::sys::process::is_single_threaded;
use std::ffi::{c_int, c_void};

/// The family of a call. Its value is the position of the buffer among the arguments.
#[derive(Clone, Copy)]
pub enum Form {
    Var = 2,
    Var1 = 3,
    Vara = 4,
    Vars = 5,
    Varm = 6,
}

/// # Safety
/// `args` meet the contract of a function of that family throughout `'a`.
#[inline(always)]
unsafe fn shape_of<'a>(args: &Args, form: Form) -> Shape<'a> {
    // SAFETY: each argument is read as what it is in this family.
    unsafe {
        let (start, count) = (ArrayArg::new(args[2] as _), ArrayArg::new(args[3] as _));
        let (stride, map) = (ArrayArg::new(args[4] as _), ArrayArg::new(args[5] as _));
        match form {
            Form::Var => Shape::Whole,
            Form::Var1 => Shape::One(start),
            Form::Vara => Shape::Slab { start, count, stride: None, map: None },
            Form::Vars => Shape::Slab { start, count, stride: Some(stride), map: None },
            Form::Varm => Shape::Slab { start, count, stride: Some(stride), map: Some(map) },
        }
    }
}

/// # Safety
/// The arguments meet the contract of `entry`'s function, which is of the kind described.
#[inline(always)]
unsafe fn put_or_get(entry: Entry, direction: Direction, form: Form, memory: NcType) -> c_int {
    // SAFETY: promised by the caller. Our frames own nothing yet, and came in as `C-unwind`.
    unsafe {
        let (ids, shape) = ((entry.int(0), entry.int(1)), shape_of(&entry.args, form));
        // Before the call, so that a put either returns or has done nothing.
        let end_if_cancelled = || cancellation_point();
        if let Some((stack, real)) = entry.known()
            && let Some(status) = dispatch::forward_if_plain(
                stack,
                ids,
                (direction, &shape, entry.args[form as usize] as _),
                end_if_cancelled,
                #[inline(always)]
                || forward(real, entry.args),
            )
        {
            return status;
        }
        end_if_cancelled();
        dispatch(&entry.copied(), direction, form, memory)
    }
}

/// # Safety
/// As [`put_or_get`]. Call it straight after [`cancellation_point`].
#[inline(never)]
pub unsafe fn dispatch(entry: &Entry, direction: Direction, form: Form, memory: NcType) -> c_int {
    let args = entry.args;
    // SAFETY: promised by the caller.
    let shape = unsafe { shape_of(&args, form) };
    // A thread that is alone has just shown that it has not cancelled itself.
    entry.with_real_if(!is_single_threaded(), |stack, function| {
        let real = &|buffer: *mut c_void| {
            let mut args = args;
            args[form as usize] = buffer as usize;
            // SAFETY: the caller's arguments, with a buffer that `Call` has checked to be as large.
            unsafe { forward(function, args) }
        };
        let (ids, buffer) = ((entry.int(0), entry.int(1)), args[form as usize] as *mut c_void);
        // SAFETY: promised by the caller.
        let call = unsafe { Call::new(stack, direction, ids, memory, shape, buffer, real) };
        dispatch::data(&call).map(|()| code::NOERR)
    })
}

macro_rules! typed {
    ($($suffix:literal $memory:ident,)*) => {$(
        typed!($suffix $memory: "" Var, "1" Var1, "a" Vara, "s" Vars, "m" Varm);
    )*};
    ($suffix:literal $memory:ident: $($letter:literal $form:ident),*) => {$(
        export!(concat!("nc_put_var", $letter, $suffix), |entry| put_or_get(entry, Direction::Put, Form::$form, types::$memory));
        export!(concat!("nc_get_var", $letter, $suffix), |entry| put_or_get(entry, Direction::Get, Form::$form, types::$memory));
    )*};
}

typed! {
    "" NAT,
    "_text" CHAR,
    "_schar" BYTE,
    "_uchar" UBYTE,
    "_ubyte" UBYTE,
    "_short" SHORT,
    "_ushort" USHORT,
    "_int" INT,
    "_uint" UINT,
    "_long" INT64,
    "_longlong" INT64,
    "_ulonglong" UINT64,
    "_float" FLOAT,
    "_double" DOUBLE,
    "_string" STRING,
}
