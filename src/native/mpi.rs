//! The little that we need of MPI, whichever MPI it is.
//!
//! A communicator is an `int` in some and a pointer in others. Both travel in one register, and
//! both fit in a zeroed `usize` on a little-endian machine. So we can pass on the handles that we
//! are given to any MPI. The value of `MPI_COMM_SELF` is fixed by each MPI's header, and we use it only with
//! an MPI that we recognise.

mod agreement;
mod comm;
mod file;
mod lengths;

pub use agreement::Ranks;
pub use comm::Comm;
pub use file::{MpiFile, has_files};
pub use lengths::{hook_reductions, without_other_ranks};

use super::{Library, functions};
use crate::error::{Error, ErrorKind};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

type Delete = extern "C" fn(usize, c_int, *mut c_void, *mut c_void) -> c_int;
type Copy = extern "C" fn(usize, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;

functions!(Functions {
    PMPI_Initialized(*mut c_int) -> c_int,
    PMPI_Finalized(*mut c_int) -> c_int,
    PMPI_Comm_create_keyval(Copy, Delete, *mut c_int, *mut c_void) -> c_int,
    PMPI_Comm_set_attr(usize, c_int, *mut c_void) -> c_int,
    ;
});

// The standard lets both be called before `MPI_Init` and after `MPI_Finalize`.
functions!(Identity {
    ;
    MPI_Abi_get_version(*mut c_int, *mut c_int) -> c_int,
    PMPI_Get_library_version(*mut c_char, *mut c_int) -> c_int,
});

fn lacks(function: &str) -> Error {
    Error::because(
        ErrorKind::Unavailable,
        format!("this MPI has no {function}; use one with MPI 3"),
    )
}

const MPICH_COMM_NULL: u32 = 0x0400_0000;
const MPICH_COMM_SELF: usize = 0x4400_0001;
/// In the ABI of the MPI 5 standard.
const STANDARD_COMM_SELF: usize = 0x102;
const STANDARD_COMM_NULL: usize = 0x100;

/// The families of MPI whose handles we know.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Abi {
    Standard,
    /// Open MPI, and those built from it, such as HPC-X, Spectrum MPI and Fujitsu's.
    OpenMpi {
        comm_self: usize,
        comm_null: usize,
    },
    Mpich,
}

impl Abi {
    fn of(library: &Library) -> Option<Self> {
        // Ask the object that would get the handle: it may wrap an MPI that has other handles.
        let mpi = library.provider("PMPI_Comm_set_attr")?;
        let identity = Identity::load(&mpi).ok()?;
        if identity.has_standard_abi() {
            return Some(Self::Standard);
        }
        // This is an MPI's build for a draft of the standard ABI. It still gives its usual name.
        if Library::named_like("/libmpi_abi.").contains(&mpi) {
            return None;
        }
        // A program that names such a handle may hold the live copy of its object.
        let live = |name| {
            let own = mpi.symbol(name)?;
            Some(Library::global().symbol(name).unwrap_or(own).as_ptr() as usize)
        };
        if let Some(comm_self) = live("ompi_mpi_comm_self") {
            return Some(Self::OpenMpi { comm_self, comm_null: live("ompi_mpi_comm_null")? });
        }
        has_mpich_abi(&identity.version()?).then_some(Self::Mpich)
    }

    fn comm_self(self) -> usize {
        match self {
            Self::Standard => STANDARD_COMM_SELF,
            Self::OpenMpi { comm_self, .. } => comm_self,
            Self::Mpich => MPICH_COMM_SELF,
        }
    }

    fn is_null(self, comm: usize) -> bool {
        match self {
            Self::Standard => comm == STANDARD_COMM_NULL,
            Self::OpenMpi { comm_null, .. } => comm == comm_null,
            Self::Mpich => comm as u32 == MPICH_COMM_NULL,
        }
    }
}

impl Identity {
    fn has_standard_abi(&self) -> bool {
        let (mut major, mut minor) = (-1, -1);
        // SAFETY: two integers for the answer.
        self.MPI_Abi_get_version.is_some_and(|get| unsafe { get(&mut major, &mut minor) } == 0)
            && major == 1
    }

    fn version(&self) -> Option<String> {
        // Only the header has MPI_MAX_LIBRARY_VERSION_STRING. MPICH's 8192 is the largest known.
        let (mut text, mut length) = (vec![0u8; 64 << 10], 0);
        // SAFETY: room for the text, and an integer for its length.
        let status =
            unsafe { self.PMPI_Get_library_version?(text.as_mut_ptr().cast(), &mut length) };
        let text = text.split(|&byte| byte == 0).next().filter(|_| status == 0)?;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}

/// Whether `MPI_Get_library_version` names an MPI with MPICH's handles. Only the first line counts,
/// because a wrapper with handles of its own goes on to quote the MPI under it.
fn has_mpich_abi(version: &str) -> bool {
    let line = version.trim_start().lines().next().unwrap_or_default();
    ["MPICH", "MVAPICH", "Intel(R) MPI", "HPE HMPT"].iter().any(|name| line.starts_with(name))
        || ["CRAY MPICH", "ParaStation MPI"].iter().any(|name| line.contains(name))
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

/// Has `callback` run at the start of `MPI_Finalize`, from C or Fortran. False if MPI is not
/// running, or is one whose handles we do not know.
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
    let Some(abi) = Abi::of(library) else { return false };
    let mut key = 0;
    // SAFETY: the callbacks have MPI's signatures, and this library is never unloaded.
    unsafe {
        (mpi.PMPI_Comm_create_keyval)(no_copy, callback, &mut key, null_mut()) == 0
            && (mpi.PMPI_Comm_set_attr)(abi.comm_self(), key, null_mut()) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::has_mpich_abi;

    #[test]
    fn only_mpichs_family_gets_its_handles() {
        for version in [
            "MPICH Version:      4.3.2\nMPICH Release date: Mon Oct  6",
            "MVAPICH2 Version      :\t2.3.7\n",
            "Intel(R) MPI Library 2021.6 for Linux* OS\n",
            "MPI VERSION    : CRAY MPICH version 7.7.10 (ANL base 3.2)\n",
            "=== ParaStation MPI 5.4.7-1 ===\n",
            "HPE HMPT 2.23  08/26/20 02:59:48-root",
        ] {
            assert!(has_mpich_abi(version), "{version}");
        }
        for version in [
            "HPE MPT 2.23  08/26/20 02:54:49-root",
            "MPIwrapper Version:\t2.2.2\nMPI VERSION    : CRAY MPICH version 7.7.10\n",
            "A new MPI, faster than MPICH",
            "",
        ] {
            assert!(!has_mpich_abi(version), "{version}");
        }
    }
}
