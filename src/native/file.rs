//! A file that libnetcdf has open in HDF5.

use super::Dataset;
use super::hdf5::{DEFAULT, Hdf5, Hid, call};
use crate::error::{Error, ErrorKind, Result};
use std::ffi::{CStr, c_int, c_uint};
use std::ptr::null_mut;

/// libnetcdf's id of a file. We hold no reference: it is ours to use until libnetcdf closes it.
#[derive(Clone, Copy)]
pub struct Hdf5File {
    pub hdf5: &'static Hdf5,
    pub id: Hid,
}

impl PartialEq for Hdf5File {
    fn eq(&self, other: &Self) -> bool {
        (self.hdf5.stack, self.id) == (other.hdf5.stack, other.id)
    }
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

    /// Its length, if nobody can change it through HDF5. HDF5 shares a file between its opens, and an
    /// earlier one may be for writing.
    pub fn len_if_read_only(&self) -> Option<u64> {
        const WRITE: c_uint = 0x1;
        let (mut intent, mut len) = (0, 0);
        call!(self.hdf5, H5Fget_intent(self.id, &mut intent)).ok()?;
        call!(self.hdf5, H5Fget_filesize(self.id, &mut len)).ok()?;
        (intent & WRITE == 0).then_some(len)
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

    /// In the root group. The link then counts as the newest.
    pub fn rename_link(&self, old: &CStr, new: &CStr) -> Result<()> {
        let rename = self.hdf5.c.H5Lmove.ok_or(Error::new(ErrorKind::Unavailable))?;
        // SAFETY: HDF5 checks the ids, and the names are C strings.
        match unsafe { rename(self.id, old.as_ptr(), self.id, new.as_ptr(), DEFAULT, DEFAULT) } {
            0.. => Ok(()),
            _ => Err(Error::new(ErrorKind::File)),
        }
    }

    /// `owner` is a link of the root group, or `.` for that group.
    pub fn has_attribute(&self, owner: &CStr, name: &CStr) -> bool {
        let ask =
            || call!(self.hdf5, H5Aexists_by_name(self.id, owner.as_ptr(), name.as_ptr(), DEFAULT));
        self.hdf5.quietly(ask).is_ok_and(|exists| exists > 0)
    }

    pub fn delete_attribute(&self, owner: &CStr, name: &CStr) -> Result<()> {
        call!(self.hdf5, H5Adelete_by_name(self.id, owner.as_ptr(), name.as_ptr(), DEFAULT))
            .map(drop)
    }

    /// The same id, for one more `H5Fclose`.
    pub fn share(&self) -> Result<Hid> {
        call!(self.hdf5, H5Iinc_ref(self.id)).map(|_| self.id)
    }
}

/// A name in a group.
#[derive(Clone, Copy)]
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
    /// [`Hdf5File::driver_handle`] of the file that `object` is in, if it is in one.
    pub fn driver_handle_of(&'static self, object: Hid) -> Option<usize> {
        let file = self.own(self.quietly(|| call!(self, H5Iget_file_id(object)))).ok()?;
        Hdf5File { hdf5: self, id: file.1 }.driver_handle()
    }
}
