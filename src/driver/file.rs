//! One open file: its descriptor, its size, and whether it can still be written.

use super::claim::Claims;
use super::recovery::State;
use super::{Access, Claim, Overwrite};
use crate::error::{Error, Result, code, printable};
use crate::gpu::{CufilePolicy, DeviceFile};
use crate::sys::lock;
use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

/// Device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u64, u64);

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

static OPEN: Mutex<Vec<Weak<DiskFile>>> = Mutex::new(Vec::new());

pub struct DiskFile {
    pub id: FileId,
    /// Declared before the file whose descriptor it borrows.
    pub device: DeviceFile,
    pub(super) file: File,
    descriptor: c_int,
    name: String,
    /// A failed write rolls the file back, and is hidden from HDF5.
    recovers: bool,
    /// The end of the space that HDF5 has handed out.
    allocated: AtomicU64,
    len: AtomicU64,
    /// HDF5 asked for a shorter file, which must wait until the metadata on disk agrees.
    shrink: AtomicBool,
    /// The state is not `Live`. Every call asks, so it takes no lock.
    troubled: AtomicBool,
    explained: AtomicBool,
    /// The descriptor, and so the lock, is shared with a parent process.
    inherited: AtomicBool,
    closed: AtomicBool,
    state: RwLock<State>,
    pub(super) claims: Claims,
}

impl DiskFile {
    pub fn new(
        file: File,
        path: &Path,
        writable: bool,
        policy: CufilePolicy,
        recovers: bool,
    ) -> io::Result<Arc<Self>> {
        let metadata = file.metadata()?;
        let new = Arc::new(Self {
            id: FileId::from(&metadata),
            device: DeviceFile::new(&file, writable, policy),
            descriptor: file.as_raw_fd(),
            file,
            name: printable(path.as_os_str().as_bytes()),
            recovers,
            allocated: AtomicU64::new(0),
            len: AtomicU64::new(metadata.len()),
            shrink: AtomicBool::new(false),
            troubled: AtomicBool::new(false),
            explained: AtomicBool::new(false),
            inherited: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            state: RwLock::new(State::live(if recovers { metadata.len() } else { 0 })),
            claims: Claims::default(),
        });
        let mut open = lock(&OPEN);
        open.retain(|file| file.strong_count() > 0);
        open.push(Arc::downgrade(&new));
        Ok(new)
    }

    /// What `H5Fget_vfd_handle` gives for this file.
    pub fn handle(&self) -> &c_int {
        &self.descriptor
    }

    pub fn with_handle(handle: usize) -> Option<Arc<Self>> {
        let open = lock(&OPEN);
        open.iter()
            .filter_map(Weak::upgrade)
            .find(|file| &raw const file.descriptor as usize == handle)
    }

    pub fn allocated(&self) -> u64 {
        self.allocated.load(Relaxed)
    }

    pub(super) fn set_allocated(&self, end: u64) {
        self.allocated.store(end, Relaxed);
    }

    pub(super) fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    /// Reserves `len` bytes for a transfer. Waits for earlier transfers that it conflicts with.
    pub fn claim(self: &Arc<Self>, at: u64, len: usize, access: Access) -> Claim {
        let end = at.saturating_add(len as u64);
        if access.write {
            self.len.fetch_max(end, Relaxed);
        }
        Claim::new(self.clone(), at..end, access)
    }

    pub fn wait_for_writes(&self) {
        self.claims.wait_for_writes();
    }

    pub(super) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The error that ended this file's writing, if any. Only the first answer has the cause.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.troubled.load(Relaxed)
            && let State::Failed { error, .. } = &*self.state()
        {
            let explained = self.explained.swap(true, Relaxed);
            return Err(if explained { Error::new(error.code) } else { error.clone() });
        }
        Ok(())
    }

    pub fn has_failed(&self) -> bool {
        self.troubled.load(Relaxed) && matches!(*self.state(), State::Failed { .. })
    }

    /// Accepted data cannot be written. Gives the error to return in the meantime.
    pub fn fail(&self, cause: impl std::fmt::Display) -> Error {
        if !self.recovers {
            return Error::because(code::EHDFERR, format!("cannot write {}: {cause}", self.name));
        }
        let message = format!(
            "cannot write {}: {cause}; it keeps its last synced state, so close it and open it again",
            self.name
        );
        self.state_mut().fail(&self.file, Error::because(code::EHDFERR, message));
        self.troubled.store(true, Relaxed);
        Error::new(code::EHDFERR)
    }

    pub(super) fn write_failed(&self, error: io::Error) -> Error {
        match error.raw_os_error() {
            Some(libc::ENOSPC | libc::EDQUOT) => self.fail(format!("{error}, free some space")),
            Some(libc::EFBIG) => self.fail(format!("{error}, raise the limit (ulimit -f)")),
            _ => self.fail(error),
        }
    }

    pub(super) fn read_failed(&self, error: io::Error) -> Error {
        Error::because(
            code::EHDFERR,
            format!("cannot read {}: {error}; check the file system", self.name),
        )
    }

    /// The result as HDF5 is to see it.
    pub(super) fn excuse(&self, result: Result<()>) -> Result<()> {
        if self.has_failed() { Ok(()) } else { result }
    }

    /// Whether the file reached this far at its last sync.
    pub fn is_synced_at(&self, at: u64) -> bool {
        matches!(*self.state(), State::Live { synced, .. } if at < synced)
    }

    /// Whether so much synced data has been overwritten that it is time to flush the file.
    pub fn needs_checkpoint(&self) -> bool {
        self.state().undo_is_full()
    }

    /// Sets the length, unless the file is not ours to change.
    fn resize(&self, len: u64) -> Result<()> {
        self.len.store(len, Relaxed);
        if self.troubled.load(Relaxed) {
            return Ok(());
        }
        self.file.set_len(len).map_err(|error| self.write_failed(error))
    }

    /// HDF5's truncate: the file must be as long as the space that has been handed out.
    pub(super) fn fit_to_allocation(&self) -> Result<()> {
        self.wait_for_writes();
        self.shrink.store(self.allocated() < self.len(), Relaxed);
        if self.allocated() > self.len() { self.resize(self.allocated()) } else { Ok(()) }
    }

    /// HDF5's flush: the file is consistent, and this is the state to come back to.
    pub(super) fn mark_synced(&self) -> Result<()> {
        self.wait_for_writes();
        let shrink = self.shrink.swap(false, Relaxed) && self.allocated() < self.len();
        let len = if shrink { self.allocated() } else { self.len() };
        if let state @ State::Live { .. } = &mut *self.state_mut() {
            *state = State::live(if self.recovers { len } else { 0 });
        }
        if shrink { self.resize(len) } else { Ok(()) }
    }

    /// Whether HDF5 has closed the file. `H5close` does so without a word to libnetcdf or to us,
    /// and then hands out the same ids again.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub(super) fn close(&self) -> Result<()> {
        self.closed.store(true, Relaxed);
        self.mark_synced()?;
        if let State::Failed { synced, .. } = *self.state()
            && self.file.metadata().is_ok_and(|metadata| synced < metadata.len())
        {
            let _ = self.file.set_len(synced);
        }
        // Network file systems report late write errors at any close, that of a duplicate included.
        // SAFETY: closes only the descriptor that it has just made.
        let late = unsafe {
            let duplicate = libc::dup(self.descriptor);
            (duplicate >= 0 && libc::close(duplicate) != 0).then(io::Error::last_os_error)
        };
        late.map_or(Ok(()), |error| Err(self.write_failed(error)))
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.inherited.load(Relaxed)
    }

    /// In a forked child: leave the file to the parent, whatever HDF5 does at exit.
    pub fn disown(&self) {
        self.inherited.store(true, Relaxed);
        let mut state = self.state_mut();
        match &mut *state {
            State::Live { .. } => *state = State::Inherited { overlay: Mutex::default() },
            State::Failed { synced, .. } => *synced = u64::MAX,
            State::Inherited { .. } => {}
        }
        self.troubled.store(true, Relaxed);
    }

    /// A child that changes an inherited file on purpose takes it over, as it would under stock.
    #[inline]
    pub fn adopt(self: &Arc<Self>) -> Result<()> {
        if !self.troubled.load(Relaxed) {
            return Ok(());
        }
        let mut state = self.state_mut();
        let State::Inherited { overlay } = &mut *state else { return Ok(()) };
        let pending = std::mem::take(&mut *lock(overlay));
        let on_disk = self.file.metadata().map_or(0, |metadata| metadata.len());
        *state = State::live(on_disk);
        drop(state);
        self.len.store(on_disk, Relaxed);
        self.troubled.store(false, Relaxed);
        let access = Access { write: true, device: false };
        pending.iter().try_for_each(|(at, bytes)| {
            self.claim(at, bytes.len(), access).write(at, bytes, Overwrite::Undo)
        })
    }

    /// Runs `write` under an advisory lock on the bytes, as MPI-IO takes one when it reads, patches
    /// and rewrites a range. A file system without locks has no such MPI-IO to keep out.
    pub fn with_range_lock<R>(&self, at: u64, len: usize, write: impl FnOnce() -> R) -> R {
        let set = |kind: c_int| {
            let (l_start, l_len, l_whence) = (at as i64, len as i64, libc::SEEK_SET as i16);
            let range = libc::flock { l_type: kind as i16, l_whence, l_start, l_len, l_pid: 0 };
            // SAFETY: an open descriptor and a complete request.
            while unsafe { libc::fcntl(self.descriptor, libc::F_OFD_SETLKW, &range) } != 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
        };
        set(libc::F_WRLCK);
        let result = write();
        set(libc::F_UNLCK);
        result
    }
}
