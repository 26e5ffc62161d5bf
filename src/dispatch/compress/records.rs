//! Adding records as a classic file does.

use super::fill::{put_everywhere, with_other_fill};
use super::state::with_compression;
use super::storage;
use crate::dispatch::call::Call;
use crate::dispatch::interception::file_key;
use crate::dispatch::routes::gds;
use crate::dispatch::session::{self, compression::AsClassic};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Direction;
use crate::native::netcdf::VariableInfo;
use crate::sys::library_lock::LibraryLock;

/// Call before a put or get on a file of the gds route.
pub fn before_transfer(lock: &LibraryLock, call: &Call) -> Result<()> {
    let mut files = session::get(lock).files.borrow_mut();
    let file = files.get(file_key(call.stack, call.ncid)).filter(|file| file.compression.is_some());
    let Some(file) = file else { return Ok(()) };
    // Without the classic model, the call leaves define mode by itself.
    let is_classic_model = file.format.is_classic_model();
    let may_end_definitions = file.may_be_in_define_mode && !is_classic_model;
    let info = file.var(call.ncid, call.varid).ok().map(|var| var.info.clone());
    drop(files);
    let outcome = with_compression(lock, call.stack, call.ncid, |compression, _| {
        if may_end_definitions {
            _ = storage::decide(&call.stack.netcdf, call.ncid, compression);
        }
        let info = info.filter(|info| info.has_records && call.direction == Direction::Put);
        match compression.as_classic.as_mut().zip(info) {
            Some((classic, _)) if classic.is_in_define_mode && is_classic_model => Ok(()),
            Some((classic, info)) => add_records(lock, call, &info, classic),
            None => Ok(()),
        }
    });
    outcome.unwrap_or(Ok(()))
}

fn add_records(
    lock: &LibraryLock,
    call: &Call,
    info: &VariableInfo,
    classic: &mut AsClassic,
) -> Result<()> {
    let (stack, netcdf) = (call.stack, &call.stack.netcdf);
    let Some((records, is_empty)) = records_after(call, info).filter(|it| it.0 > classic.records)
    else {
        return Ok(());
    };
    let to_refill = match &mut classic.to_refill {
        Some(known) => known,
        unknown => {
            let mut found = with_other_fill(netcdf, call.ncid, 0..netcdf.overview(call.ncid)?.0)?;
            found.retain(|(info, _)| info.has_records);
            unknown.insert(found)
        }
    };
    if !is_empty && (to_refill.is_empty() || !classic.is_filling) {
        return Ok(());
    }
    gds::sync_extents(lock, &mut session::get(lock).files.borrow_mut());
    let new = netcdf.shape(info)?[0]..records;
    classic.records = records;
    // netCDF-4 adds no record for a put of no value.
    if is_empty && !new.is_empty() {
        put_everywhere(lock, stack, info, &netcdf.fill_value(info, false), records - 1..records)?;
    }
    let mut to_refill = to_refill.iter().filter(|_| classic.is_filling && !new.is_empty());
    to_refill.try_for_each(|(info, fill)| put_everywhere(lock, stack, info, fill, new.clone()))
}

/// The records that a classic file has at least after a put, and whether that has no value. None if it
/// would refuse the put.
fn records_after(call: &Call, info: &VariableInfo) -> Option<(usize, bool)> {
    // A call that gives no counts adds no record.
    let unknown = || Err(Error::new(ErrorKind::Invalid));
    let slab = call.request(info, unknown).ok()?;
    call.check_type(info).and_then(|()| slab.check(&info.limits)).ok()?;
    let records = &slab.axes[0];
    let is_plain = !slab.mapped && slab.axes.iter().all(|axis| axis.stride == 1);
    match slab.is_empty() {
        _ if records.start > u32::MAX as usize => None,
        true => is_plain.then_some((records.start + records.count, true)),
        false => Some((records.last() + 1, false)),
    }
}
