//! One open file: its descriptor, its size, and whether it can still be written.

use super::commit::{Commit, Failure};
use super::held::{self, Held};
use super::known::Known;
use super::ledger::{Ledger, Wanted};
use super::owners::Owners;
use super::scratch::{self, Scratch};
use super::{Access, Claim, Space};
use crate::error::{Error, ErrorKind, Result, printable};
use crate::format::Superblock;
use crate::gpu::{CufilePolicy, DeviceFile, TransferError};
use crate::sys::file::{late_error, may_report_late, read_vec};
use crate::sys::memory::Buffer;
use crate::sys::turn::Turn;
use crate::sys::workers::{Job, Task};
use crate::sys::{guard, lock};
use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{
    Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak,
};

/// Device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u64, u64);

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

static OPEN: Mutex<Vec<Weak<DiskFile>>> = Mutex::new(Vec::new());
static HAS_ANY_FAILED: AtomicBool = AtomicBool::new(false);

/// False if no file of this process has ever failed.
pub fn has_any_failed() -> bool {
    HAS_ANY_FAILED.load(Relaxed)
}

/// Whose the file is to write.
pub(super) enum State {
    Live,
    /// Ours, unless a forked child writes it first. What HDF5 writes is held until we know.
    Forked,
    /// The parent's. All that HDF5 writes in this process is held.
    Inherited,
    /// Ours from the next write on, whatever another process has done to it.
    Adopted,
    /// Nobody's. HDF5 is never told, because 1.10 crashes at exit after a failed write. It goes on
    /// in memory, and we fail the calls. At the close, the file is cut to `keep` bytes.
    Failed {
        error: Error,
        keep: u64,
    },
}

pub struct DiskFile {
    pub id: FileId,
    /// Declared before the file whose descriptor it borrows.
    pub device: DeviceFile,
    pub(super) file: File,
    descriptor: c_int,
    name: String,
    /// It was opened for the gds route, which answers for its errors.
    pub for_netcdf: bool,
    /// It was empty when it was opened.
    pub is_new: bool,
    /// It is written by commits. Otherwise each write goes straight to the file.
    pub(super) commits: bool,
    /// The end of the space that HDF5 has handed out.
    allocated: AtomicU64,
    /// The length as HDF5 knows it.
    len: AtomicU64,
    /// The end of what the last commit left. Nothing on disk points beyond it.
    pub(super) synced: AtomicU64,
    /// Something has been written or held since then.
    changed: AtomicBool,
    /// HDF5 may have freed space since then, to which the file on disk still points.
    freed: AtomicBool,
    /// HDF5 has written values by itself since then.
    pub(super) has_hdf5_values: AtomicBool,
    /// Some write has gone straight to the file since then.
    pub(super) has_direct_writes: AtomicBool,
    /// How many [`Unwritten`] there are.
    unwritten: AtomicUsize,
    half_defined: AtomicBool,
    /// The state is not `Live`. Every call asks, so it takes no lock.
    pub(super) troubled: AtomicBool,
    /// [`guard::panics`] when the file was opened.
    panics: usize,
    explained: AtomicBool,
    /// The descriptor, and so the lock, is shared with a parent process.
    pub(super) inherited: AtomicBool,
    /// There is one from the first `fork` on.
    pub(super) turn: OnceLock<Turn>,
    /// Another process has written the file, and may have made it longer than HDF5 knows.
    pub(super) has_other_writer: AtomicBool,
    /// Its file system may report the failure of a write only at a later `close`.
    may_report_late: bool,
    is_closing: AtomicBool,
    /// HDF5 may give the space that metadata has freed to values, and the other way round.
    pub(super) mixes_free_space: bool,
    has_guest: AtomicBool,
    closed: AtomicBool,
    /// Transfers hold it for reading, so a commit or a failure has the file to itself.
    state: RwLock<State>,
    pub(super) held: Mutex<Held>,
    pub(super) known: Mutex<Known>,
    pub(super) owners: Mutex<Owners>,
    scratch: Scratch,
    pub(super) ledger: Arc<Ledger>,
}

/// While this lives, HDF5 has given out space that is neither written nor claimed, so that a flush
/// would publish addresses with nothing behind them.
pub struct Unwritten(Arc<DiskFile>);

impl Drop for Unwritten {
    fn drop(&mut self) {
        self.0.unwritten.fetch_sub(1, Relaxed);
    }
}

fn find_superblock(file: &File, len: u64) -> Option<Superblock> {
    Superblock::find(&|at, len| read_vec(file, at, len).ok().map(Arc::from), len)
}

/// A writer that was killed may have left bytes past the end that the superblock gives.
fn end_of_contents(superblock: Option<&Superblock>, len: u64) -> u64 {
    superblock.map_or(len, |superblock| superblock.end().min(len))
}

pub(super) fn synced_end(file: &File) -> io::Result<u64> {
    let len = file.metadata()?.len();
    Ok(end_of_contents(find_superblock(file, len).as_ref(), len))
}

impl DiskFile {
    pub fn new(
        file: File,
        path: &Path,
        writable: bool,
        policy: CufilePolicy,
        for_netcdf: bool,
    ) -> io::Result<Arc<Self>> {
        let (metadata, commits) = (file.metadata()?, for_netcdf && writable);
        let len = metadata.len();
        let superblock = commits.then(|| find_superblock(&file, len)).flatten();
        let is_plain = len == 0 || superblock.as_ref().is_some_and(|it| !it.has_extension());
        let synced = if commits { end_of_contents(superblock.as_ref(), len) } else { 0 };
        let new = Arc::new(Self {
            id: FileId::from(&metadata),
            device: DeviceFile::new(&file, writable, policy),
            descriptor: file.as_raw_fd(),
            synced: AtomicU64::new(synced),
            may_report_late: commits && may_report_late(&file),
            is_closing: AtomicBool::new(false),
            mixes_free_space: commits && is_plain,
            file,
            name: printable(path.as_os_str().as_bytes()),
            for_netcdf,
            is_new: len == 0,
            commits,
            allocated: AtomicU64::new(0),
            len: AtomicU64::new(len),
            changed: AtomicBool::new(false),
            freed: AtomicBool::new(false),
            has_hdf5_values: AtomicBool::new(false),
            has_direct_writes: AtomicBool::new(false),
            unwritten: AtomicUsize::new(0),
            half_defined: AtomicBool::new(false),
            troubled: AtomicBool::new(false),
            panics: guard::panics(),
            explained: AtomicBool::new(false),
            inherited: AtomicBool::new(false),
            turn: OnceLock::new(),
            has_other_writer: AtomicBool::new(false),
            has_guest: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            state: RwLock::new(State::Live),
            held: Mutex::default(),
            known: Mutex::new(Known::new(len, superblock)),
            owners: Mutex::default(),
            scratch: Scratch::default(),
            ledger: Arc::default(),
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

    /// Whether it is a file of the gds route that HDF5 has open for writing.
    pub fn is_writable(&self) -> bool {
        self.commits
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

    pub fn synced(&self) -> u64 {
        self.synced.load(Relaxed)
    }

    /// Reserves `len` bytes for a transfer. Waits for earlier transfers that it conflicts with.
    pub fn claim(self: &Arc<Self>, at: u64, len: usize, access: Access) -> Claim {
        if access.write {
            self.before_write(true);
        }
        self.claim_for_hdf5(at, len, access)
    }

    /// HDF5 also writes to a file that the program has not changed, when it closes it.
    pub(super) fn claim_for_hdf5(self: &Arc<Self>, at: u64, len: usize, access: Access) -> Claim {
        Claim::new(self.clone(), self.want(at, len, access))
    }

    /// [`Self::claim`] for a background write, which does not wait. If no job is given, it will be
    /// started when its turn comes. A failure of `work` fails the file.
    pub fn claim_for_job(
        self: &Arc<Self>,
        at: u64,
        len: usize,
        device: bool,
        work: impl FnOnce(&Claim) -> Result<()> + Send + 'static,
    ) -> (Task<()>, Option<Job>) {
        self.before_write(true);
        Claim::for_job(self, self.want(at, len, Access { write: true, device }), work)
    }

    fn want(self: &Arc<Self>, at: u64, len: usize, access: Access) -> Wanted {
        let end = at.saturating_add(len as u64);
        if access.write {
            self.before_write(false);
            self.len.fetch_max(end, Relaxed);
            self.changed.store(true, Relaxed);
        }
        if self.scratch.starts_before(end) {
            // Other transfers may be under way anywhere below it.
            self.cut_scratch(|scratch| Some(scratch.start));
        }
        Wanted { range: at..end, access }
    }

    /// See [`Scratch::cut_off`].
    #[cold]
    fn cut_scratch(&self, new_len: impl FnOnce(&Range<u64>) -> Option<u64>) {
        match self.scratch.cut_off(&self.file, new_len) {
            Ok(len) => {
                let mut known = lock(&self.known);
                known.len = known.len.max(len.unwrap_or(0));
            }
            Err(error) => drop(self.write_failed(error)),
        }
    }

    /// Cuts the scratch space off if it reaches past `most`. HDF5 must not be handing out space.
    pub(super) fn limit_scratch(&self, most: u64) {
        if self.scratch.starts_before(u64::MAX) {
            let len = self.len().max(self.allocated()).max(lock(&self.known).len);
            self.cut_scratch(|scratch| (scratch.end > most).then_some(len.min(scratch.start)));
        }
    }

    /// Call after each flush that libnetcdf makes, as for `nc_sync`.
    pub fn note_synced(&self) {
        self.set_half_defined(false);
        self.limit_scratch(scratch::end_after_sync(self.len()));
    }

    pub fn wait_for_writes(&self) {
        self.ledger.wait_for_writes();
    }

    pub(super) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_state(&self, state: &mut State, new: State) {
        self.troubled.store(!matches!(new, State::Live), Relaxed);
        *state = new;
    }

    /// The error that ended this file's writing, if any. Only the first answer has the cause.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.has_failed()
            && let State::Failed { error, .. } = &*self.state()
        {
            let explained = self.explained.swap(true, Relaxed);
            return Err(if explained { Error::new(error.kind) } else { error.clone() });
        }
        Ok(())
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        if self.commits && guard::panics() != self.panics {
            self.fail("an internal error in ncgds");
        }
        self.troubled.load(Relaxed) && matches!(*self.state(), State::Failed { .. })
    }

    /// Accepted data cannot be written. Gives the error to return in the meantime.
    pub fn fail(&self, cause: impl std::fmt::Display) -> Error {
        self.fail_keeping(self.synced(), cause)
    }

    fn fail_keeping(&self, keep: u64, cause: impl std::fmt::Display) -> Error {
        let message = format!("cannot write {}: {cause}", self.name);
        if !self.for_netcdf {
            return Error::because(ErrorKind::File, message);
        }
        let remedy = "it keeps all that was synced, so close it and open it again";
        let error = Error::because(ErrorKind::File, format!("{message}; {remedy}"));
        HAS_ANY_FAILED.store(true, Relaxed);
        let state = &mut *self.state_mut();
        match state {
            State::Failed { .. } => {}
            State::Live if self.turn.get().is_none() => {
                self.set_state(state, State::Failed { error, keep })
            }
            // Another process may have made the file longer.
            _ => self.set_state(state, State::Failed { error, keep: u64::MAX }),
        }
        Error::new(ErrorKind::File)
    }

    pub(super) fn write_failed(&self, error: io::Error) -> Error {
        self.fail(with_remedy(error))
    }

    pub(super) fn read_failed(&self, error: TransferError) -> Error {
        match error {
            TransferError::Gpu(error) => error,
            TransferError::File(error) => Error::because(
                ErrorKind::File,
                format!("cannot read {}: {error}; check the file system", self.name),
            ),
        }
    }

    /// The program has opened the file through HDF5's own API too, which we cannot watch.
    #[inline]
    pub fn has_guest(&self) -> bool {
        self.has_guest.load(Relaxed)
    }

    pub fn admit_guest(&self) {
        self.has_guest.store(true, Relaxed);
    }

    /// Call before anything that can make HDF5 free space: rewriting a filtered chunk, or changing
    /// definitions. Until the next commit, new allocations below its end are then held.
    pub fn expect_freeing(&self) {
        self.freed.store(true, Relaxed);
    }

    /// Whether space that HDF5 hands out could still be in use on disk.
    pub fn may_reuse_space(&self) -> bool {
        (self.freed.load(Relaxed) || self.has_guest()) && self.synced() > 0
    }

    /// Holds space that was just allocated, so that later writes into it are held as well.
    pub fn hold_if_reused(self: &Arc<Self>, at: u64, len: u64) -> Result<()> {
        let len = self.synced().saturating_sub(at).min(len) as usize;
        if len == 0 || !self.may_reuse_space() {
            return Ok(());
        }
        let claim = self.claim(at, len, Access { write: true, device: false });
        let mut bytes = Buffer::new(len)?;
        claim.read(at, &mut bytes)?;
        claim.write(at, &bytes, Space::New)
    }

    /// The object with its header at `address` is gone, and nothing on disk points to it.
    pub fn note_deleted(&self, address: u64) {
        lock(&self.owners).note_deleted(address);
    }

    pub fn unwritten(self: &Arc<Self>) -> Unwritten {
        self.unwritten.fetch_add(1, Relaxed);
        Unwritten(self.clone())
    }

    /// Whether libnetcdf has deleted something whose replacement it only makes at its next flush,
    /// as it does for a rename. Until then, no flush of ours may publish the file.
    pub fn is_half_defined(&self) -> bool {
        self.half_defined.load(Relaxed)
    }

    pub fn set_half_defined(&self, half_defined: bool) {
        self.half_defined.store(half_defined, Relaxed);
    }

    /// Whether so much is held that the file should be flushed, and now is a time when it can be.
    pub fn needs_checkpoint(&self) -> bool {
        self.can_checkpoint() && lock(&self.held).bytes() > held::limit()
    }

    pub fn can_checkpoint(&self) -> bool {
        self.commits
            && self.unwritten.load(Relaxed) == 0
            && !self.is_half_defined()
            && !self.troubled.load(Relaxed)
    }

    /// HDF5's truncate: the file must be as long as the space that has been handed out.
    pub(super) fn fit_to_allocation(&self) -> Result<()> {
        self.wait_for_writes();
        let len = self.allocated();
        if self.len.swap(len, Relaxed) == len {
            return Ok(());
        }
        self.changed.store(true, Relaxed);
        if self.for_netcdf {
            return Ok(());
        }
        self.file.set_len(len).map_err(|error| self.write_failed(error))
    }

    /// HDF5's flush: all that it has written is consistent, and becomes the file on disk.
    pub(super) fn commit(&self) -> Result<()> {
        self.wait_for_writes();
        if !self.commits || self.has_failed() || !self.changed.load(Relaxed) {
            self.freed.store(false, Relaxed);
            return Ok(());
        }
        let committed = self.commit_in_turn(&self.state_mut());
        committed.map_err(|failure| self.commit_failed(failure))
    }

    pub(super) fn commit_of<'a>(&'a self, held: &'a mut Held, known: &'a mut Known) -> Commit<'a> {
        held.forget(self.len()..u64::MAX);
        let is_closing = self.is_closing.load(Relaxed);
        Commit {
            file: &self.file,
            device: &self.device,
            held,
            known,
            scratch: &self.scratch,
            has_direct_writes: self.has_direct_writes.load(Relaxed),
            has_hdf5_values: self.has_hdf5_values.load(Relaxed),
            synced: self.synced(),
            len: self.len(),
            is_closing,
            asks_late_errors: is_closing || self.may_report_late,
            is_forked: self.turn.get().is_some(),
            has_other_writer: self.has_other_writer.load(Relaxed),
        }
    }

    pub(super) fn write_held(&self) -> std::result::Result<(), Failure> {
        let mut held = lock(&self.held);
        self.commit_of(&mut held, &mut lock(&self.known)).run(&mut lock(&self.owners))?;
        *held = Held::default();
        let others = if self.has_other_writer.load(Relaxed) { self.synced() } else { 0 };
        self.synced.store(self.len().min(self.allocated()).max(others), Relaxed);
        self.changed.store(false, Relaxed);
        self.has_hdf5_values.store(false, Relaxed);
        self.has_direct_writes.store(false, Relaxed);
        self.freed.store(false, Relaxed);
        Ok(())
    }

    pub(super) fn commit_failed(&self, Failure { error, undone }: Failure) -> Error {
        let cause = match error {
            TransferError::File(error) => with_remedy(error),
            TransferError::Gpu(error) => error.to_string(),
        };
        self.fail_keeping(if undone { self.synced() } else { u64::MAX }, cause)
    }

    /// Call before the flush that precedes a close. From then on, commits look for late errors on
    /// any file system. That drops the program's POSIX locks on the file, as the close will.
    pub fn expect_close(&self) {
        self.is_closing.store(true, Relaxed);
    }

    /// Whether HDF5 has closed the file. `H5close` does so without a word to libnetcdf or to us,
    /// and then hands out the same ids again.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub(super) fn close(&self) -> Result<()> {
        self.closed.store(true, Relaxed);
        self.expect_close();
        let committed = self.commit();
        self.limit_scratch(0);
        if let State::Failed { keep, .. } = *self.state()
            && self.commits
            && self.file.metadata().is_ok_and(|metadata| keep < metadata.len())
        {
            let _ = self.file.set_len(keep);
        }
        if self.for_netcdf {
            return committed;
        }
        late_error(&self.file).map_err(|error| self.write_failed(error))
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

fn with_remedy(error: io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOSPC | libc::EDQUOT) => format!("{error}, free some space"),
        Some(libc::EFBIG) => format!("{error}, raise the limit (ulimit -f)"),
        _ => error.to_string(),
    }
}
