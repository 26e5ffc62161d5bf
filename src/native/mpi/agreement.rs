//! Whether the ranks agree on something, before they have a file in common.
//!
//! Only a file shows us `MPI_BYTE` in any MPI. Splitting the communicator needs no constant at all.

use super::{Abi, running};
use crate::native::{Library, functions};
use std::ffi::c_int;

functions!(Functions {
    MPI_Comm_split(usize, c_int, c_int, *mut usize) -> c_int,
    MPI_Comm_free(*mut usize) -> c_int,
    MPI_Comm_rank(usize, *mut c_int) -> c_int,
    MPI_Comm_size(usize, *mut c_int) -> c_int,
    ;
    MPI_Comm_f2c(c_int) -> usize,
    MPI_Comm_fromint(c_int) -> usize,
});

/// The communicator that the program has passed to a create or open.
#[derive(Clone, Copy)]
pub struct Ranks {
    handle: usize,
    is_fortrans: bool,
}

/// Not all ranks have made the same choice.
pub struct Disagreement {
    /// This rank is the first of those that have made its choice.
    pub is_spokesman: bool,
}

impl Ranks {
    /// # Safety
    /// `handle` is a communicator or `MPI_COMM_NULL`, for as long as this is used.
    pub unsafe fn new(handle: usize, is_fortrans: bool) -> Self {
        Self { handle, is_fortrans }
    }

    /// Collective. If MPI cannot be asked, it is for libnetcdf to say what is wrong.
    pub fn disagreement(self, library: &Library, choice: u8) -> Option<Disagreement> {
        let mpi = running(library).and_then(|_| Functions::load(library).ok())?;
        let (mut alike, mut all, mut rank, mut group) = (0, 0, 0, 0);
        // SAFETY: the program's communicator, and room for the answers.
        unsafe {
            // An MPI whose handles are integers may have no function to convert them.
            let convert = mpi.MPI_Comm_f2c.or(mpi.MPI_Comm_fromint).filter(|_| self.is_fortrans);
            let comm = convert.map_or(self.handle, |convert| convert(self.handle as c_int));
            if Abi::of(library).is_some_and(|abi| abi.is_null(comm))
                || (mpi.MPI_Comm_split)(comm, choice.into(), 0, &mut group) != 0
            {
                return None;
            }
            (mpi.MPI_Comm_size)(comm, &mut all);
            (mpi.MPI_Comm_size)(group, &mut alike);
            (mpi.MPI_Comm_rank)(group, &mut rank);
            (mpi.MPI_Comm_free)(&mut group);
        }
        (alike != all).then_some(Disagreement { is_spokesman: rank == 0 })
    }
}
