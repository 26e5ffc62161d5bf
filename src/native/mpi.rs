//! The little that we need of MPI, for MPICH's ABI and Open MPI's alike.
//!
//! A communicator is an `int` in one and a pointer in the other. Both travel in one register, and
//! both fit in a zeroed `usize` on a little-endian machine.

use super::{Library, functions};
use crate::error::{Error, Result, code};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

type Delete = extern "C" fn(usize, c_int, *mut c_void, *mut c_void) -> c_int;
type Copy = extern "C" fn(usize, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;

functions!(Functions {
    PMPI_Initialized(*mut c_int) -> c_int,
    PMPI_Finalized(*mut c_int) -> c_int,
    PMPI_Barrier(usize) -> c_int,
    PMPI_Comm_dup(usize, *mut usize) -> c_int,
    PMPI_Comm_free(*mut usize) -> c_int,
    PMPI_Comm_rank(usize, *mut c_int) -> c_int,
    PMPI_Comm_create_keyval(Copy, Delete, *mut c_int, *mut c_void) -> c_int,
    PMPI_Comm_set_attr(usize, c_int, *mut c_void) -> c_int,
    ;
    PMPI_Comm_f2c(c_int) -> usize,
    MPI_Abi_get_version(*mut c_int, *mut c_int) -> c_int,
});

const MPICH_COMM_SELF: usize = 0x4400_0001;
/// In the ABI of the MPI 5 standard.
const STANDARD_COMM_SELF: usize = 0x102;

/// A communicator as the caller of `nc_create_par` or its Fortran form passed it.
#[derive(Clone, Copy)]
pub enum CommArg {
    C(usize),
    Fortran(c_int),
}

/// Our own duplicate of a file's communicator.
pub struct Comm {
    mpi: Functions,
    handle: usize,
    pub rank: c_int,
}

/// MPI, if `library` uses one and it is between `MPI_Init` and `MPI_Finalize`.
fn running(library: &Library) -> Option<Functions> {
    let mpi = Functions::load(library).ok()?;
    let (mut started, mut ended) = (0, 0);
    // SAFETY: both may be called at any time.
    unsafe {
        (mpi.PMPI_Initialized)(&mut started);
        (mpi.PMPI_Finalized)(&mut ended);
    }
    (started != 0 && ended == 0).then_some(mpi)
}

impl Comm {
    /// Collective.
    pub fn duplicate(library: &Library, comm: CommArg) -> Result<Self> {
        let failed = || Error::because(code::ENOPAR, "cannot use MPI; call MPI_Init before netCDF");
        let mpi = running(library).ok_or_else(failed)?;
        let (mut handle, mut rank) = (0, 0);
        // SAFETY: libnetcdf has just accepted this communicator. MPICH's two forms are the same.
        let status = unsafe {
            let comm = match comm {
                CommArg::C(comm) => comm,
                CommArg::Fortran(comm) => {
                    mpi.PMPI_Comm_f2c.map_or(comm as usize, |to_c| to_c(comm))
                }
            };
            (mpi.PMPI_Comm_rank)(comm, &mut rank) | (mpi.PMPI_Comm_dup)(comm, &mut handle)
        };
        if status == 0 { Ok(Self { mpi, handle, rank }) } else { Err(failed()) }
    }

    pub fn barrier(&self) {
        // SAFETY: our own communicator.
        unsafe { (self.mpi.PMPI_Barrier)(self.handle) };
    }

    /// Collective, which is why dropping does not do it.
    pub fn free(mut self) {
        // SAFETY: our own communicator, which is not used again.
        unsafe { (self.mpi.PMPI_Comm_free)(&mut self.handle) };
    }
}

/// Has `callback` run at the start of `MPI_Finalize`, from C or Fortran. False if MPI is not running.
///
/// Parallel HDF5 closes every file there, serial ones too, from an attribute of `MPI_COMM_SELF`.
/// Attributes are deleted last first, so one that is set later gets in ahead of it.
pub fn at_finalize(library: &Library, callback: Delete) -> bool {
    extern "C" fn no_copy(
        _: usize,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes a place for the flag.
        unsafe { copied.write(0) };
        0
    }
    let Some(mpi) = running(library) else { return false };
    // A program that names MPI_COMM_SELF may hold the live copy of Open MPI's object.
    let open_mpi =
        [Library::global(), *library].iter().find_map(|l| l.symbol("ompi_mpi_comm_self"));
    let (mut key, mut major, mut minor) = (0, -1, -1);
    // SAFETY: the callbacks have MPI's signatures, and this library is never unloaded.
    unsafe {
        if let Some(get) = mpi.MPI_Abi_get_version {
            get(&mut major, &mut minor);
        }
        let constant = if major > 0 { STANDARD_COMM_SELF } else { MPICH_COMM_SELF };
        let own = open_mpi.map_or(constant, |object| object.as_ptr() as usize);
        (mpi.PMPI_Comm_create_keyval)(no_copy, callback, &mut key, null_mut()) == 0
            && (mpi.PMPI_Comm_set_attr)(own, key, null_mut()) == 0
    }
}
