//! A netCDF-4 file that the program takes for a classic one, during one of its definitions.

use super::storage;
use crate::disk::DiskFile;
use crate::dispatch::interception::file_key;
use crate::dispatch::routes::gds;
use crate::dispatch::session;
use crate::dispatch::session::compression::{AsClassic, Compression};
use crate::error::{Result, code};
use crate::native::netcdf::Netcdf;
use crate::native::{Hdf5File, Stack};
use crate::pipeline;
use crate::sys::library_lock::LibraryLock;
use std::ffi::{CStr, c_int};
use std::sync::Arc;

/// The name of an attribute or a link for the length of one call.
pub const STAND_IN: &CStr = c"ncgds_stand_in";

/// A call of libnetcdf's that changes the file's definitions.
pub type Change<'a> = &'a dyn Fn() -> Result<()>;

pub struct Adapter<'a> {
    pub lock: &'a LibraryLock,
    pub stack: &'static Stack,
    pub netcdf: &'static Netcdf,
    pub ncid: c_int,
    pub disk: &'a Arc<DiskFile>,
    /// Its `as_classic` has been taken out, as `classic`.
    pub compression: &'a mut Compression,
    pub classic: &'a mut AsClassic,
}

impl Adapter<'_> {
    /// Whether libnetcdf has yet to make the variable's dataset.
    pub fn is_new(&self, varid: c_int) -> bool {
        varid >= self.compression.decided.get(&self.ncid).copied().unwrap_or(0)
    }

    pub fn in_hdf5(&self) -> Option<Hdf5File> {
        let mut files = session::get(self.lock).files.borrow_mut();
        files.get(file_key(self.stack, self.ncid))?.in_hdf5
    }

    /// libnetcdf reads a variable's dimensions when it is first used. That fails once one of them has
    /// been replaced, by a rename or a coordinate variable.
    pub fn read_all_variables(&self) -> Result<()> {
        let (netcdf, ncid) = (self.netcdf, self.ncid);
        (0..netcdf.overview(ncid)?.0)
            .try_for_each(|varid| netcdf.variable_name(ncid, varid).map(drop))
    }

    /// Call before libnetcdf may take space in the file.
    pub fn let_queue_go_first(&self) {
        pipeline::let_queue_go_first(&mut self.lock.held_throughout(), self.disk);
    }

    /// Has libnetcdf write its definitions, and leave define mode. False if it was not in that.
    pub fn write_definitions(&mut self) -> Result<bool> {
        self.let_queue_go_first();
        gds::sync_extents(self.lock, &mut session::get(self.lock).files.borrow_mut());
        _ = storage::decide(self.netcdf, self.ncid, self.compression);
        match self.netcdf.end_definitions(self.ncid) {
            Err(error) if error.status() == code::ENOTINDEFINE => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Makes a change for which netCDF-4 needs define mode, in whichever mode the program is.
    pub fn in_define_mode(&mut self, change: Change) -> Result<()> {
        self.netcdf.redefine(self.ncid);
        let outcome = change();
        if self.classic.is_in_define_mode { outcome } else { self.write_definitions().and(outcome) }
    }
}
