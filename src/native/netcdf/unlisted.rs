//! Taking an open netCDF-4 file out of libnetcdf's list of files, and putting it back.
//!
//! An ncid is a place in that list. So to every caller, however it reaches libnetcdf, a file that is not
//! listed is closed: its ids are bad, and the next open gets its place.

use super::Netcdf;
use crate::error::{Error, Result, code};
use std::ffi::{c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::ptr::{NonNull, null_mut};

const KNOWN_VERSIONS: RangeInclusive<(u32, u32)> = (4, 7)..=(4, 10);

/// The start of libnetcdf's record of any open file.
#[repr(C)]
struct OpenFile {
    ncid: c_int,
    inner_ncid: c_int,
    dispatch: *const c_void,
    netcdf4: *mut ObjectHeader,
}

/// The start of its record of a netCDF-4 file, from 4.8 on.
#[repr(C)]
struct ObjectHeader {
    kind: c_int,
    name: *const c_char,
    id: c_int,
}

/// A file that libnetcdf has open, but has no ncid for. It is leaked if it is merely dropped.
pub struct Unlisted(NonNull<OpenFile>);

// SAFETY: nothing else leads to the record, and libnetcdf ties it to no thread.
unsafe impl Send for Unlisted {}

/// What `nc_set_chunk_cache` has set. An open gives it to each of the file's variables.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct DefaultCache {
    bytes: usize,
    pub slots: usize,
    preemption_bits: u32,
}

impl Netcdf {
    /// `ncid` is that of a netCDF-4 file. None if libnetcdf's records are not as we know them.
    pub fn unlist(&self, ncid: c_int) -> Option<Unlisted> {
        let remove = self.c.add_to_NCList.and(self.c.del_from_NCList)?;
        let record = self.record_of(ncid).filter(|_| KNOWN_VERSIONS.contains(&self.version()))?;
        // SAFETY: these versions have this layout, and the function takes such a record.
        unsafe {
            let open = record.cast::<OpenFile>();
            (open.as_ref().ncid == ncid && !open.as_ref().netcdf4.is_null()).then(|| {
                remove(record.as_ptr());
                Unlisted(open)
            })
        }
    }

    /// Gives the file the ncid that an open would get, unless there is none left.
    pub fn relist(&self, file: Unlisted) -> std::result::Result<c_int, Unlisted> {
        let (Some(add), open) = (self.c.add_to_NCList, file.0.as_ptr()) else { return Err(file) };
        // SAFETY: `unlist` has checked the layout, and the file has stayed open.
        unsafe {
            let old = (*open).ncid;
            if add(open.cast()) != code::NOERR {
                return Err(file);
            }
            let new = (*open).ncid;
            // Some versions keep copies of the ncid. The ids of groups are made from it at each call.
            let in_header = (self.version() >= (4, 8)).then(|| &raw mut (*(*open).netcdf4).id);
            for copy in in_header.into_iter().chain([&raw mut (*open).inner_ncid]) {
                if *copy == old {
                    *copy = new;
                }
            }
            Ok(new)
        }
    }

    pub fn default_cache(&self) -> Result<DefaultCache> {
        let (mut bytes, mut slots, mut preemption) = (0, 0, 0.0);
        ask!(self.nc_get_chunk_cache(&mut bytes, &mut slots, &mut preemption))?;
        Ok(DefaultCache { bytes, slots, preemption_bits: preemption.to_bits() })
    }

    /// How many groups, variables, dimensions and types there are in a group and below it.
    pub fn count_objects(&self, group: c_int) -> Result<usize> {
        let (mut count, mut groups) = (0, vec![group]);
        while let Some(group) = groups.pop() {
            let (mut dimensions, mut variables, mut types) = (0, 0, 0);
            ask!(self.nc_inq(group, &mut dimensions, &mut variables, null_mut(), null_mut()))?;
            ask!(self.nc_inq_typeids(group, &mut types, null_mut()))?;
            count += 1 + dimensions as usize + variables as usize + types as usize;
            groups.extend(Self::ids(|count, ids| ask!(self.nc_inq_grps(group, count, ids)))?);
        }
        Ok(count)
    }
}
