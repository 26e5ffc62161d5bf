//! Changes of attributes that a classic file takes, and that netCDF-4 refuses or loses.

use super::adapter::{Adapter, Change, STAND_IN};
use crate::disk::DiskFile;
use crate::error::{Error, Result, code};
use crate::native::Hdf5File;
use crate::native::netcdf::{FILL_VALUE, NcType, type_bytes, types};
use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub varid: c_int,
    pub name: &'a CStr,
    pub xtype: NcType,
    pub len: usize,
    /// Has libnetcdf put it under any name.
    pub put_as: &'a dyn Fn(&CStr) -> c_int,
}

/// The room that an attribute's values take in a classic header, in words of four bytes.
fn words(xtype: NcType, len: usize) -> usize {
    type_bytes(xtype).saturating_mul(len).div_ceil(4)
}

fn note_removal(file: &mut Adapter, varid: c_int) {
    file.classic.to_refill = None;
    file.classic.has_removed_attribute |= !file.is_new(varid);
}

pub fn put(
    file: &mut Adapter,
    Attribute { varid, name, xtype, len, put_as }: Attribute,
) -> Result<()> {
    let (netcdf, ncid) = (file.netcdf, file.ncid);
    let put_as = |name: &CStr| Error::check(put_as(name));
    let old = netcdf.attribute(ncid, varid, name);
    let is_allowed = file.classic.is_in_define_mode
        || old.is_some_and(|old| words(xtype, len) <= words(old.0, old.1));
    let suits_dataset = || {
        file.is_new(varid)
            && len == 1
            && netcdf.variable(ncid, varid, true).is_ok_and(|it| it.xtype == xtype)
    };
    if name == FILL_VALUE && varid >= 0 && !(is_allowed && suits_dataset()) {
        if !is_allowed {
            // libnetcdf would refuse it too, but only after it had added it to the variable's list.
            netcdf.variable_name(ncid, varid)?;
            return Err(Error::from_status(code::ENOTINDEFINE));
        }
        note_removal(file, varid);
        file.let_queue_go_first();
        // libnetcdf refuses a put of this attribute, but not a rename.
        return file.in_define_mode(&|| {
            old.map_or(Ok(()), |_| netcdf.rename_attribute(ncid, varid, name, STAND_IN))?;
            put_as(STAND_IN).and(netcdf.rename_attribute(ncid, varid, STAND_IN, name))
        });
    }
    // libnetcdf would write into the stored attribute, since empty text has the size of one character.
    let may_be_mistaken =
        xtype == types::CHAR && len <= 1 && old.is_some_and(|old| old != (xtype, len));
    let stored = may_be_mistaken.then(|| Stored::find(file, varid, name)).flatten();
    let replace = || put_as(name).and_then(|()| stored.as_ref().map_or(Ok(()), Stored::delete));
    // In data mode, that has the new one stored as soon as the old one is gone.
    let needs_define_mode = stored.is_some() && is_allowed;
    match (!needs_define_mode).then(replace) {
        Some(Err(error)) if error.status() == code::ENOTINDEFINE && is_allowed => {
            file.in_define_mode(&replace)
        }
        outcome => outcome.unwrap_or_else(|| file.in_define_mode(&replace)),
    }?;
    file.classic.has_removed_attribute |= stored.is_some();
    Ok(())
}

/// Runs `real`, which deletes or renames an attribute.
///
/// If the attribute has been put again since it was stored, libnetcdf takes it for one that is not in
/// the file yet. It would leave the stored one there, for the next open to find.
pub fn remove(file: &mut Adapter, varid: c_int, name: &CStr, real: Change) -> Result<()> {
    real()?;
    note_removal(file, varid);
    Stored::find(file, varid, name).map_or(Ok(()), |stored| stored.delete())
}

/// An attribute as HDF5 has it.
struct Stored<'a> {
    disk: Arc<DiskFile>,
    in_hdf5: Hdf5File,
    owner: CString,
    name: &'a CStr,
}

impl<'a> Stored<'a> {
    fn find(file: &Adapter, varid: c_int, name: &'a CStr) -> Option<Self> {
        let is_in_root_group = file.ncid & 0xffff == 0;
        let in_hdf5 = file.in_hdf5().filter(|_| is_in_root_group && !file.is_new(varid))?;
        let owner =
            if varid < 0 { c".".into() } else { file.netcdf.link_name(file.ncid, varid).ok()? };
        let exists = in_hdf5.has_attribute(&owner, name);
        exists.then(|| {
            file.let_queue_go_first();
            Self { disk: file.disk.clone(), in_hdf5, owner, name }
        })
    }

    fn delete(&self) -> Result<()> {
        self.disk.expect_freeing();
        self.disk.set_half_defined(true);
        self.in_hdf5.delete_attribute(&self.owner, self.name)
    }
}
