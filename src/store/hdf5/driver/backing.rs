//! What lies behind one of HDF5's handles: an open file, or nothing while the handle is asleep.

use crate::disk::DiskFile;
use crate::error::{Error, ErrorKind, Result};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

static GENERATION: AtomicU64 = AtomicU64::new(0);

/// No file that HDF5 has now, awake or asleep, will serve another open. It is for an event that may have
/// left some of them unlike a new open, where we cannot tell which.
pub fn distrust_open_files() {
    GENERATION.fetch_add(1, Relaxed);
}

pub(super) struct Backing {
    file: RwLock<Option<Arc<DiskFile>>>,
    /// The end of the file's space, while there is no file to ask.
    pub end_while_asleep: AtomicU64,
    /// HDF5 has asked for a lock, and has not given it up.
    pub is_locked: AtomicBool,
    /// HDF5 has found this file for another open, which may still be using it.
    pub is_shared: AtomicBool,
    pub is_closed: AtomicBool,
    pub has_slept: AtomicBool,
    /// How much HDF5 has read into memory of its own.
    pub metadata_bytes: AtomicUsize,
    pub value_bytes: AtomicUsize,
    generation: u64,
}

impl Backing {
    pub fn new(file: Arc<DiskFile>) -> Self {
        Self {
            file: RwLock::new(Some(file)),
            end_while_asleep: AtomicU64::new(0),
            is_locked: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            has_slept: AtomicBool::new(false),
            metadata_bytes: AtomicUsize::new(0),
            value_bytes: AtomicUsize::new(0),
            generation: GENERATION.load(Relaxed),
        }
    }

    /// None while it is asleep.
    #[inline]
    pub fn with_file<R>(&self, look: impl FnOnce(&Arc<DiskFile>) -> R) -> Option<R> {
        self.file.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(look)
    }

    /// An error while it is asleep.
    pub fn file(&self) -> Result<Arc<DiskFile>> {
        self.with_file(Arc::clone).ok_or(Error::new(ErrorKind::File))
    }

    pub fn set_file(&self, file: Option<Arc<DiskFile>>) {
        *self.file.write().unwrap_or_else(PoisonError::into_inner) = file;
    }

    /// Whether HDF5 still has the file, for one user, and as a new open would make it.
    pub fn is_trusted(&self) -> bool {
        self.generation == GENERATION.load(Relaxed)
            && !self.is_shared.load(Relaxed)
            && !self.is_closed.load(Relaxed)
    }
}
