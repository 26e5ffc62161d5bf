//! A file that libnetcdf has open in HDF5, and the files that others have.

use super::Dataset;
use super::hdf5::{DEFAULT, Hdf5, Hid, call};
use crate::error::{Error, Result, code};
use std::ffi::{CStr, OsStr, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

const READ_WRITE: c_uint = 0x1;
const EXCLUSIVE: c_uint = 0x4;

/// libnetcdf's id of a file. We hold no reference: it is ours to use until libnetcdf closes it.
#[derive(Clone, Copy)]
pub struct Hdf5File {
    pub hdf5: &'static Hdf5,
    pub id: Hid,
}

impl Hdf5File {
    /// Has HDF5 write all that it has. If the driver fails, it says so itself. Any other failure,
    /// such as a filter's, is for libnetcdf's own next flush to find.
    pub fn flush(&self) {
        const LOCAL: c_int = 0;
        let _ = self.hdf5.quietly(|| call!(self.hdf5, H5Fflush(self.id, LOCAL)));
    }

    /// What the file's driver gives as its handle.
    pub fn driver_handle(&self) -> Option<usize> {
        let (hdf5, mut handle) = (self.hdf5, null_mut());
        let got = hdf5.quietly(|| call!(hdf5, H5Fget_vfd_handle(self.id, DEFAULT, &mut handle)));
        got.ok().map(|_| handle as usize)
    }

    /// HDF5's number for the file, whichever open of it the id came from.
    pub fn number(&self) -> Result<u64> {
        Ok(self.hdf5.identity(self.id)?[0])
    }

    /// Whether the dataset is in this file, and not behind an external link.
    pub fn contains(&self, dataset: &Dataset) -> Result<bool> {
        let hdf5 = self.hdf5;
        // Comparing the files' numbers reads two headers, so that is only done if the ids differ.
        Ok(hdf5.own(call!(hdf5, H5Iget_file_id(dataset.id)))?.1 == self.id
            || self.number()? == hdf5.identity(dataset.id)?[0])
    }

    /// Among those that libnetcdf has open, which are all.
    pub fn has_virtual_dataset(&self) -> bool {
        const DATASETS: c_uint = 0x2;
        let is_virtual = |id| Dataset { hdf5: self.hdf5, id }.is_virtual() == Ok(true);
        self.hdf5.open_ids(self.id, DATASETS).into_iter().any(is_virtual)
    }

    /// The same id, for one more `H5Fclose`.
    pub fn share(&self) -> Result<Hid> {
        call!(self.hdf5, H5Iinc_ref(self.id)).map(|_| self.id)
    }
}

/// A name in a group.
pub struct Link<'a> {
    pub(super) hdf5: &'static Hdf5,
    pub(super) group: Hid,
    pub(super) name: &'a CStr,
}

impl Link<'_> {
    /// [`Hdf5File::driver_handle`] of the file that the group is in.
    pub fn driver_handle(&self) -> Option<usize> {
        self.hdf5.driver_handle_of(self.group)
    }

    pub fn open(&self) -> Option<OpenObject> {
        let hdf5 = self.hdf5;
        let id = hdf5.quietly(|| call!(hdf5, H5Oopen(self.group, self.name.as_ptr(), DEFAULT)));
        Some(OpenObject { hdf5, id: id.ok()? })
    }
}

/// An id of our own, which stays open if it is merely dropped.
pub struct OpenObject {
    hdf5: &'static Hdf5,
    id: Hid,
}

impl OpenObject {
    /// Gives the address of the object's header.
    pub fn close(self) -> Option<u64> {
        let object = self.hdf5.own(Ok(self.id)).ok()?;
        self.hdf5.identity(object.1).ok().map(|[_, address]| address)
    }
}

impl Hdf5 {
    pub(super) fn driver_handle_of(&'static self, object: Hid) -> Option<usize> {
        let file = self.own(call!(self, H5Iget_file_id(object))).ok()?;
        Hdf5File { hdf5: self, id: file.1 }.driver_handle()
    }

    /// The ids of a kind that are open in a file.
    fn open_ids(&self, file: Hid, kind: c_uint) -> Vec<Hid> {
        let mut ids = vec![0; call!(self, H5Fget_obj_count(file, kind)).unwrap_or(0) as usize];
        if !ids.is_empty() {
            let found = call!(self, H5Fget_obj_ids(file, kind, ids.len(), ids.as_mut_ptr()));
            ids.truncate(found.unwrap_or(0) as usize);
        }
        ids
    }

    /// The files that somebody has an id for, and that are open for writing.
    pub fn writable_files(&'static self) -> Vec<Hdf5File> {
        const OF_ALL_FILES: Hid = 0x1f;
        const FILES: c_uint = 0x1;
        let ids = self.open_ids(OF_ALL_FILES, FILES);
        let writable = |&id: &Hid| {
            let mut intent = 0;
            call!(self, H5Fget_intent(id, &mut intent)).is_ok() && intent & READ_WRITE != 0
        };
        ids.into_iter().filter(writable).map(|id| Hdf5File { hdf5: self, id }).collect()
    }

    /// Whether the file is open with the driver of `fapl`, if only for one dataset or link.
    ///
    /// HDF5 lists no such files. But it refuses to create an existing file at one place if it has
    /// the file open, and further down, in the driver, if not.
    pub fn has_open(&self, name: &CStr, fapl: Hid) -> bool {
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        path.is_file()
            && self.quietly(|| {
                match self.own(call!(self, H5Fcreate(name.as_ptr(), EXCLUSIVE, DEFAULT, fapl))) {
                    // Somebody removed it just now.
                    Ok(_created) => {
                        let _ = std::fs::remove_file(path);
                        false
                    }
                    Err(_) => self.failed_in(c"H5F_open"),
                }
            })
    }
}
