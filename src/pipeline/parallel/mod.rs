//! The data path of a file that all ranks share. Every call is complete when it returns.
//!
//! In a collective call, what a rank does next follows only from values that all ranks have. A rank
//! on which something fails goes on with nothing to give, so no other is left waiting for it.
//! Imports point down the list below.

// A variable with filters that we run.
mod get;
mod put;

mod encoder;
mod stored;

// Any other variable.
mod through_hdf5;

mod direct;

// What the ranks agree on, and send each other.
mod parcels;
mod schedule;

mod datasets;
mod file;

pub use datasets::{forget_all, forget_chunks, forget_dataset, note_header};
pub use file::SharedFile;

use super::transfer::{CallerBuffer, Transfer};
use crate::error::Result;
use crate::model::{Direction, Plan, RangeStatus};
use crate::native::netcdf::{Netcdf, VariableInfo};
use crate::native::{Io, Unsupported};
use crate::sys::library_lock::LibraryLock;
use file::SharedCall;

/// The values that this rank moves, which lie within the dataset. The conversion does not swap.
pub struct RankValues<'a, 'b> {
    pub transfer: Transfer<'a>,
    pub user: &'a mut CallerBuffer<'b>,
    /// libnetcdf's call to HDF5 is for just this slab.
    pub is_selected: bool,
}

/// Does the work of `io`, which libnetcdf may have asked for with other values than the caller's.
pub fn transfer(
    lock: &LibraryLock,
    file: &SharedFile,
    netcdf: &Netcdf,
    info: &VariableInfo,
    (direction, io): (Direction, &Io),
    values: Option<RankValues>,
) -> Result<RangeStatus> {
    let comm = io.is_collective().then_some(&file.mpi.comm);
    let call = SharedCall { lock, file, io, direction, comm };
    let plan = datasets::plan(call, netcdf, info);
    let plan: std::result::Result<&Plan, Unsupported> = match plan.as_deref() {
        _ if direction == Direction::Put && !file.mpi.writable => Err(Unsupported::READ_ONLY),
        Ok(plan) if !plan.filters.is_empty() => match (direction, comm) {
            (Direction::Put, None) => Err(Unsupported::INDEPENDENT),
            (Direction::Put, Some(comm)) => return put::put(call, comm, plan, values),
            (Direction::Get, _) => return get::get(call, plan, values),
        },
        plan => plan.map_err(|why| *why),
    };
    if direction == Direction::Put {
        forget_chunks(lock, io.dataset);
    }
    through_hdf5::transfer(call, info.element, plan, values)
}
