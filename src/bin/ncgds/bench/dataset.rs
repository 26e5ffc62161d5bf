//! The benchmark's netCDF calls. Symbols are looked up once, outside the timing.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, bail, ensure};

use super::job::{Call, Codec, Format, Layout, Source};
use crate::device::DeviceSlice;
use crate::libnetcdf::{NC_FLOAT, NC_NETCDF4, Netcdf, symbol};

const NC_64BIT_DATA: c_int = 0x20;
const NC_NOFILL: c_int = 0x100;
const NC_64BIT_OFFSET: c_int = 0x200;
const NC_CHUNKED: c_int = 0;
const NC_CHAR: c_int = 2;
const NC_DOUBLE: c_int = 6;
const NC_UINT64: c_int = 11;
const NC_MAX_VAR_DIMS: usize = 1024;
pub const ZSTD_FILTER: c_uint = 32015;
pub const BLOSC_FILTER: c_uint = 32001;
pub const BZIP2_FILTER: c_uint = 307;
/// Of a user's variable, no more is read than this, or than one plane.
const LARGEST_RECORD: usize = 16 << 20;

macro_rules! functions {
    ($($name:ident($($type:ty),*) -> $result:ty;)*) => {
        pub struct Library {
            $($name: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        impl Library {
            pub fn bind(_loaded: &Netcdf) -> Result<Self> {
                // SAFETY: the signatures are those of netcdf.h and zlib.h.
                Ok(unsafe {
                    Self {$(
                        $name: std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(
                            symbol(stringify!($name))?,
                        ),
                    )*}
                })
            }
        }
    };
}

type Place = *const usize;

functions! {
    nc_strerror(c_int) -> *const c_char;
    nc_initialize() -> c_int;
    nc_create(*const c_char, c_int, *mut c_int) -> c_int;
    nc_open(*const c_char, c_int, *mut c_int) -> c_int;
    nc_set_fill(c_int, c_int, *mut c_int) -> c_int;
    nc_def_dim(c_int, *const c_char, usize, *mut c_int) -> c_int;
    nc_def_var(c_int, *const c_char, c_int, c_int, *const c_int, *mut c_int) -> c_int;
    nc_def_var_chunking(c_int, c_int, c_int, Place) -> c_int;
    nc_def_var_deflate(c_int, c_int, c_int, c_int, c_int) -> c_int;
    nc_def_var_filter(c_int, c_int, c_uint, usize, *const c_uint) -> c_int;
    nc_inq_filter_avail(c_int, c_uint) -> c_int;
    nc_inq_grp_full_ncid(c_int, *const c_char, *mut c_int) -> c_int;
    nc_inq_varid(c_int, *const c_char, *mut c_int) -> c_int;
    nc_inq_var(c_int, c_int, *mut c_char, *mut c_int, *mut c_int, *mut c_int, *mut c_int) -> c_int;
    nc_inq_type(c_int, c_int, *mut c_char, *mut usize) -> c_int;
    nc_inq_dimlen(c_int, c_int, *mut usize) -> c_int;
    nc_enddef(c_int) -> c_int;
    nc_sync(c_int) -> c_int;
    nc_close(c_int) -> c_int;
    nc_put_var1_float(c_int, c_int, Place, *mut c_void) -> c_int;
    nc_get_var1_float(c_int, c_int, Place, *mut c_void) -> c_int;
    nc_put_vara(c_int, c_int, Place, Place, *mut c_void) -> c_int;
    nc_get_vara(c_int, c_int, Place, Place, *mut c_void) -> c_int;
    nc_put_vara_float(c_int, c_int, Place, Place, *mut c_void) -> c_int;
    nc_get_vara_float(c_int, c_int, Place, Place, *mut c_void) -> c_int;
    nc_put_vara_double(c_int, c_int, Place, Place, *mut c_void) -> c_int;
    nc_get_vara_double(c_int, c_int, Place, Place, *mut c_void) -> c_int;
    nc_get_vars_float(c_int, c_int, Place, Place, *const isize, *mut c_void) -> c_int;
    compress2(*mut u8, *mut usize, *const u8, usize, c_int) -> c_int;
}

/// Calls a function of `$library` that returns a netCDF status.
macro_rules! nc {
    ($library:expr, $name:ident $arguments:tt) => {
        $library.check(stringify!($name), ($library.$name)$arguments)
    };
}

/// The values of one call.
pub enum Values<'a> {
    Floats(&'a mut [u8]),
    /// Of the variable's own type, which has this size.
    Untyped(&'a mut [u8], usize),
    Doubles(&'a mut [f64]),
    Device(DeviceSlice<'a>),
}

pub struct Dataset<'a> {
    library: &'a Library,
    ncid: c_int,
}

/// The part of a create's mode that gives the format.
pub fn format_flag(layout: &Layout) -> c_int {
    let needs_cdf5 = layout.source.is_some_and(|source| source.nc_type > NC_DOUBLE);
    match layout.is_classic() {
        true if needs_cdf5 => NC_64BIT_DATA,
        true => NC_64BIT_OFFSET,
        false => NC_NETCDF4,
    }
}

impl Library {
    #[inline]
    fn check(&self, name: &str, status: c_int) -> Result<()> {
        if status != 0 {
            // SAFETY: every status has a static text.
            let text = unsafe { CStr::from_ptr((self.nc_strerror)(status)) };
            bail!("{name}: {}", text.to_string_lossy());
        }
        Ok(())
    }

    /// Does now what the first create or open of a process would.
    pub fn initialize(&self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { nc!(self, nc_initialize()) }
    }

    pub fn create(&self, path: &Path, mode: c_int) -> Result<Dataset<'_>> {
        let (path, mut ncid) = (CString::new(path.as_os_str().as_bytes())?, 0);
        // SAFETY: the path ends in NUL, and one integer is stored.
        unsafe { nc!(self, nc_create(path.as_ptr(), mode, &mut ncid))? };
        Ok(Dataset { library: self, ncid })
    }

    pub fn open(&self, path: &Path, flags: c_int) -> Result<Dataset<'_>> {
        let (path, mut ncid) = (CString::new(path.as_os_str().as_bytes())?, 0);
        // SAFETY: the path ends in NUL, and one integer is stored.
        unsafe { nc!(self, nc_open(path.as_ptr(), flags, &mut ncid))? };
        Ok(Dataset { library: self, ncid })
    }

    /// What the zlib of this libnetcdf makes of `bytes`.
    pub fn zlib(&self, level: u32, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut stream = vec![0; 2 * bytes.len() + 64];
        let (out, mut len) = (stream.as_mut_ptr(), stream.len());
        // SAFETY: both lengths are those of their buffers.
        let status =
            unsafe { (self.compress2)(out, &mut len, bytes.as_ptr(), bytes.len(), level as c_int) };
        ensure!(status == 0, "zlib failed with status {status}");
        stream.truncate(len);
        Ok(stream)
    }
}

impl Dataset<'_> {
    pub fn has_filter(&self, id: c_uint) -> bool {
        // SAFETY: takes no pointer.
        unsafe { (self.library.nc_inq_filter_avail)(self.ncid, id) == 0 }
    }

    /// The first planes of the variable with this name or path: its type, their number and shape,
    /// and their values.
    pub fn planes(&self, path: &str, index: usize) -> Result<(Source, [usize; 3], Vec<u8>)> {
        let (library, mut group) = (self.library, self.ncid);
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let (mut varid, mut nc_type, mut rank, mut size) = (0, 0, 0, 0);
        let (mut dimids, mut count) = ([0; NC_MAX_VAR_DIMS], Vec::new());
        let (parent, name) = (CString::new(parent)?, CString::new(name)?);
        // SAFETY: names end in NUL, and each answer has room, or is not asked for.
        unsafe {
            if !parent.is_empty() {
                nc!(library, nc_inq_grp_full_ncid(self.ncid, parent.as_ptr(), &mut group))?;
            }
            nc!(library, nc_inq_varid(group, name.as_ptr(), &mut varid))?;
            let (no_name, dims) = (null_mut(), dimids.as_mut_ptr());
            nc!(
                library,
                nc_inq_var(group, varid, no_name, &mut nc_type, &mut rank, dims, null_mut())
            )?;
            ensure!(nc_type <= NC_UINT64 && nc_type != NC_CHAR, "it does not hold numbers");
            nc!(library, nc_inq_type(group, nc_type, no_name, &mut size))?;
            for &dimid in &dimids[..rank as usize] {
                let mut length = 0;
                nc!(library, nc_inq_dimlen(group, dimid, &mut length))?;
                count.push(length);
            }
        }
        ensure!(!count.is_empty() && !count.contains(&0), "it is a scalar, or has no values");
        let (outer, plane) = count.split_at_mut((rank as usize).saturating_sub(2));
        let [ny, nx] = if let [ny, nx] = *plane { [ny, nx] } else { [1, plane[0]] };
        let bytes = ny.checked_mul(nx).and_then(|values| values.checked_mul(size));
        let bytes = bytes.filter(|&bytes| bytes <= 1 << 30).context("a plane is over 1 GiB")?;
        let mut levels = 1;
        for length in outer.iter_mut().rev() {
            *length = (LARGEST_RECORD / (levels * bytes)).clamp(1, *length);
            levels *= *length;
        }
        let (start, mut values) = (vec![0; count.len()], vec![0u8; levels * bytes]);
        let to = values.as_mut_ptr().cast();
        // SAFETY: the arrays have an entry for every dimension, and the buffer holds `count` values.
        unsafe { nc!(library, nc_get_vara(group, varid, start.as_ptr(), count.as_ptr(), to))? };
        Ok((Source { index, nc_type, size }, [levels, ny, nx], values))
    }

    pub fn define(&self, layout: &Layout) -> Result<()> {
        let Self { library, ncid } = *self;
        let rank = if layout.chunks.is_some() { 4 } else { 1 };
        let (mut dimids, mut varid, [_, levels, ny, nx]) = ([0; 4], 0, layout.shape);
        let dimensions = [(c"time", 0), (c"level", levels), (c"y", ny), (c"x", nx)];
        let nc_type = layout.source.map_or(NC_FLOAT, |source| source.nc_type);
        // blosc's own parameters are the level, its shuffle and the compressor.
        let (shuffle, deflate, filter) = match layout.codec {
            Codec::None => (0, 0, None),
            Codec::Deflate(level) => (1, level as c_int, None),
            Codec::Unshuffled(level) => (0, level as c_int, None),
            Codec::Zstd(level) => (1, 0, Some((ZSTD_FILTER, vec![level as c_uint]))),
            Codec::BloscLz4 => (0, 0, Some((BLOSC_FILTER, vec![0, 0, 0, 0, 5, 1, 1]))),
            Codec::BloscZstd => (0, 0, Some((BLOSC_FILTER, vec![0, 0, 0, 0, 1, 1, 5]))),
            Codec::Bzip2 => (1, 0, Some((BZIP2_FILTER, vec![9]))),
        };
        // SAFETY: names end in NUL, and each array has an entry for every dimension.
        unsafe {
            if layout.format == Format::ClassicNoFill {
                nc!(library, nc_set_fill(ncid, NC_NOFILL, &mut 0))?;
            }
            for ((name, len), id) in dimensions.into_iter().zip(&mut dimids[..rank]) {
                nc!(library, nc_def_dim(ncid, name.as_ptr(), len, id))?;
            }
            for i in 0..layout.variables {
                let (name, dims) = (CString::new(format!("t{i}"))?, dimids.as_ptr());
                nc!(
                    library,
                    nc_def_var(ncid, name.as_ptr(), nc_type, rank as c_int, dims, &mut varid)
                )?;
                if let Some(chunks) = layout.chunks.filter(|_| !layout.is_classic()) {
                    nc!(library, nc_def_var_chunking(ncid, varid, NC_CHUNKED, chunks.as_ptr()))?;
                }
                if shuffle + deflate > 0 {
                    nc!(
                        library,
                        nc_def_var_deflate(ncid, varid, shuffle, deflate.min(1), deflate)
                    )?;
                }
                if let Some((id, values)) = &filter {
                    nc!(
                        library,
                        nc_def_var_filter(ncid, varid, *id, values.len(), values.as_ptr())
                    )?;
                }
            }
            nc!(library, nc_enddef(ncid))
        }
    }

    /// Puts or gets, in the form that a program would choose.
    #[inline]
    pub fn transfer(&self, writes: bool, call: &Call, values: Values) -> Result<()> {
        let Self { library, ncid } = *self;
        let (varid, start, count) =
            (call.variable as c_int, call.start.as_ptr(), call.count.as_ptr());
        let doubles = matches!(values, Values::Doubles(_));
        let untyped = matches!(values, Values::Untyped(..));
        let (at, len) = match values {
            Values::Floats(bytes) => (bytes.as_mut_ptr().cast(), bytes.len() / size_of::<f32>()),
            Values::Untyped(bytes, size) => (bytes.as_mut_ptr().cast(), bytes.len() / size),
            Values::Doubles(values) => (values.as_mut_ptr().cast(), values.len()),
            Values::Device(slice) => (slice.pointer().cast(), slice.len()),
        };
        assert_eq!(len, call.values());
        let stride = [1, 1, call.step as isize, call.step as isize];
        // SAFETY: no variable has more than four dimensions, and the buffer holds `count` values.
        unsafe {
            match (writes, doubles) {
                (true, _) if untyped => nc!(library, nc_put_vara(ncid, varid, start, count, at)),
                (false, _) if untyped => nc!(library, nc_get_vara(ncid, varid, start, count, at)),
                (true, true) => nc!(library, nc_put_vara_double(ncid, varid, start, count, at)),
                (false, true) => nc!(library, nc_get_vara_double(ncid, varid, start, count, at)),
                (true, _) if len == 1 => nc!(library, nc_put_var1_float(ncid, varid, start, at)),
                (false, _) if len == 1 => nc!(library, nc_get_var1_float(ncid, varid, start, at)),
                (false, _) if call.step > 1 => {
                    nc!(library, nc_get_vars_float(ncid, varid, start, count, stride.as_ptr(), at))
                }
                (true, _) => nc!(library, nc_put_vara_float(ncid, varid, start, count, at)),
                (false, _) => nc!(library, nc_get_vara_float(ncid, varid, start, count, at)),
            }
        }
    }

    pub fn sync(&self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { nc!(self.library, nc_sync(self.ncid)) }
    }

    pub fn close(self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { nc!(self.library, nc_close(self.ncid)) }
    }
}
