//! Everything that we know about open files. The library lock guards it.
//!
//! The table of files is borrowed while we ask libnetcdf about them. A call that finds it borrowed
//! therefore comes from libnetcdf itself, inside one of ours, and is forwarded.

pub mod classic;
pub mod compression;
pub mod parallel;

pub mod admission;
mod created;
pub mod reuse;

use super::interception::{self, FileKey, Interception, file_key};
use super::unlinked::Unlinked;
use crate::disk::{DiskFile, FileId};
use crate::error::{Error, ErrorKind, Result, text};
use crate::native::netcdf::{Format, VariableInfo};
use crate::native::{Hdf5File, Stack};
use crate::note::Note;
use crate::report::{OpenFile, Tally};
use crate::stderr;
use crate::store::classic::{ClassicFile, file_of};
use crate::sys::library_lock::{Guarded, LibraryLock};
use admission::{Admission, Lengths, set_libnetcdf_up_to_date};
use compression::Compression;
use created::Created;
use parallel::Parallel;
use reuse::Request;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::ffi::{CString, c_int};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering, Ordering::Relaxed};

static SESSION: Guarded<Session> = Guarded::new();
/// How many open files take the gds route, and how many of those are writable.
static PIPELINES: AtomicUsize = AtomicUsize::new(0);
static WRITERS: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn get(lock: &LibraryLock) -> &Session {
    SESSION.get(lock)
}

/// Tells the user that a signal handler ends a file in the middle of one of our calls. That call
/// may be inside `malloc`, so this allocates nothing.
pub fn warn_of_interruption() {
    stderr::write(
        "ncgds: a signal handler called exit or nc_close inside a netCDF call, so what was put \
         since the last sync cannot be saved; after a crash, check the buffer of that call\n",
    );
}

pub fn has_writers() -> bool {
    WRITERS.load(Relaxed) > 0
}

#[inline]
pub fn has_pipeline() -> bool {
    PIPELINES.load(Relaxed) > 0
}

#[derive(Default)]
pub struct Session {
    pub files: RefCell<Files>,
    pub created: RefCell<Created>,
    pub unlinked: RefCell<Unlinked>,
    /// Those that have been created for `NCGDS_COMPRESS`, and whether a classic one was asked for.
    pub compressed_files: RefCell<FxHashMap<FileId, bool>>,
    /// Moves on whenever libnetcdf may have changed in a way that it must admit calls anew.
    pub epoch: Cell<u64>,
    /// Moves on whenever a dimension may have grown without its [`Lengths`] being told.
    pub lengths_version: Cell<u64>,
    /// How often libnetcdf has flushed a file of ours, as it does when it leaves define mode.
    pub flushes: Cell<u64>,
    /// The address of the path of the create or open that is under way.
    pub opening: Cell<Option<usize>>,
    /// The file of that create or open, if we have it open already.
    pub reopening: Cell<Option<FileId>>,
    /// We are closing a file, and will return its failure ourselves. If libnetcdf heard of that, it
    /// would keep the file open.
    pub is_closing: Cell<bool>,
    /// libnetcdf is at last closing a file that we had kept.
    pub is_closing_kept_file: Cell<bool>,
}

impl Session {
    pub fn next_epoch(&self) {
        self.epoch.set(self.epoch.get() + 1);
        self.forget_lengths();
    }

    /// None for a file that we do not know, and while the table is borrowed.
    pub fn route_of(&self, stack: &Stack, ncid: c_int) -> Option<Route> {
        Some(self.files.try_borrow_mut().ok()?.get(file_key(stack, ncid))?.route.clone())
    }

    pub fn is_writable(&self, key: FileKey) -> bool {
        self.files
            .try_borrow_mut()
            .is_ok_and(|mut files| files.get(key).is_some_and(|it| it.writable))
    }

    pub fn forget_lengths(&self) {
        self.lengths_version.set(self.lengths_version.get() + 1);
    }
}

/// The HDF5 driver of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Driver {
    Stock,
    Gds,
    Other { name: CString, config: Option<CString> },
}

#[derive(Clone)]
pub enum Route {
    /// To libnetcdf, for the reason given. Its calls may be `collective`.
    Forward {
        why: Note,
        collective: bool,
    },
    Gds(Arc<DiskFile>),
    /// libnetcdf has our state of it, since its calls take no library lock.
    Classic,
    Parallel(Arc<Parallel>),
}

pub struct File {
    pub stack: &'static Stack,
    pub ncid: c_int,
    /// Of an HDF5 file on disk, or of a classic one if the process has opted in.
    pub id: Option<FileId>,
    pub format: Format,
    /// On the gds and parallel routes.
    pub in_hdf5: Option<Hdf5File>,
    pub driver: Driver,
    pub route: Route,
    pub writable: bool,
    /// Its mode had `NC_HDF5GDS`.
    pub has_flag: bool,
    /// It is writable, and `NCGDS_BACKGROUND` names it.
    pub wants_background: bool,
    /// If so, the next real put or get takes space in the file for the new definitions.
    pub may_be_in_define_mode: bool,
    pub compression: Option<Box<Compression>>,
    /// Why it was not created for `NCGDS_COMPRESS`, if that names it.
    pub why_uncompressed: Option<Note>,
    pub purge_types: bool,
    /// The opens that it could serve after its close. None once a call may have changed its state.
    pub reusable_for: Option<Request>,
    pub reporting: Option<Arc<OpenFile>>,
    /// The variables that have been put or got, by ncid and varid. A [`classic`] file has none here.
    pub vars: FxHashMap<(c_int, c_int), Var>,
    pub lengths: Lengths,
}

pub struct Var {
    pub info: Arc<VariableInfo>,
    pub tally: Arc<Tally>,
    pub admission: Admission,
}

impl File {
    pub fn disk(&self) -> Option<&Arc<DiskFile>> {
        match &self.route {
            Route::Gds(disk) => Some(disk),
            _ => None,
        }
    }

    /// The same, while HDF5 has it open.
    pub fn open_disk(&self) -> Option<&Arc<DiskFile>> {
        self.disk().filter(|disk| !disk.is_closed())
    }

    /// On the classic route, while libnetcdf has it open.
    pub fn classic(&self) -> Option<Arc<ClassicFile>> {
        matches!(self.route, Route::Classic).then(|| file_of(self.stack, self.ncid))?
    }

    pub fn var(&mut self, ncid: c_int, varid: c_int) -> Result<&mut Var> {
        Ok(match self.vars.entry((ncid, varid)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (netcdf, known) = (&self.stack.netcdf, &mut self.lengths.limits);
                let hdf5 = self.format.is_hdf5();
                let is_shared = hdf5
                    && matches!(
                        self.route,
                        Route::Parallel(_) | Route::Forward { collective: true, .. }
                    );
                let info = Arc::new(netcdf.variable_among(known, ncid, varid, hdf5, is_shared)?);
                let tally = tally_for(self.stack, &info, self.reporting.as_ref());
                new.insert(Var { info, tally, admission: Admission::default() })
            }
        })
    }
}

fn tally_for(stack: &Stack, info: &VariableInfo, file: Option<&Arc<OpenFile>>) -> Arc<Tally> {
    let name = || text(&stack.netcdf.full_name(info).unwrap_or_default());
    file.map_or_else(Arc::default, |file| Tally::new(file, (name(), info.indirect)))
}

/// Variables that have grown without libnetcdf being told, by file, ncid and varid.
pub type PendingGrowth = Vec<(FileKey, c_int, c_int)>;

#[derive(Default)]
pub struct Files {
    open: FxHashMap<FileKey, File>,
    pub pending_growth: PendingGrowth,
    /// Some file has been open twice at once, since there was last no file of ours.
    pub has_opened_twice: bool,
}

impl Files {
    pub fn get(&mut self, key: FileKey) -> Option<&mut File> {
        self.open.get_mut(&key)
    }

    pub fn with_growth(&mut self, key: FileKey) -> Result<(&mut File, &mut PendingGrowth)> {
        Ok((
            self.open.get_mut(&key).ok_or(Error::new(ErrorKind::Internal))?,
            &mut self.pending_growth,
        ))
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut File> {
        self.open.values_mut()
    }

    pub fn insert(&mut self, file: File) {
        // The id is free again, so any file that we knew by it was closed behind our back.
        self.remove(file.stack, file.ncid);
        let needs = match (&file.route, file.format, &file.reporting) {
            (Route::Gds(_), ..) => Interception::Pipeline,
            (Route::Classic, _, None) => Interception::ClassicRoute,
            (_, Format::Classic, None) => Interception::Classic,
            (_, Format::Classic, Some(_)) => Interception::CountedClassic,
            (_, Format::User, _) | (Route::Forward { .. }, _, None) => Interception::Forward,
            _ => Interception::Counted,
        };
        classic::count_for(&file);
        interception::set(file.stack, file.ncid, needs, file.has_flag);
        count(&file, AtomicUsize::fetch_add);
        self.open.insert(file_key(file.stack, file.ncid), file);
    }

    pub fn remove(&mut self, stack: &Stack, ncid: c_int) -> Option<File> {
        let file = self.open.remove(&file_key(stack, ncid))?;
        self.pending_growth.retain(|(key, ..)| *key != file_key(stack, ncid));
        set_libnetcdf_up_to_date(self.pending_growth.is_empty());
        count(&file, AtomicUsize::fetch_sub);
        self.has_opened_twice &= has_pipeline();
        interception::set(stack, ncid, Interception::Forward, false);
        classic::forget(stack, ncid);
        Some(file)
    }
}

fn count(file: &File, change: fn(&AtomicUsize, usize, Ordering) -> usize) {
    if file.disk().is_some() {
        change(&PIPELINES, 1, Relaxed);
        change(&WRITERS, file.writable.into(), Relaxed);
    }
}
