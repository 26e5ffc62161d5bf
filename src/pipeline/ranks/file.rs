//! A file that all ranks share, and one call on it.

use crate::disk::DiskFile;
use crate::gpu::CufilePolicy;
use crate::model::{Direction, Plan};
use crate::native::Io;
use crate::native::mpi::{Comm, MpiFile};
use crate::note::Note;
use crate::pipeline::transfer::{CallerBuffer, Transfer};
use crate::store::hdf5_mpi::MpiStore;
use crate::sys::file::is_local;
use crate::sys::library_lock::LibraryLock;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// [`SharedFile::read_cost`] on a local file system, and on one where a read may wait for a server.
pub(super) const LEAST_READ_COST: usize = 8 << 10;
const REMOTE_READ_COST: usize = 128 << 10;

pub struct SharedFile {
    pub mpi: Arc<MpiFile>,
    /// HDF5's.
    pub(super) number: u64,
    /// Absolute, since the descriptor for cuFile is opened at the first device transfer.
    path: Option<PathBuf>,
    policy: CufilePolicy,
    disk: OnceLock<Option<Arc<DiskFile>>>,
    /// `disk` has been written since the last [`Self::publish_writes`].
    is_disk_dirty: AtomicBool,
    is_local: OnceLock<bool>,
}

impl SharedFile {
    pub fn new(
        mpi: Arc<MpiFile>,
        number: u64,
        path: Option<PathBuf>,
        policy: CufilePolicy,
    ) -> Self {
        let (disk, is_disk_dirty, is_local) = Default::default();
        Self { mpi, number, path, policy, disk, is_disk_dirty, is_local }
    }

    /// So many more bytes in one read take about as long as another read.
    pub(super) fn read_cost(&self) -> usize {
        let is_local = self.is_local.get_or_init(|| self.path.as_deref().is_some_and(is_local));
        if *is_local { LEAST_READ_COST } else { REMOTE_READ_COST }
    }

    /// The file as cuFile needs it.
    pub(super) fn disk(&self) -> Result<&Arc<DiskFile>, Note> {
        let open = || {
            let (path, writable) = (self.path.as_ref()?, self.mpi.writable);
            let file = std::fs::File::options().read(true).write(writable).open(path).ok()?;
            DiskFile::new(file, path, writable, self.policy, None).ok()
        };
        let disk = self.disk.get_or_init(open).as_ref();
        disk.ok_or(Note::NameOfMpiIo)
    }

    /// Call for each write to [`Self::disk`].
    pub(super) fn note_disk_write(&self) {
        self.is_disk_dirty.store(true, Relaxed);
    }

    /// Makes the sync with which HDF5 ends a collective write, if this file needs one. All ranks
    /// call it after values have been written without HDF5, whether or not they had any.
    pub(super) fn publish_writes(&self) {
        if !self.mpi.needs_sync {
            return;
        }
        // MPI-IO syncs only its own descriptor, and ROMIO not even that if it has written nothing.
        if self.is_disk_dirty.swap(false, Relaxed)
            && let Ok(disk) = self.disk()
        {
            disk.device.sync().unwrap_or_else(|error| self.mpi.fail(error));
        }
        self.mpi.sync();
    }
}

/// The values that this rank moves, which lie within the dataset. The conversion does not swap.
pub struct RankValues<'a, 'b> {
    pub transfer: Transfer<'a>,
    pub user: &'a mut CallerBuffer<'b>,
    /// libnetcdf's call to HDF5 is for just this slab.
    pub is_selected: bool,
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

impl<'a> SharedCall<'a> {
    pub fn store(self, plan: &'a Plan) -> MpiStore<'a> {
        MpiStore { file: &self.file.mpi, dataset: self.io.dataset, plan }
    }
}
