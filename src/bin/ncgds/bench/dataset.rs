//! The benchmark's netCDF calls. Symbols are looked up once, outside the timing.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::job::{Call, Codec, Layout};
use crate::device::DeviceSlice;
use crate::libnetcdf::{NC_FLOAT, NC_NETCDF4, Netcdf, symbol};

const NC_64BIT_OFFSET: c_int = 0x200;
const NC_CHUNKED: c_int = 0;
const ZSTD_FILTER: c_uint = 32015;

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
    nc_create(*const c_char, c_int, *mut c_int) -> c_int;
    nc_open(*const c_char, c_int, *mut c_int) -> c_int;
    nc_def_dim(c_int, *const c_char, usize, *mut c_int) -> c_int;
    nc_def_var(c_int, *const c_char, c_int, c_int, *const c_int, *mut c_int) -> c_int;
    nc_def_var_chunking(c_int, c_int, c_int, Place) -> c_int;
    nc_def_var_deflate(c_int, c_int, c_int, c_int, c_int) -> c_int;
    nc_def_var_filter(c_int, c_int, c_uint, usize, *const c_uint) -> c_int;
    nc_inq_filter_avail(c_int, c_uint) -> c_int;
    nc_enddef(c_int) -> c_int;
    nc_sync(c_int) -> c_int;
    nc_close(c_int) -> c_int;
    nc_put_var1_float(c_int, c_int, Place, *mut c_void) -> c_int;
    nc_get_var1_float(c_int, c_int, Place, *mut c_void) -> c_int;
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
    Floats(&'a mut [f32]),
    Doubles(&'a mut [f64]),
    Device(DeviceSlice<'a>),
}

pub struct Dataset<'a> {
    library: &'a Library,
    ncid: c_int,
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

    pub fn create(&self, path: &Path, classic: bool, flags: c_int) -> Result<Dataset<'_>> {
        let (path, mut ncid) = (CString::new(path.as_os_str().as_bytes())?, 0);
        let format = if classic { NC_64BIT_OFFSET } else { NC_NETCDF4 };
        // SAFETY: the path ends in NUL, and one integer is stored.
        unsafe { nc!(self, nc_create(path.as_ptr(), format | flags, &mut ncid))? };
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
    pub fn has_zstd(&self) -> bool {
        // SAFETY: takes no pointer.
        unsafe { (self.library.nc_inq_filter_avail)(self.ncid, ZSTD_FILTER) == 0 }
    }

    pub fn define(&self, layout: &Layout) -> Result<()> {
        let Self { library, ncid } = *self;
        let rank = if layout.chunks.is_some() { 4 } else { 1 };
        let (mut dimids, mut varid, [_, levels, ny, nx]) = ([0; 4], 0, layout.shape);
        let dimensions = [(c"time", 0), (c"level", levels), (c"y", ny), (c"x", nx)];
        // SAFETY: names end in NUL, and each array has an entry for every dimension.
        unsafe {
            for ((name, len), id) in dimensions.into_iter().zip(&mut dimids[..rank]) {
                nc!(library, nc_def_dim(ncid, name.as_ptr(), len, id))?;
            }
            for i in 0..layout.variables {
                let (name, dims) = (CString::new(format!("t{i}"))?, dimids.as_ptr());
                nc!(
                    library,
                    nc_def_var(ncid, name.as_ptr(), NC_FLOAT, rank as c_int, dims, &mut varid)
                )?;
                if let Some(chunks) = layout.chunks {
                    nc!(library, nc_def_var_chunking(ncid, varid, NC_CHUNKED, chunks.as_ptr()))?;
                }
                match layout.codec {
                    Codec::None => {}
                    Codec::Deflate(level) => {
                        nc!(library, nc_def_var_deflate(ncid, varid, 1, 1, level as c_int))?;
                    }
                    Codec::Zstd(level) => {
                        nc!(library, nc_def_var_deflate(ncid, varid, 1, 0, 0))?;
                        nc!(
                            library,
                            nc_def_var_filter(ncid, varid, ZSTD_FILTER, 1, &(level as c_uint))
                        )?;
                    }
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
        let (at, len) = match values {
            Values::Floats(values) => (values.as_mut_ptr().cast(), values.len()),
            Values::Doubles(values) => (values.as_mut_ptr().cast(), values.len()),
            Values::Device(slice) => (slice.pointer().cast(), slice.len()),
        };
        assert_eq!(len, call.values());
        let stride = [1, 1, call.step as isize, call.step as isize];
        // SAFETY: no variable has more than four dimensions, and the buffer holds `count` values.
        unsafe {
            match (writes, doubles) {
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
