//! The exports that `python/ncgds/_library.py` calls, and nothing else should.
//!
//! Each that can fail ends with room for a message. A failure is explained there, and not on stderr, so that it
//! can become an exception. A package may meet a later library that was preloaded, so these
//! signatures and [`Transfer`] never change.

use super::entry::{Entry, forward, guard};
use crate::config::{self, Settings, Vfd};
use crate::dispatch::{self, Call, Shape};
use crate::error::{Error, ErrorKind, Result, code, printable};
use crate::model::Direction;
use crate::native::netcdf::{NcType, SUFFIXES};
use crate::native::{ArrayArg, Library, Stack, Symbol, hooks};
use crate::sys::guard::contain;
use crate::{gpu, report};
use std::ffi::{CStr, CString, c_char, c_int, c_void};

/// One `ncgds.put` or `ncgds.get`.
#[repr(C)]
struct Transfer {
    /// From [`ncgds_python_stack`].
    stack: c_int,
    ncid: c_int,
    varid: c_int,
    memory: NcType,
    start: *const usize,
    count: *const usize,
    stride: *const isize,
    /// In values. Null if those lie packed in order, as they must in host memory.
    steps: *const isize,
    buffer: *mut c_void,
    /// The one to wait for, or 0 for all.
    stream: usize,
    is_put: bool,
}

/// Gives the status of `result`, and writes the words for an error into `message`.
///
/// # Safety
/// `message` has `size` bytes, which are zero.
unsafe fn explained(result: Result<c_int>, message: *mut u8, size: usize) -> Result<c_int> {
    Ok(result.unwrap_or_else(|error| {
        let text = error.to_string();
        // SAFETY: promised by the caller. The last byte stays zero.
        unsafe { message.copy_from(text.as_ptr(), text.len().min(size.saturating_sub(1))) };
        error.status()
    }))
}

/// netCDF4's compiled module, and its libnetcdf.
fn find(extension: &CStr) -> Result<(Library, &'static Stack)> {
    let object = Library::loaded(extension).ok_or_else(|| out_of_reach(extension))?;
    let stack = Stack::linked_to(&object).ok_or_else(|| out_of_reach(extension))??;
    Ok((object, stack))
}

fn out_of_reach(extension: &CStr) -> Error {
    let cause = format!(
        "{} does not call a shared libnetcdf, so ncgds cannot get between them; install netCDF4 \
         from a wheel or from conda-forge",
        printable(extension.to_bytes())
    );
    Error::because(ErrorKind::Unavailable, cause)
}

/// Puts us in front of every libnetcdf, and opts the process in. If the path of netCDF4's compiled
/// module is given, it fails unless that one's files will come to us.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
unsafe extern "C" fn ncgds_python_enable(
    extension: *const c_char,
    message: *mut u8,
    size: usize,
) -> c_int {
    // SAFETY: the package passes null or a C string, and room for the message.
    guard(|| unsafe {
        let extension = (!extension.is_null()).then(|| CStr::from_ptr(extension));
        explained(enable(extension).map(|()| code::NOERR), message, size)
    })
}

/// cbindgen:ignore
#[unsafe(no_mangle)]
extern "C" fn ncgds_python_allow_deferring(is_allowed: bool) {
    config::allow_deferring(is_allowed);
}

fn enable(extension: Option<&CStr>) -> Result<()> {
    if let Some(extension) = extension {
        // As far as can be, a failure leaves the process as it was.
        let is_off = Settings::load()?.vfd == Vfd::Off;
        let (object, stack) = find(extension)?;
        if !is_off {
            dispatch::exclusively(stack, None, || hooks::install(stack))?;
        }
        Stack::go_in_front();
        if !Stack::is_in_front_of(&object) {
            return Err(out_of_reach(extension));
        }
    } else {
        Stack::go_in_front();
    }
    report::count_from_now();
    if config::report_now().is_some() {
        super::pnetcdf::watch();
    }
    config::opt_in();
    Ok(())
}

/// Hands `take` this process's figures as JSON, and their summary, unless nothing is counted.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
extern "C" fn ncgds_python_report(take: extern "C" fn(*const c_char, *const c_char)) {
    let texts = contain(|| {
        let (figures, summary) = report::so_far()?;
        CString::new(serde_json::to_string(&figures).ok()?).ok().zip(CString::new(summary).ok())
    });
    if let Some((figures, summary)) = texts.flatten() {
        take(figures.as_ptr(), summary.as_ptr());
    }
}

/// The index of the libnetcdf of netCDF4's compiled module, or a status.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
unsafe extern "C" fn ncgds_python_stack(
    extension: *const c_char,
    message: *mut u8,
    size: usize,
) -> c_int {
    // SAFETY: the package passes a C string, and room for the message.
    guard(|| unsafe {
        let found = find(CStr::from_ptr(extension));
        explained(found.map(|(_, stack)| stack.index as c_int), message, size)
    })
}

/// For the memory of a CUDA array: 0 if it is on a GPU, and 1 if it is the host's, or a status.
/// Before it gives 1, it waits for `stream`, or with 0 for all work on the GPUs.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
unsafe extern "C" fn ncgds_python_wait_if_on_host(
    buffer: *const c_void,
    stream: usize,
    message: *mut u8,
    size: usize,
) -> c_int {
    let wait = || match gpu::classify(buffer)? {
        Some(_) => Ok(0),
        None if gpu::host_can_read(buffer) => gpu::wait_for_host_array(buffer).map(|()| 1),
        // Other makers' GPUs offer CUDA's interface too.
        None => Err(Error::because(
            ErrorKind::Invalid,
            "neither CUDA nor the host can reach the array's memory; it must be on an NVIDIA GPU, \
             and not inherited through a fork",
        )),
    };
    // SAFETY: the package passes room for the message.
    guard(|| unsafe { explained(on_stream(stream, wait), message, size) })
}

/// `nc_put_vars` or `nc_get_vars`, of an array that may have strides and a stream of its own.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
unsafe extern "C" fn ncgds_python_transfer(
    transfer: &Transfer,
    message: *mut u8,
    size: usize,
) -> c_int {
    static ANY: Symbol = Symbol::new("nc_put_vars");
    let entry = Entry { symbol: &ANY, args: [0; 8], caller: transfer.stack as usize };
    entry.with_real(|stack, _| {
        let in_words = |error: Error| match error.cause {
            None => Error::because(error.kind, stack.netcdf.describe(error.status())),
            Some(_) => error,
        };
        // SAFETY: the package has checked the arguments against the variable and the array.
        unsafe {
            let moved = on_stream(transfer.stream, || transfer.run(stack));
            explained(moved.map(|()| code::NOERR).map_err(in_words), message, size)
        }
    })
}

/// Runs `work` with an array's stream, or with none if that is 0, in place of the thread's own.
fn on_stream<R>(stream: usize, work: impl FnOnce() -> R) -> R {
    let named = gpu::set_caller_stream(Some(stream).filter(|&stream| stream != 0));
    let result = work();
    gpu::set_caller_stream(named);
    result
}

impl Transfer {
    /// # Safety
    /// The fields meet the contract of `nc_put_varm` or `nc_get_varm`.
    unsafe fn run(&self, stack: &'static Stack) -> Result<()> {
        let Self { ncid, varid, memory, start, count, stride, steps, buffer, .. } = *self;
        let (direction, verb) =
            if self.is_put { (Direction::Put, "put") } else { (Direction::Get, "get") };
        let real = &|buffer: *mut c_void| {
            let name = format!("nc_{verb}_vars{}", SUFFIXES[memory as usize]);
            // Device memory is staged in pieces, so with steps only a faulty call comes here.
            let Some(function) = stack.library().symbol(&name).filter(|_| steps.is_null()) else {
                return code::EINVAL;
            };
            let [a, b, c, d] = [start, count, stride.cast(), buffer.cast()].map(|it| it as usize);
            // SAFETY: the caller's arguments, with a buffer that `Call` has checked to be as large.
            unsafe { forward(function.addr().get(), [ncid as _, varid as _, a, b, c, d, 0, 0]) }
        };
        // SAFETY: promised by the caller.
        dispatch::data(&unsafe {
            let (start, count) = (ArrayArg::new(start), ArrayArg::new(count));
            let (stride, steps) = (ArrayArg::new(stride), ArrayArg::new(steps));
            let shape = match steps.is_null() {
                true => Shape::Slab { start, count, stride: Some(stride), map: None },
                false => Shape::Spread { start, count, stride, steps },
            };
            Call::new(stack, direction, (ncid, varid), memory, shape, buffer, real)
        })
    }
}
