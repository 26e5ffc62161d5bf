//! Fill values, as a classic file has them.
//!
//! There, whatever is created is filled with the `_FillValue` of that moment, which may change at any
//! time. An HDF5 dataset has one fill value for life. Where the two differ, we put the fill ourselves.

use crate::dispatch::call::Call;
use crate::dispatch::routes::gds;
use crate::error::Result;
use crate::model::Dims;
use crate::native::Stack;
use crate::native::netcdf::{Netcdf, VariableInfo};
use crate::sys::library_lock::LibraryLock;
use std::ffi::c_int;
use std::ops::Range;

/// Those of some variables whose datasets have another fill value than a classic file would, each
/// with the classic one.
pub fn with_other_fill(
    netcdf: &Netcdf,
    ncid: c_int,
    varids: Range<c_int>,
) -> Result<Vec<(VariableInfo, Vec<u8>)>> {
    let (mut found, mut dimensions) = (Vec::new(), Default::default());
    for varid in varids {
        let info = netcdf.variable_among(&mut dimensions, ncid, varid, true, false)?;
        let classic =
            netcdf.classic_fill(&info).filter(|fill| *fill != netcdf.fill_value(&info, false));
        found.extend(classic.map(|fill| (info, fill)));
    }
    Ok(found)
}

/// Puts one `value` all over some `records` of a variable, or all over one that has none.
pub fn put_everywhere(
    lock: &LibraryLock,
    stack: &'static Stack,
    info: &VariableInfo,
    value: &[u8],
    records: Range<usize>,
) -> Result<()> {
    let (mut start, mut count) = (Dims::from_elem(0, info.rank()), info.limits.clone());
    if info.has_records {
        (start[0], count[0]) = (records.start, records.len());
    }
    Call::of_one_value(stack, info, (&start, &count), value, |call| {
        gds::transfer(&mut lock.held_throughout(), call, None).map(drop)
    })
}
