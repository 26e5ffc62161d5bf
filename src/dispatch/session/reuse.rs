//! What two opens must have in common for the second to get what the first has made.

use crate::native::Stack;
use crate::native::netcdf::{DefaultCache, mode};
use rustc_hash::FxBuildHasher;
use std::ffi::{CStr, CString, OsString, c_int};
use std::hash::BuildHasher;
use std::path::PathBuf;

/// Apart from the file itself, all that libnetcdf and HDF5 take in at an open and then remember.
#[derive(PartialEq, Eq, Hash)]
pub struct Request {
    stack: usize,
    /// As it was spelled, since `nc_inq_path` gives it back.
    pub path: CString,
    /// For a relative path. HDF5 looks there for the other files that this one names.
    working_folder: Option<PathBuf>,
    mode: c_int,
    pub cache: DefaultCache,
    locking: Option<OsString>,
}

impl Request {
    /// For a read-only open. None with `NC_SHARE`, by which the program says that it expects changes.
    pub fn new(stack: &Stack, path: &CStr, mode: c_int) -> Option<Self> {
        (mode & mode::SHARE == 0).then_some(())?;
        let is_relative = !path.to_bytes().starts_with(b"/");
        Some(Self {
            stack: stack.index,
            path: path.into(),
            working_folder: is_relative.then(std::env::current_dir).transpose().ok()?,
            mode,
            cache: stack.netcdf.default_cache().ok()?,
            locking: std::env::var_os("HDF5_USE_FILE_LOCKING"),
        })
    }

    /// A short stand-in, which another request may have too.
    pub fn name(&self) -> u64 {
        FxBuildHasher.hash_one(self)
    }
}
