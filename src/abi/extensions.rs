//! What `netcdf_gds.h` declares, and the exports that our HDF5 plugin and Fortran module call.

use super::entry::guard;
use crate::dispatch;
use crate::error::code;
use crate::gpu;
use crate::native::netcdf::mode;
use crate::report::{Meter, clock};
use crate::store::hdf5::driver;
use crate::sys::signals::Section;
use std::ffi::{c_char, c_int, c_void};

/// For the mode of `nc_create` and `nc_open`: the file takes the gds route.
///
/// It implies `NC_NETCDF4`. Write both, and the program still makes netCDF-4 where libnetcdf 4.9
/// runs without ncgds. With `NC_64BIT_OFFSET` or `NC_64BIT_DATA`, a create returns `NC_EINVAL`.
pub const NC_HDF5GDS: c_int = 0x800000;
const _: () = assert!(NC_HDF5GDS == mode::HDF5GDS);

/// Makes this thread's later puts and gets wait for one stream, whatever memory their buffer is in.
///
/// By default a call on device memory waits for all work queued on the buffer's context. One on host
/// memory, pinned or not, waits only if its file has `NC_HDF5GDS` and kernels can reach all host
/// memory, as on a GH200. `stream` is a `CUstream` or a `cudaStream_t`, and must stay valid until it
/// is replaced or cleared. Returns `NC_NOERR`.
#[unsafe(no_mangle)]
pub extern "C" fn ncgds_set_stream(stream: *mut c_void) -> c_int {
    gpu::set_caller_stream(Some(stream as usize));
    code::NOERR
}

/// Undoes `ncgds_set_stream` for this thread. Returns `NC_NOERR`.
#[unsafe(no_mangle)]
pub extern "C" fn ncgds_clear_stream() -> c_int {
    gpu::set_caller_stream(None);
    code::NOERR
}

/// Waits for every sync and close that `NCGDS_BACKGROUND` has left to the background.
///
/// Returns the first error among them that no other call has returned, or else `NC_NOERR`.
#[unsafe(no_mangle)]
pub extern "C" fn ncgds_wait() -> c_int {
    guard(|| clock::timed(Meter::WaitingForDisk, dispatch::wait).map(|()| code::NOERR))
}

/// The version of ncgds, as a static string of the form "major.minor.patch".
#[unsafe(no_mangle)]
pub extern "C" fn ncgds_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The Fortran module calls this before it puts or gets `array`, on whichever file.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
extern "C" fn ncgds_fortran_wait(array: *const c_void) -> c_int {
    guard(|| {
        // The driver takes locks that a signal handler would need to close our files.
        let _section = Section::enter();
        clock::timed(Meter::MovingValues, || gpu::wait_if_kernels_can_reach(array))
            .map(|()| code::NOERR)
    })
}

/// The file driver's `H5FD_class_t`, for `src/plugin/hdf5_plugin.c` alone.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
extern "C" fn ncgds_hdf5_driver_class() -> *const c_void {
    driver::plugin_class()
}
