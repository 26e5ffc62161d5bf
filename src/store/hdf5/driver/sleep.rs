//! A read-only file that stays open in HDF5 while we hold no descriptor and no lock.
//!
//! A handle that is asleep equals no other, so HDF5 opens, creates and locks that file, or a new one with
//! the same inode, as if it had been closed.

use super::backing::Backing;
use super::{callbacks, sharing};
use crate::disk::{DiskFile, Stamp};
use crate::gpu::CufilePolicy;
use crate::native::hdf5::Hdf5;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What libnetcdf and HDF5 make of a byte of metadata takes up to so many. The worst are short attributes,
/// and the nodes of a chunk index, whose keys have room for 33 dimensions.
const METADATA_GROWTH: usize = 13;
/// The same for strings and large attributes.
const VALUE_GROWTH: usize = 3;

/// A file that can be put to sleep, or is asleep.
pub struct Sleeper {
    hdf5: &'static Hdf5,
    backing: Arc<Backing>,
    /// The address of HDF5's handle.
    handle: usize,
    stamp: Stamp,
}

impl Sleeper {
    /// None unless the file is read-only, has one user, and had settled before it was opened.
    pub fn of(hdf5: &'static Hdf5, disk: &Arc<DiskFile>) -> Option<Self> {
        let stamp = disk.stamp()?;
        let (backing, handle) = sharing::handle_of(hdf5.stack, disk)?;
        backing.is_trusted().then_some(Self { hdf5, backing, handle, stamp })
    }

    /// An upper estimate of the memory that holds what HDF5 has read from the file.
    pub fn bytes_for_contents(&self) -> usize {
        self.backing.metadata_bytes.load(Relaxed) * METADATA_GROWTH
            + self.backing.value_bytes.load(Relaxed) * VALUE_GROWTH
    }

    /// Whether the file system would show a change. The first answer may have to come from a server.
    pub fn has_true_times(&self) -> bool {
        self.backing.has_slept.load(Relaxed)
            || self.backing.file().is_ok_and(|it| it.has_true_times())
    }

    /// Closes the file as HDF5 would.
    pub fn fall_asleep(&self) {
        if let Ok(file) = self.backing.file() {
            self.backing.end_while_asleep.store(file.allocated(), Relaxed);
            self.backing.has_slept.store(true, Relaxed);
            self.backing.set_file(None);
            // It is read-only, so it has nothing to lose.
            let _ = callbacks::close_file(&file);
        }
    }

    /// False once it can never be woken.
    pub fn is_trusted(&self) -> bool {
        self.backing.is_trusted()
    }

    /// Whether HDF5 has closed it by itself, as it does when it shuts down.
    pub fn is_gone(&self) -> bool {
        self.backing.is_closed.load(Relaxed)
    }

    /// Opens and locks `name` as HDF5 would. None if that fails, if it is not the same file unchanged,
    /// or if HDF5 would have given a new open some other state of it to share.
    pub fn wake(&self, name: &CStr, policy: CufilePolicy) -> Option<Arc<DiskFile>> {
        if !self.is_trusted() || sharing::would_be_shared(self.hdf5, name) {
            return None;
        }
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        let file = std::fs::File::open(path).ok()?;
        // The lock comes first, so that no writer gets in after the look at the stamp.
        if self.backing.is_locked.load(Relaxed) && !callbacks::flock(&file, libc::LOCK_SH) {
            return None;
        }
        let disk = callbacks::disk_file(file, path, false, policy, true).ok()?;
        (disk.stamp() == Some(self.stamp)).then_some(())?;
        disk.set_allocated(self.backing.end_while_asleep.load(Relaxed));
        self.backing.set_file(Some(disk.clone()));
        sharing::note_our_file(self.hdf5.stack, &disk, self.handle);
        Some(disk)
    }
}
