//! Definitions that we make in a file, or look at, on the program's behalf.

use super::{NAME_BYTES, NcType, Netcdf, VariableInfo, mode};
use crate::codec::zstandard;
use crate::config::compress::Codec;
use crate::error::{Error, Result};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::null_mut;

const CHUNKED: c_int = 0;
const ZSTD_FILTER: u32 = zstandard::CODEC.id;

/// The mode bits of each number that `nc_set_default_format` takes, from 1 on.
const MODE_OF_FORMAT: [c_int; 5] =
    [0, mode::OFFSET_64BIT, mode::NETCDF4, mode::NETCDF4 | mode::CLASSIC_MODEL, mode::DATA_64BIT];

impl Netcdf {
    /// The bits that a create gets if its mode names no format.
    pub fn default_format(&self) -> c_int {
        let mut format = 1;
        // The only way to ask is to set another.
        _ = ask!(self.nc_set_default_format(1, &mut format));
        _ = ask!(self.nc_set_default_format(format, null_mut()));
        MODE_OF_FORMAT.get((format as usize).wrapping_sub(1)).copied().unwrap_or(mode::NETCDF4)
    }

    pub fn end_definitions(&self, ncid: c_int) -> Result<()> {
        ask!(self.nc_enddef(ncid))
    }

    /// A group, and all the groups within it.
    pub fn groups_from(&self, ncid: c_int) -> Result<Vec<c_int>> {
        let (mut groups, mut next) = (vec![ncid], 0);
        while let Some(&group) = groups.get(next) {
            groups.extend(Self::ids(|count, ids| ask!(self.nc_inq_grps(group, count, ids)))?);
            next += 1;
        }
        Ok(groups)
    }

    pub fn is_chunked(&self, ncid: c_int, varid: c_int) -> bool {
        let mut layout = 0;
        ask!(self.nc_inq_var_chunking(ncid, varid, &mut layout, null_mut())).is_ok()
            && layout == CHUNKED
    }

    pub fn has_filter(&self, ncid: c_int, varid: c_int) -> bool {
        let (mut shuffle, mut deflate, mut checksum, mut other) = (0, 0, 0, 0);
        _ = ask!(self.nc_inq_var_deflate(ncid, varid, &mut shuffle, &mut deflate, null_mut()));
        _ = ask!(self.nc_inq_var_fletcher32(ncid, varid, &mut checksum));
        _ = ask!(self.nc_inq_var_filter(ncid, varid, &mut other, null_mut(), null_mut()));
        (shuffle, deflate, checksum, other) != (0, 0, 0, 0)
    }

    /// `chunk` has a length for each of the variable's dimensions.
    pub fn define_chunks(&self, variable: &VariableInfo, chunk: &[usize]) -> Result<()> {
        assert_eq!(chunk.len(), variable.rank());
        ask!(self.nc_def_var_chunking(variable.ncid, variable.varid, CHUNKED, chunk.as_ptr()))
    }

    /// With shuffle.
    pub fn define_codec(&self, ncid: c_int, varid: c_int, codec: Codec) -> Result<()> {
        match codec {
            Codec::Deflate(level) => ask!(self.nc_def_var_deflate(ncid, varid, 1, 1, level.into())),
            Codec::Zstd(level) => {
                ask!(self.nc_def_var_deflate(ncid, varid, 1, 0, 0))?;
                ask!(self.nc_def_var_filter(ncid, varid, ZSTD_FILTER, 1, &(level as u32)))
            }
        }
    }

    /// The type and the length of an attribute, if there is one of that name.
    pub fn attribute(&self, ncid: c_int, varid: c_int, name: &CStr) -> Option<(NcType, usize)> {
        let (mut xtype, mut len) = (0, 0);
        ask!(self.nc_inq_att(ncid, varid, name.as_ptr(), &mut xtype, &mut len))
            .ok()
            .map(|()| (xtype, len))
    }

    /// Gives a variable an attribute of its own type, and gives the status.
    ///
    /// # Safety
    /// `value` points to one value of that type.
    pub unsafe fn put_one_value(
        &self,
        ncid: c_int,
        varid: c_int,
        name: &CStr,
        value: *const c_void,
    ) -> c_int {
        let (mut xtype, no) = (0, null_mut::<c_int>());
        _ = ask!(self.nc_inq_var(ncid, varid, no.cast(), &mut xtype, no, no, no));
        // SAFETY: promised by the caller.
        unsafe { (self.c.nc_put_att)(ncid, varid, name.as_ptr(), xtype, 1, value) }
    }

    pub fn rename_attribute(
        &self,
        ncid: c_int,
        varid: c_int,
        old: &CStr,
        new: &CStr,
    ) -> Result<()> {
        ask!(self.nc_rename_att(ncid, varid, old.as_ptr(), new.as_ptr()))
    }

    pub fn variable_name(&self, ncid: c_int, varid: c_int) -> Result<CString> {
        let (mut name, no) = ([0u8; NAME_BYTES], null_mut());
        ask!(self.nc_inq_var(ncid, varid, name.as_mut_ptr().cast(), no, no, no, no))?;
        Ok(CStr::from_bytes_until_nul(&name).map(CString::from).unwrap_or_default())
    }

    pub fn dimension_named(&self, ncid: c_int, name: &CStr) -> Option<c_int> {
        let mut dimid = 0;
        ask!(self.nc_inq_dimid(ncid, name.as_ptr(), &mut dimid)).ok().map(|()| dimid)
    }

    pub fn variable_named(&self, ncid: c_int, name: &CStr) -> Option<c_int> {
        let mut varid = 0;
        ask!(self.nc_inq_varid(ncid, name.as_ptr(), &mut varid)).ok().map(|()| varid)
    }

    /// A variable's name in HDF5. It has another there if its own is that of a dimension, unless it is
    /// that dimension's coordinate variable.
    pub fn link_name(&self, ncid: c_int, varid: c_int) -> Result<CString> {
        let (name, variable) =
            (self.variable_name(ncid, varid)?, self.variable(ncid, varid, true)?);
        let namesake = self.dimension_named(ncid, &name);
        if namesake.is_none() || namesake.as_ref() == variable.dimids.first() {
            return Ok(name);
        }
        Ok(CString::new([b"_nc4_non_coord_", name.as_bytes()].concat()).unwrap_or_default())
    }
}
