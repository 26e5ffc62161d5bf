//! A file that all ranks share, and one call on it.

use crate::driver::DiskFile;
use crate::gpu::CufilePolicy;
use crate::model::Direction;
use crate::native::Io;
use crate::native::mpi::{Comm, MpiFile};
use crate::sys::library_lock::LibraryLock;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub struct SharedFile {
    pub mpi: Arc<MpiFile>,
    /// HDF5's.
    pub(super) number: u64,
    /// Absolute, since the descriptor for cuFile is opened at the first device transfer.
    path: Option<PathBuf>,
    policy: CufilePolicy,
    disk: OnceLock<Option<Arc<DiskFile>>>,
}

impl SharedFile {
    pub fn new(
        mpi: Arc<MpiFile>,
        number: u64,
        path: Option<PathBuf>,
        policy: CufilePolicy,
    ) -> Self {
        Self { mpi, number, path, policy, disk: OnceLock::new() }
    }

    /// The file as cuFile needs it. The error is a note for the report.
    pub(super) fn disk(&self) -> Result<&Arc<DiskFile>, &'static str> {
        let open = || {
            let (path, writable) = (self.path.as_ref()?, self.mpi.writable);
            let file = std::fs::File::options().read(true).write(writable).open(path).ok()?;
            DiskFile::new(file, path, writable, self.policy, false).ok()
        };
        let disk = self.disk.get_or_init(open).as_ref();
        disk.ok_or("only MPI-IO can open the file by this name; leave out its prefix")
    }
}

#[derive(Clone, Copy)]
pub struct SharedCall<'a> {
    pub lock: &'a LibraryLock,
    pub file: &'a SharedFile,
    pub io: &'a Io,
    pub direction: Direction,
    /// If the call is collective.
    pub comm: Option<&'a Comm>,
}
