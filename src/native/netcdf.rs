//! Safe calls into the real libnetcdf.

use super::{Library, functions};
use crate::error::{Error, ErrorKind, Result, code};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{NonNull, null_mut};

pub type NcType = c_int;

/// The atomic types, and `NAT` for "the variable's own".
pub mod types {
    use super::NcType;

    pub const NAT: NcType = 0;
    pub const BYTE: NcType = 1;
    pub const CHAR: NcType = 2;
    pub const SHORT: NcType = 3;
    pub const INT: NcType = 4;
    pub const FLOAT: NcType = 5;
    pub const DOUBLE: NcType = 6;
    pub const UBYTE: NcType = 7;
    pub const USHORT: NcType = 8;
    pub const UINT: NcType = 9;
    pub const INT64: NcType = 10;
    pub const UINT64: NcType = 11;
    pub const STRING: NcType = 12;
}

/// The bits of a create or open mode that we look at.
pub mod mode {
    use std::ffi::c_int;

    pub const WRITE: c_int = 0x1;
    pub const NOCLOBBER: c_int = 0x4;
    pub const DISKLESS: c_int = 0x8;
    pub const MMAP: c_int = 0x10;
    pub const DATA_64BIT: c_int = 0x20;
    pub const CLASSIC_MODEL: c_int = 0x100;
    pub const OFFSET_64BIT: c_int = 0x200;
    pub const SHARE: c_int = 0x800;
    pub const NETCDF4: c_int = 0x1000;
    pub const INMEMORY: c_int = 0x8000;
    /// Ours, and netCDF 4.10's name for the same bit, `NC_UDF7`.
    pub const HDF5GDS: c_int = 0x80_0000;
}

const VLEN_CLASS: c_int = 13;
const COMPOUND_CLASS: c_int = 16;
const FORMATX_NC3: c_int = 1;
const FORMATX_HDF5: c_int = 2;
const FORMATX_PNETCDF: c_int = 4;
const FORMAT_NETCDF4_CLASSIC: c_int = 4;
const FORMAT_CDF5: c_int = 5;
/// `NC_MAX_NAME` and the terminator.
const NAME_BYTES: usize = 257;

type Int = *mut c_int;
type Size = *mut usize;
type Index = *const usize;

functions!(Functions {
    nc_inq_libvers() -> *const c_char,
    nc_initialize() -> c_int,
    nc_strerror(c_int) -> *const c_char,
    nc_abort(c_int) -> c_int,
    nc_close(c_int) -> c_int,
    nc_enddef(c_int) -> c_int,
    nc_redef(c_int) -> c_int,
    nc_sync(c_int) -> c_int,
    nc_inq_format(c_int, Int) -> c_int,
    nc_inq_format_extended(c_int, Int, Int) -> c_int,
    nc_inq(c_int, Int, Int, Int, Int) -> c_int,
    nc_inq_dimlen(c_int, c_int, Size) -> c_int,
    nc_inq_unlimdims(c_int, Int, Int) -> c_int,
    nc_inq_dimids(c_int, Int, Int, c_int) -> c_int,
    nc_inq_grps(c_int, Int, Int) -> c_int,
    nc_inq_grp_parent(c_int, Int) -> c_int,
    nc_inq_grpname_full(c_int, Size, *mut c_char) -> c_int,
    nc_inq_var(c_int, c_int, *mut c_char, Int, Int, Int, Int) -> c_int,
    nc_inq_var_fill(c_int, c_int, Int, *mut c_void) -> c_int,
    nc_get_var_chunk_cache(c_int, c_int, Size, Size, *mut f32) -> c_int,
    nc_get_chunk_cache(Size, Size, *mut f32) -> c_int,
    nc_inq_typeids(c_int, Int, Int) -> c_int,
    nc_inq_att(c_int, c_int, *const c_char, Int, Size) -> c_int,
    nc_get_att(c_int, c_int, *const c_char, *mut c_void) -> c_int,
    nc_get_att_double(c_int, c_int, *const c_char, *mut f64) -> c_int,
    nc_inq_user_type(c_int, NcType, *mut c_char, Size, Int, Size, Int) -> c_int,
    nc_inq_compound_fieldtype(c_int, NcType, c_int, Int) -> c_int,
    nc_set_default_format(c_int, Int) -> c_int,
    nc_inq_dimid(c_int, *const c_char, Int) -> c_int,
    nc_inq_varid(c_int, *const c_char, Int) -> c_int,
    nc_rename_att(c_int, c_int, *const c_char, *const c_char) -> c_int,
    nc_put_att(c_int, c_int, *const c_char, NcType, usize, *const c_void) -> c_int,
    nc_inq_var_chunking(c_int, c_int, Int, Size) -> c_int,
    nc_inq_var_deflate(c_int, c_int, Int, Int, Int) -> c_int,
    nc_inq_var_fletcher32(c_int, c_int, Int) -> c_int,
    nc_inq_var_filter(c_int, c_int, *mut c_uint, Size, *mut c_uint) -> c_int,
    nc_def_var_chunking(c_int, c_int, c_int, Index) -> c_int,
    nc_def_var_deflate(c_int, c_int, c_int, c_int, c_int) -> c_int,
    nc_def_var_filter(c_int, c_int, c_uint, usize, *const c_uint) -> c_int,
    nc_put_vara(c_int, c_int, Index, Index, *const c_void) -> c_int,
    nc_get_var1(c_int, c_int, Index, *mut c_void) -> c_int,
    ;
    NC_check_id(c_int, *mut *mut c_void) -> c_int,
    add_to_NCList(*mut c_void) -> c_int,
    del_from_NCList(*mut c_void) -> (),
    nc_inq_var_quantize(c_int, c_int, Int, Int) -> c_int,
    nc_inq_user_format(c_int, *mut *mut c_void, *mut c_char) -> c_int,
    NC4_inq_var_all(
        c_int, c_int, *mut c_char, Int, Int, Int, Int, Int, Int, Int, Int, Int, Size, Int,
        *mut c_void, Int, *mut c_uint, Size, *mut c_uint
    ) -> c_int,
    NC_hashmapkey(*const c_char, usize) -> u64,
    nc_reclaim_data(c_int, NcType, *mut c_void, usize) -> c_int,
});

type Vars = unsafe extern "C" fn(c_int, c_int, Index, Index, *const isize, *mut c_void) -> c_int;
/// What follows `nc_put_vars` in the function's name, by memory type.
pub const SUFFIXES: [&str; 13] = [
    "",
    "_schar",
    "_text",
    "_short",
    "_int",
    "_float",
    "_double",
    "_uchar",
    "_ushort",
    "_uint",
    "_longlong",
    "_ulonglong",
    "_string",
];

pub struct Netcdf {
    pub(super) c: Functions,
    put_vars: Vec<Vars>,
    get_vars: Vec<Vars>,
}

/// A file's format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Hdf5 {
        classic_model: bool,
    },
    /// CDF-1, 2 or 5, for one process.
    Classic,
    /// The same on disk, but open through MPI, whose state it shares with other files.
    Pnetcdf,
    /// One that the program has registered. It may crash on any inquiry that we make.
    User,
    Other,
}

impl Format {
    pub fn is_hdf5(self) -> bool {
        matches!(self, Self::Hdf5 { .. })
    }

    pub fn is_classic_model(self) -> bool {
        self == Self::Hdf5 { classic_model: true }
    }
}

/// Makes an inquiry. Its arguments are ids, nulls, and pointers to locals of the declared size.
macro_rules! ask {
    ($netcdf:ident.$function:ident($($arg:expr),*)) => {
        // SAFETY: libnetcdf checks the ids, and each pointer is null or has room for the answer.
        Error::check(unsafe { ($netcdf.c.$function)($($arg),*) })
    };
}

mod definitions;
mod fill;
mod transfer;
mod unlisted;
mod variable;

pub use fill::FILL_VALUE;
pub use unlisted::{DefaultCache, Unlisted};
pub use variable::{Dimensions, VariableInfo, type_bytes};

impl Netcdf {
    pub(super) fn bind(library: &Library) -> Result<Self> {
        let missing = |name: &str| {
            let cause = format!("this libnetcdf has no {name}; use one built with netCDF-4");
            Error::because(ErrorKind::Unavailable, cause)
        };
        let family = |stem: &str| -> Result<Vec<Vars>> {
            let names = SUFFIXES.iter().map(|suffix| format!("{stem}{suffix}"));
            // SAFETY: the whole family has this signature, but for the buffer's pointee.
            names
                .map(|name| unsafe { library.function(&name) }.ok_or_else(|| missing(&name)))
                .collect()
        };
        let c = Functions::load(library).map_err(missing)?;
        Ok(Self { c, put_vars: family("nc_put_vars")?, get_vars: family("nc_get_vars")? })
    }

    /// Some address within the library.
    pub(super) fn address(&self) -> usize {
        self.c.nc_inq_libvers as usize
    }

    /// The major and the minor number.
    pub fn version(&self) -> (u32, u32) {
        // SAFETY: the version is a static string.
        let version = unsafe { CStr::from_ptr((self.c.nc_inq_libvers)()) }.to_string_lossy();
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }

    pub fn initialize(&self) -> Result<()> {
        ask!(self.nc_initialize())
    }

    /// Classic files share one thing: the table by which names are hashed. libnetcdf builds it on
    /// first use, with no lock, so it must have been used before threads work on two such files.
    pub fn prepare_for_threads(&self) {
        // SAFETY: it reads so many bytes.
        self.c.NC_hashmapkey.map(|hash| unsafe { hash(c"name".as_ptr(), 4) });
    }

    /// libnetcdf's words for a status.
    pub fn describe(&self, status: c_int) -> String {
        // SAFETY: it takes any number, and gives a C string.
        unsafe { CStr::from_ptr((self.c.nc_strerror)(status)) }.to_string_lossy().into()
    }

    pub fn abort(&self, ncid: c_int) {
        let _ = ask!(self.nc_abort(ncid));
    }

    /// Gives the status.
    pub fn close(&self, ncid: c_int) -> c_int {
        ask!(self.nc_close(ncid)).map_or_else(|error| error.status(), |()| code::NOERR)
    }

    /// Gives the status.
    pub fn sync(&self, ncid: c_int) -> c_int {
        ask!(self.nc_sync(ncid)).map_or_else(|error| error.status(), |()| code::NOERR)
    }

    pub fn redefine(&self, ncid: c_int) {
        let _ = ask!(self.nc_redef(ncid));
    }

    /// Has definitions and attributes written, as `nc_close` would, and leaves the mode as it is.
    pub fn save_definitions(&self, ncid: c_int) {
        // The classic model does not sync in define mode. Leaving that mode syncs by itself.
        match ask!(self.nc_enddef(ncid)) {
            Ok(()) => self.redefine(ncid),
            Err(_) => drop(ask!(self.nc_sync(ncid))),
        }
    }

    pub fn format(&self, ncid: c_int) -> Format {
        let (mut format, mut mode) = (0, 0);
        match ask!(self.nc_inq_format_extended(ncid, &mut format, &mut mode)).map(|()| format) {
            Ok(FORMATX_HDF5) => {
                Format::Hdf5 { classic_model: self.has_format(ncid, FORMAT_NETCDF4_CLASSIC) }
            }
            Ok(FORMATX_NC3) => Format::Classic,
            Ok(FORMATX_PNETCDF) => Format::Pnetcdf,
            _ => Format::Other,
        }
    }

    fn has_format(&self, ncid: c_int, wanted: c_int) -> bool {
        let mut format = 0;
        ask!(self.nc_inq_format(ncid, &mut format)).is_ok() && format == wanted
    }

    pub fn is_cdf5(&self, ncid: c_int) -> bool {
        self.has_format(ncid, FORMAT_CDF5)
    }

    /// The address of libnetcdf's own record of an open file.
    pub fn record_of(&self, ncid: c_int) -> Option<NonNull<c_void>> {
        let mut record = null_mut();
        // SAFETY: libnetcdf checks the id, and there is room for the answer.
        unsafe { self.c.NC_check_id?(ncid, &mut record) };
        NonNull::new(record)
    }

    /// The number of variables, and the first unlimited dimension or -1.
    pub fn overview(&self, ncid: c_int) -> Result<(c_int, c_int)> {
        let (mut variables, mut unlimited) = (0, -1);
        ask!(self.nc_inq(ncid, null_mut(), &mut variables, null_mut(), &mut unlimited))?;
        Ok((variables, unlimited))
    }
}
