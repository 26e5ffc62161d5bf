//! The HDF5 functions that we call, from 1.10.3 to 2.x.
//!
//! `tests/hdf5_signatures.rs` checks every entry against the vendor's declaration.

use super::functions;
use std::ffi::{c_char, c_int, c_uint, c_void};

pub type Hid = i64;
pub type Herr = c_int;

/// The start of `H5E_error2_t`.
#[repr(C)]
pub struct ErrorRecord {
    pub ids: [Hid; 3],
    pub line: c_uint,
    pub function: *const c_char,
}

type Walker = unsafe extern "C" fn(c_uint, *const ErrorRecord, *mut c_void) -> Herr;
type AtClose = unsafe extern "C" fn(*mut c_void);
pub type Any = *mut c_void;
type Coords = *const u64;

functions!(Functions {
    H5Eclear2(Hid) -> Herr,
    H5Eget_auto2(Hid, *mut Any, *mut Any) -> Herr,
    H5Eset_auto2(Hid, Any, Any) -> Herr,
    H5Ewalk2(Hid, c_int, Walker, Any) -> Herr,
    H5Fcreate(*const c_char, c_uint, Hid, Hid) -> Hid,
    H5Fopen(*const c_char, c_uint, Hid) -> Hid,
    H5Iget_file_id(Hid) -> Hid,
    H5Iinc_ref(Hid) -> c_int,
    H5Fclose(Hid) -> Herr,
    H5Fflush(Hid, c_int) -> Herr,
    H5Fget_filesize(Hid, *mut u64) -> Herr,
    H5Fget_intent(Hid, *mut c_uint) -> Herr,
    H5Fget_vfd_handle(Hid, Hid, *mut Any) -> Herr,
    H5FDopen(*const c_char, c_uint, Hid, u64) -> Any,
    H5FDclose(Any) -> Herr,
    H5FDregister(*const c_void) -> Hid,
    H5Adelete_by_name(Hid, *const c_char, *const c_char, Hid) -> Herr,
    H5Aexists_by_name(Hid, *const c_char, *const c_char, Hid) -> c_int,
    H5Dwrite(Hid, Hid, Hid, Hid, Hid, Any) -> Herr,
    H5Dread(Hid, Hid, Hid, Hid, Hid, Any) -> Herr,
    H5Dcreate2(Hid, *const c_char, Hid, Hid, Hid, Hid, Hid) -> Hid,
    H5Dopen2(Hid, *const c_char, Hid) -> Hid,
    H5Dset_extent(Hid, Coords) -> Herr,
    H5Dclose(Hid) -> Herr,
    H5Dwrite_chunk(Hid, Hid, u32, Coords, usize, *const c_void) -> Herr,
    H5Dget_access_plist(Hid) -> Hid,
    H5Dget_chunk_storage_size(Hid, Coords, *mut u64) -> Herr,
    H5Dget_create_plist(Hid) -> Hid,
    H5Dget_offset(Hid) -> u64,
    H5Dget_space(Hid) -> Hid,
    H5Dget_storage_size(Hid) -> u64,
    H5Dget_type(Hid) -> Hid,
    H5Idec_ref(Hid) -> c_int,
    H5Oopen(Hid, *const c_char, Hid) -> Hid,
    H5Pcreate(Hid) -> Hid,
    H5Pget_class(Hid) -> Hid,
    H5Pget_driver(Hid) -> Hid,
    H5Pset_driver(Hid, Hid, *const c_void) -> Herr,
    H5Pget_alignment(Hid, *mut u64, *mut u64) -> Herr,
    H5Pset_alignment(Hid, u64, u64) -> Herr,
    H5Pget_alloc_time(Hid, *mut c_int) -> Herr,
    H5Pset_buffer(Hid, usize, *mut c_void, *mut c_void) -> Herr,
    H5Pget_layout(Hid) -> c_int,
    H5Pget_chunk(Hid, c_int, *mut u64) -> c_int,
    H5Pget_chunk_cache(Hid, *mut usize, *mut usize, *mut f64) -> Herr,
    H5Pget_chunk_opts(Hid, *mut c_uint) -> Herr,
    H5Pget_external_count(Hid) -> c_int,
    H5Pget_nfilters(Hid) -> c_int,
    H5Pget_filter2(Hid, c_uint, *mut c_uint, *mut usize, *mut c_uint, usize, *mut c_char, *mut c_uint) -> c_int,
    H5Pfill_value_defined(Hid, *mut c_int) -> Herr,
    H5Pget_fill_time(Hid, *mut c_int) -> Herr,
    H5Pget_fill_value(Hid, Hid, Any) -> Herr,
    H5Screate_simple(c_int, Coords, Coords) -> Hid,
    H5Sget_simple_extent_ndims(Hid) -> c_int,
    H5Sget_simple_extent_dims(Hid, *mut u64, *mut u64) -> c_int,
    H5Sget_simple_extent_npoints(Hid) -> i64,
    H5Sselect_elements(Hid, c_int, usize, Coords) -> Herr,
    H5Sselect_hyperslab(Hid, c_int, Coords, Coords, Coords, Coords) -> Herr,
    H5Sselect_none(Hid) -> Herr,
    H5Tequal(Hid, Hid) -> c_int,
    H5Tget_native_type(Hid, c_int) -> Hid,
    H5Tget_order(Hid) -> c_int,
    H5Tset_order(Hid, c_int) -> Herr,
    H5Tget_class(Hid) -> c_int,
    H5Tget_size(Hid) -> usize,
    H5Tunregister(c_int, *const c_char, Hid, Hid, Any) -> Herr,
    H5is_library_threadsafe(*mut u8) -> Herr,
    H5Zfilter_avail(c_int) -> c_int,
    ;
    H5atclose(AtClose, Any) -> Herr,
    H5Adelete(Hid, *const c_char) -> Herr,
    H5Dget_chunk_index_type(Hid, *mut c_uint) -> Herr,
    H5Dread_chunk(Hid, Hid, Coords, *mut u32, Any) -> Herr,
    H5Dread_chunk2(Hid, Hid, Coords, *mut u32, Any, *mut usize) -> Herr,
    H5DSdetach_scale(Hid, Hid, c_uint) -> Herr,
    H5Gunlink(Hid, *const c_char) -> Herr,
    H5Lmove(Hid, *const c_char, Hid, *const c_char, Hid, Hid) -> Herr,
    H5Oget_info2(Hid, Any, c_uint) -> Herr,
    H5Oget_info3(Hid, Any, c_uint) -> Herr,
    H5Pencode(Hid, Any, *mut usize) -> Herr,
    H5Pencode2(Hid, Any, *mut usize, Hid) -> Herr,
    H5Pget_dxpl_mpio(Hid, *mut c_int) -> Herr,
    H5Pset_driver_by_name(Hid, *const c_char, *const c_char) -> Herr,
    H5Rcreate(Any, Hid, *const c_char, c_int, Hid) -> Herr,
});
