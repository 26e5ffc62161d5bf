//! libnetcdf as a C program sees it: through the shim if that is preloaded, else stock.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use anyhow::{Context, Error, Result, bail, ensure};
use ncgds::sys::library::{Library, Scope};

use crate::device::DeviceSlice;

pub const NC_WRITE: c_int = 0x1;
pub const NC_NETCDF4: c_int = 0x1000;
pub const NC_HDF5GDS: c_int = 0x80_0000;
pub const NC_FLOAT: c_int = 5;

/// Calls a C function by name: `call!(name(argument => Type, ...) -> Type)`. The caller vouches for
/// the signature and the arguments.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(
            symbol(stringify!($name))?,
        )($($argument),*)
    };
}

/// As `call!`, for a function that returns a netCDF status.
macro_rules! check {
    ($name:ident $arguments:tt) => {{
        let status = call!($name $arguments -> c_int);
        if status != 0 {
            let text = CStr::from_ptr(call!(nc_strerror(status => c_int) -> *const c_char));
            bail!("{}: {}", stringify!($name), text.to_string_lossy());
        }
    }};
}

pub fn symbol(name: &str) -> Result<*mut c_void> {
    let address = Library::global().symbol(name).map(NonNull::as_ptr);
    address
        .with_context(|| format!("it has no {name}; use a libnetcdf built with netCDF-4 support"))
}

fn open_library(path: &Path, scope: Scope) -> Result<Library> {
    Library::load_pinned(&CString::new(path.as_os_str().as_bytes())?, scope).map_err(Error::msg)
}

/// Proof that a libnetcdf is loaded.
pub struct Netcdf(());

impl Netcdf {
    pub fn load(path: &Path) -> Result<Self> {
        if open_library(path, Scope::Global).is_err() {
            for neighbour in crate::neighbours::needed_by(path) {
                open_library(&neighbour, Scope::Local)?;
            }
            open_library(path, Scope::Global)?;
        }
        Ok(Self(()))
    }

    /// Such as "4.9.3".
    pub fn version(&self) -> Result<String> {
        // SAFETY: it returns a static string.
        let text = unsafe { CStr::from_ptr(call!(nc_inq_libvers() -> *const c_char)) };
        Ok(text.to_string_lossy().split(' ').next().unwrap_or_default().into())
    }

    /// The version and the file of the HDF5 that it uses.
    pub fn hdf5(&self) -> Result<(String, PathBuf)> {
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        // SAFETY: it stores three integers. dladdr fills in a file name when it succeeds.
        unsafe {
            call!(H5get_libversion(
                &mut major => *mut c_uint, &mut minor => *mut c_uint, &mut patch => *mut c_uint
            ) -> c_int);
            let mut found: libc::Dl_info = std::mem::zeroed();
            ensure!(libc::dladdr(symbol("H5get_libversion")?, &mut found) != 0, "HDF5 has no file");
            let path = Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()));
            Ok((format!("{major}.{minor}.{patch}"), path.canonicalize()?))
        }
    }

    pub fn create(&self, path: &Path, mode: c_int) -> Result<File> {
        let (path, mut ncid) = (CString::new(path.as_os_str().as_bytes())?, 0);
        // SAFETY: netcdf.h's signature; it stores one integer.
        unsafe {
            check!(nc_create(
                path.as_ptr() => *const c_char, mode => c_int, &mut ncid => *mut c_int
            ));
        }
        Ok(File(ncid))
    }

    pub fn open(&self, path: &Path, mode: c_int) -> Result<File> {
        let (path, mut ncid) = (CString::new(path.as_os_str().as_bytes())?, 0);
        // SAFETY: netcdf.h's signature; it stores one integer.
        unsafe {
            check!(nc_open(path.as_ptr() => *const c_char, mode => c_int, &mut ncid => *mut c_int));
        }
        Ok(File(ncid))
    }
}

/// Floats in host or device memory.
pub enum Floats<'a> {
    Host(&'a mut [f32]),
    Device(DeviceSlice<'a>),
}

impl Floats<'_> {
    fn raw(&mut self) -> (*mut f32, usize) {
        match self {
            Self::Host(values) => (values.as_mut_ptr(), values.len()),
            Self::Device(slice) => (slice.pointer(), slice.len()),
        }
    }
}

/// An open file whose variables are all `float name(time, x)`, with `time` unlimited.
pub struct File(c_int);

impl File {
    /// Defines variable number `i` as `variables[i]`: its name, and its deflate level or 0.
    pub fn define(&self, record_len: usize, variables: &[(&CStr, c_int)]) -> Result<()> {
        let (mut dimids, mut varid) = ([0; 2], 0);
        // SAFETY: netcdf.h's signatures; the names end in NUL, and there are two dimension ids.
        unsafe {
            for ((name, len), id) in [(c"time", 0), (c"x", record_len)].into_iter().zip(&mut dimids)
            {
                check!(nc_def_dim(
                    self.0 => c_int, name.as_ptr() => *const c_char, len => usize, id => *mut c_int
                ));
            }
            for &(name, level) in variables {
                check!(nc_def_var(
                    self.0 => c_int, name.as_ptr() => *const c_char, NC_FLOAT => c_int, 2 => c_int,
                    dimids.as_ptr() => *const c_int, &mut varid => *mut c_int
                ));
                if level > 0 {
                    check!(nc_def_var_deflate(
                        self.0 => c_int, varid => c_int, 1 => c_int, 1 => c_int, level => c_int
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn put_record(&self, varid: c_int, record: usize, mut values: Floats) -> Result<()> {
        let (pointer, len) = values.raw();
        // SAFETY: the variable has two dimensions, and the count is the buffer's length.
        unsafe {
            check!(nc_put_vara_float(
                self.0 => c_int, varid => c_int, &[record, 0] => &[usize; 2],
                &[1, len] => &[usize; 2], pointer => *const f32
            ));
        }
        Ok(())
    }

    pub fn get_record(&self, varid: c_int, record: usize, mut values: Floats) -> Result<()> {
        let (pointer, len) = values.raw();
        // SAFETY: the variable has two dimensions, and the count is the buffer's length.
        unsafe {
            check!(nc_get_vara_float(
                self.0 => c_int, varid => c_int, &[record, 0] => &[usize; 2],
                &[1, len] => &[usize; 2], pointer => *mut f32
            ));
        }
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { check!(nc_close(self.0 => c_int)) };
        Ok(())
    }
}
