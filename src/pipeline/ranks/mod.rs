//! The data path of a file that all ranks share. Every call is complete when it returns.
//!
//! In a collective call, what a rank does next follows only from values that all ranks have. A rank
//! on which something fails goes on with nothing to give, so no other is left waiting for it.
//! Imports point down the list below.

// A variable with filters that we run.
mod get;
mod put;

mod encoder;

// Any other variable.
mod through_hdf5;

mod direct;
mod sparse;

// What the ranks agree on, and send each other.
mod parcels;
mod schedule;

mod datasets;

mod cache_model;
mod file;

pub use datasets::{forget_all, forget_chunks, forget_dataset, note_header};
pub use file::{RankValues, SharedFile};

use crate::error::{Error, Result};
use crate::model::{Direction, RangeStatus};
use crate::native::Io;
use crate::native::netcdf::{Netcdf, VariableInfo};
use crate::note::Note;
use crate::sys::library_lock::LibraryLock;
use datasets::SharedVariable;
use file::SharedCall;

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
    let variable = datasets::variable(call, netcdf, info);
    let unfiltered: std::result::Result<&SharedVariable, Note> = match &variable {
        _ if direction == Direction::Put && !file.mpi.writable => Err(Note::ReadOnly),
        Ok(variable) if !variable.plan.filters.is_empty() => match (direction, comm) {
            (Direction::Put, None) => Err(Note::IndependentPut),
            (Direction::Put, Some(comm)) => return put::put(call, comm, &variable.plan, values),
            (Direction::Get, _) => return get::get(call, variable, values),
        },
        Ok(variable) => Ok(variable),
        Err(why) => Err(why.clone()),
    };
    if direction == Direction::Put {
        forget_chunks(lock, io.dataset);
    }
    let is_filtered = matches!(
        unfiltered,
        Err(Note::IndependentPut | Note::FilterOfParallelHdf5 | Note::HugeChunks)
    );
    let status = through_hdf5::transfer(call, info.element, unfiltered, values);
    match status {
        // HDF5 takes such a put only from a communicator of one rank.
        Err(error) if is_filtered && direction == Direction::Put && comm.is_none() => {
            Err(Error::because(
                error.kind,
                "a put to a compressed variable of a shared file must be collective; call \
                 nc_var_par_access with NC_COLLECTIVE, and make the put on every rank",
            ))
        }
        _ => status,
    }
}
