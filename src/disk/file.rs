//! One open file: its descriptor, its size, and whether it can still be written.

use super::claim::Claim;
use super::committer::Committer;
use super::held::Held;
use super::known::Known;
use super::ledger::{Access, Ledger, Wanted};
use super::scratch::Scratch;
use super::stamp::Stamp;
use crate::error::{Error, Result, printable};
use crate::gpu::{CufilePolicy, DeviceFile};
use crate::sys::closing_mark::ClosingMark;
use crate::sys::file::{absent, has_true_times, late_error, may_report_late, with_range_lock};
use crate::sys::turn::Turn;
use crate::sys::workers::{Job, Task};
use crate::sys::{guard, lock};
use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{
    Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak,
};

/// Device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u64, u64);

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

static OPEN: Mutex<Vec<Weak<DiskFile>>> = Mutex::new(Vec::new());

/// Whose the file is to write.
pub(super) enum State {
    Live,
    /// Ours, unless a forked child writes it first. What the library writes is held until we know.
    Forked,
    /// The parent's. All that the library writes in this process is held.
    Inherited,
    /// Ours from the next write on, whatever another process has done to it.
    Adopted,
    /// Nobody's. The library is never told, because it may not survive a failed write. It goes on
    /// in memory, and we fail the calls. At the close, the file is cut to `keep` bytes.
    Failed {
        error: Error,
        keep: u64,
    },
}

pub struct DiskFile {
    pub id: FileId,
    pub device: DeviceFile,
    pub(super) file: Arc<File>,
    descriptor: c_int,
    pub(super) name: String,
    /// It was opened for the gds route, which answers for its errors.
    pub for_netcdf: bool,
    /// The library that holds it in memory, if it is an [image](Self::image).
    image_of: Option<usize>,
    /// It was empty when it was opened.
    pub is_new: bool,
    /// As it was opened, if that was only to read, and it had settled.
    stamp: Option<Stamp>,
    pub(super) has_failed_read: AtomicBool,
    /// It is written by commits. Otherwise each write goes straight to the file.
    pub(super) commits: bool,
    /// The end of the space that the library has handed out.
    pub(super) allocated: AtomicU64,
    /// The length as the library knows it.
    pub(super) len: AtomicU64,
    /// The end of what the last commit left. Nothing on disk points beyond it.
    pub(super) synced: AtomicU64,
    /// Something has been written or held since then.
    pub(super) changed: AtomicBool,
    /// The library may have freed space since then, to which the file on disk still points.
    pub(super) freed: AtomicBool,
    /// See [`Self::count_if_held`].
    pub(super) bytes_to_hold: AtomicU64,
    /// Some write has gone straight to the file since then.
    pub(super) has_direct_writes: AtomicBool,
    /// How many [`CheckpointBlocker`] there are.
    pub(super) checkpoint_blockers: AtomicUsize,
    pub(super) half_defined: AtomicBool,
    /// The state is not `Live`. Every call asks, so it takes no lock.
    pub(super) troubled: AtomicBool,
    /// [`guard::panics`] when the file was opened.
    pub(super) panics: usize,
    pub(super) explained: AtomicBool,
    /// The descriptor, and so the lock, is shared with a parent process.
    pub(super) inherited: AtomicBool,
    /// This process has forked while the file was its own.
    pub(super) has_forked: AtomicBool,
    /// There is one from the first `fork` on.
    pub(super) turn: OnceLock<Turn>,
    /// Another process has written the file, and may have made it longer than the library knows.
    pub(super) has_other_writer: AtomicBool,
    /// Its file system may report the failure of a write only at a later `close`.
    pub(super) may_report_late: bool,
    pub(super) is_closing: AtomicBool,
    has_guest: AtomicBool,
    is_in_background: AtomicBool,
    closed: AtomicBool,
    /// Transfers hold it for reading, so a commit or a failure has the file to itself.
    state: RwLock<State>,
    pub(super) held: Mutex<Held>,
    pub(super) known: Mutex<Known>,
    /// It is locked after `held`, and before `known`.
    pub(super) committer: Option<Mutex<Box<dyn Committer>>>,
    pub(super) scratch: Scratch,
    pub(super) ledger: Arc<Ledger>,
}

impl DiskFile {
    /// A file that has a `committer` is one of the gds route. If it is writable, commits write it.
    pub fn new(
        file: File,
        path: &Path,
        writable: bool,
        policy: CufilePolicy,
        committer: Option<Box<dyn Committer>>,
    ) -> io::Result<Arc<Self>> {
        let (file, metadata) = file.metadata().map(|metadata| (Arc::new(file), metadata))?;
        let (id, len) = (FileId::from(&metadata), metadata.len());
        let stamp = Stamp::if_settled(&metadata).filter(|_| !writable);
        Ok(Self { stamp, ..Self::of(file, (id, len), path, writable, policy, committer) }.listed())
    }

    /// A read-only file of `len` bytes that the `library` of this number holds in memory. None of them
    /// can be had from here, and it takes no descriptor.
    pub fn image(library: usize, len: u64, name: &Path) -> Arc<Self> {
        let file = Self::of(absent(), (FileId(0, 0), len), name, false, CufilePolicy::Off, None);
        Self { image_of: Some(library), for_netcdf: true, ..file }.listed()
    }

    #[inline]
    pub fn is_image(&self) -> bool {
        self.image_of.is_some()
    }

    /// Call when the `library` has shut down. It tells us of each other file's close by itself.
    pub fn close_images_of(library: usize) {
        let open = lock(&OPEN);
        let images =
            open.iter().filter_map(Weak::upgrade).filter(|it| it.image_of == Some(library));
        images.for_each(|image| image.closed.store(true, Relaxed));
    }

    fn of(
        file: Arc<File>,
        (id, len): (FileId, u64),
        path: &Path,
        writable: bool,
        policy: CufilePolicy,
        committer: Option<Box<dyn Committer>>,
    ) -> Self {
        let for_netcdf = committer.is_some();
        let (mut committer, mut known) = (committer.filter(|_| writable), Known::of_len(len));
        let commits = committer.is_some();
        let synced = committer.as_mut().map_or(0, |it| it.survey(&file, len, &mut known));
        Self {
            id,
            device: DeviceFile::new(file.clone(), writable, policy),
            descriptor: file.as_raw_fd(),
            synced: AtomicU64::new(synced),
            may_report_late: commits && may_report_late(&file),
            is_closing: AtomicBool::new(false),
            file,
            name: printable(path.as_os_str().as_bytes()),
            for_netcdf,
            image_of: None,
            is_new: len == 0,
            stamp: None,
            has_failed_read: AtomicBool::new(false),
            commits,
            allocated: AtomicU64::new(0),
            len: AtomicU64::new(len),
            changed: AtomicBool::new(false),
            freed: AtomicBool::new(false),
            bytes_to_hold: AtomicU64::new(0),
            has_direct_writes: AtomicBool::new(false),
            checkpoint_blockers: AtomicUsize::new(0),
            half_defined: AtomicBool::new(false),
            troubled: AtomicBool::new(false),
            panics: guard::panics(),
            explained: AtomicBool::new(false),
            inherited: AtomicBool::new(false),
            has_forked: AtomicBool::new(false),
            turn: OnceLock::new(),
            has_other_writer: AtomicBool::new(false),
            has_guest: AtomicBool::new(false),
            is_in_background: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            state: RwLock::new(State::Live),
            held: Mutex::default(),
            known: Mutex::new(known),
            committer: committer.map(Mutex::new),
            scratch: Scratch::default(),
            ledger: Arc::default(),
        }
    }

    fn listed(self) -> Arc<Self> {
        let new = Arc::new(self);
        let mut open = lock(&OPEN);
        open.retain(|file| file.strong_count() > 0);
        open.push(Arc::downgrade(&new));
        new
    }

    /// What the library gives as this file's handle.
    pub fn handle(&self) -> &c_int {
        &self.descriptor
    }

    pub fn with_handle(handle: usize) -> Option<Arc<Self>> {
        let open = lock(&OPEN);
        open.iter()
            .filter_map(Weak::upgrade)
            .find(|file| &raw const file.descriptor as usize == handle)
    }

    /// Whether it is a file of the gds route that the library has open for writing.
    pub fn is_writable(&self) -> bool {
        self.commits
    }

    /// What vouches for all that has been read from a read-only file, if anything does.
    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp.filter(|_| !self.has_failed_read.load(Relaxed))
    }

    /// Whether its file system is one whose stamps can be believed. That may ask a server.
    pub fn has_true_times(&self) -> bool {
        has_true_times(&self.file)
    }

    pub fn allocated(&self) -> u64 {
        self.allocated.load(Relaxed)
    }

    pub fn set_allocated(&self, end: u64) {
        self.allocated.store(end, Relaxed);
    }

    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn synced(&self) -> u64 {
        self.synced.load(Relaxed)
    }

    /// Reserves `len` bytes for a transfer. Waits for earlier transfers that it conflicts with.
    pub fn claim(self: &Arc<Self>, at: u64, len: usize, access: Access) -> Claim {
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
        Claim::for_job(self, self.want(at, len, Access { write: true, device }), work)
    }

    fn want(self: &Arc<Self>, at: u64, len: usize, access: Access) -> Wanted {
        let end = at.saturating_add(len as u64);
        if access.write {
            self.before_write();
            self.len.fetch_max(end, Relaxed);
            self.changed.store(true, Relaxed);
        }
        if self.scratch.starts_before(end) {
            // Other transfers may be under way anywhere below it.
            self.cut_scratch(|scratch| Some(scratch.start));
        }
        Wanted { range: at..end, access }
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

    /// The program uses the file through the library's own interface too, which we cannot watch.
    #[inline]
    pub fn has_guest(&self) -> bool {
        self.has_guest.load(Relaxed)
    }

    pub fn admit_guest(&self) {
        self.has_guest.store(true, Relaxed);
    }

    /// Whether the program is to wait for as little of the work on it as can be.
    pub fn is_in_background(&self) -> bool {
        self.is_in_background.load(Relaxed)
    }

    pub fn put_in_background(&self) {
        self.is_in_background.store(true, Relaxed);
    }

    pub fn mark_as_closing(&self) -> ClosingMark {
        ClosingMark::set(self.file.clone())
    }

    /// As it is shown in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Call before the flush that precedes a close. From then on, commits look for late errors on
    /// any file system. That drops the program's POSIX locks on the file, as the close will.
    pub fn expect_close(&self) {
        self.is_closing.store(true, Relaxed);
    }

    /// Whether the library has closed the file. Its shutdown does so without a word to libnetcdf or to us,
    /// and then hands out the same ids again.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub fn close(&self) -> Result<()> {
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

    /// [`with_range_lock`] of the file.
    pub fn with_range_lock<R>(&self, at: u64, len: usize, write: impl FnOnce() -> R) -> R {
        with_range_lock(&self.file, at, len, write)
    }
}
