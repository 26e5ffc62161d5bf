//! Everything that we know about open files, behind one lock.
//!
//! The lock also stands in for HDF5's, which many builds lack. libnetcdf calls back into our exports
//! and hooks while we hold it. So it is reentrant, the cache is never borrowed across a real call,
//! and a call that finds the file table borrowed comes from inside one of ours, and is forwarded.

use super::gds::Admission;
use super::parallel::Parallel;
use super::unlinked::Unlinked;
use crate::config::ReportTo;
use crate::driver::{DiskFile, FileId};
use crate::error::Result;
use crate::native::netcdf::Variable;
use crate::native::{Hdf5File, MAX_STACKS, Stack};
use crate::pipeline::Cache;
use crate::report::{Report, Tally, VariableReport};
use crate::sys::process;
use crate::sys::reentrant::{Guard, Reentrant};
use crate::sys::signals::{self, Section};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::ffi::{CString, c_int};
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

static SESSION: LazyLock<Reentrant<Session>> = LazyLock::new(|| Reentrant::new(Session::default()));
/// How many open files take the gds route, and how many of those are writable.
static PIPELINES: AtomicUsize = AtomicUsize::new(0);
static WRITERS: AtomicUsize = AtomicUsize::new(0);
/// The [`Care`] of each file, by stack and by the upper half of its ncid.
static CARE: [[AtomicU8; 1 << 16]; MAX_STACKS] =
    [const { [const { AtomicU8::new(0) }; 1 << 16] }; MAX_STACKS];

/// What a file's data calls need from us when their buffer is on the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Care {
    Nothing = 0,
    /// They enter HDF5, so they take the lock while we use it too.
    Exclusion = 1,
    /// They are counted, or are on the parallel route.
    Everything = 2,
    Pipeline = 3,
}

/// The session, for this thread alone, and with its signal handlers held off.
pub struct Locked {
    guard: Guard<Session>,
    _section: Section,
}

impl Deref for Locked {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.guard
    }
}

impl Locked {
    /// No other thread's call will ever get in again.
    pub fn keep_for_ever(self) {
        std::mem::forget(self.guard);
    }

    /// In a forked child, where no other thread exists.
    pub fn forget_waiters(&self) {
        SESSION.forget_waiters();
    }
}

#[inline]
pub fn lock() -> Locked {
    let _section = Section::enter();
    Locked { guard: SESSION.lock(), _section }
}

/// Gets in ahead of a thread that makes one call after another.
pub fn lock_urgently() -> Locked {
    let _section = Section::enter();
    Locked { guard: SESSION.lock_urgently(), _section }
}

/// Tells the user that a signal handler ends a file in the middle of one of our calls. That call
/// may be inside `malloc`, so this allocates nothing.
pub fn warn_of_interruption() {
    process::write_to_stderr(
        "ncgds: a signal handler called exit or nc_close inside a netCDF call, so what was put \
         since the last sync cannot be saved; have it set a flag, and close from the main loop\n",
    );
}

pub fn has_writers() -> bool {
    WRITERS.load(Relaxed) > 0
}

#[inline]
pub fn has_pipeline() -> bool {
    PIPELINES.load(Relaxed) > 0
}

#[inline]
fn care_slot(stack: &Stack, ncid: c_int) -> &'static AtomicU8 {
    &CARE[stack.index % MAX_STACKS][ncid as u32 as usize >> 16]
}

#[inline]
pub fn needs_us(stack: &Stack, ncid: c_int) -> bool {
    let care = care_slot(stack, ncid).load(Relaxed);
    care != Care::Nothing as u8 && (care >= Care::Everything as u8 || has_pipeline())
}

/// It takes no lock.
pub fn takes_gds_route(stack: &Stack, ncid: c_int) -> bool {
    care_slot(stack, ncid).load(Relaxed) == Care::Pipeline as u8
}

#[derive(Default)]
pub struct Session {
    pub files: RefCell<Files>,
    pub cache: RefCell<Cache>,
    pub unlinked: RefCell<Unlinked>,
    /// Moves on whenever libnetcdf may have changed in a way that it must admit calls anew.
    pub epoch: Cell<u64>,
    /// How often libnetcdf has flushed a file of ours, as it does when it leaves define mode.
    pub flushes: Cell<u64>,
    /// The address of the path of the create or open that is under way.
    pub opening: Cell<Option<usize>>,
}

impl Session {
    pub fn next_epoch(&self) {
        self.epoch.set(self.epoch.get() + 1);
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
        why: Arc<str>,
        collective: bool,
    },
    Gds(Arc<DiskFile>),
    Parallel(Arc<Parallel>),
}

/// A file's format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Hdf5 {
        classic_model: bool,
    },
    /// One that the program has registered. It may crash on any inquiry that we make.
    User,
    Other,
}

impl Kind {
    pub fn is_hdf5(self) -> bool {
        matches!(self, Self::Hdf5 { .. })
    }

    pub fn is_classic_model(self) -> bool {
        self == Self::Hdf5 { classic_model: true }
    }
}

pub struct File {
    pub stack: &'static Stack,
    pub ncid: c_int,
    pub path: String,
    /// Of an HDF5 file on disk.
    pub id: Option<FileId>,
    pub kind: Kind,
    /// On the gds and parallel routes.
    pub in_hdf5: Option<Hdf5File>,
    pub driver: Driver,
    pub route: Route,
    pub writable: bool,
    pub purge_types: bool,
    pub report: Option<ReportTo>,
    /// A report has been published while the file was open.
    pub reported: bool,
    /// The variables that have been put or got, by ncid and varid.
    pub vars: FxHashMap<(c_int, c_int), Var>,
}

pub struct Var {
    pub variable: Arc<Variable>,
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

    pub fn var(&mut self, ncid: c_int, varid: c_int) -> Result<&mut Var> {
        Ok(match self.vars.entry((ncid, varid)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let variable =
                    Arc::new(self.stack.netcdf.variable(ncid, varid, self.kind.is_hdf5())?);
                new.insert(Var { variable, tally: Arc::default(), admission: Admission::default() })
            }
        })
    }

    /// The report, if one is wanted. It asks libnetcdf for names, so the file must still be open.
    pub fn report(&self) -> Option<(Report, ReportTo)> {
        let to = self.report.clone()?;
        let is_news = |(_, var): &(_, &Var)| !self.reported || !var.tally.is_zero();
        let mut vars: Vec<_> = self.vars.iter().filter(is_news).collect();
        if self.reported && vars.is_empty() {
            return None;
        }
        vars.sort_unstable_by_key(|(ids, _)| **ids);
        let name = |var: &Var| self.stack.netcdf.full_name(&var.variable).unwrap_or_default();
        let variables =
            vars.iter().map(|(_, var)| VariableReport::new(&name(var), &var.tally)).collect();
        let (driver, rank) = match (&self.route, &self.driver) {
            (Route::Parallel(parallel), _) => ("parallel".into(), Some(parallel.rank())),
            (Route::Gds(_), _) => ("gds".into(), None),
            (_, Driver::Other { name, .. }) => (crate::report::text(name.as_bytes()), None),
            _ => ("stock".into(), None),
        };
        Some((Report { path: self.path.clone(), driver, rank, variables }, to))
    }

    /// For a file that may never be closed. What it moves from now on goes in another report.
    pub fn publish_report_early(&mut self) {
        if let Some((report, to)) = self.report() {
            report.publish(&to);
            self.reported = true;
            self.vars.values_mut().for_each(|var| var.tally = Arc::default());
        }
    }
}

/// A file by its stack and the upper half of its ncid.
pub type FileKey = (usize, c_int);

pub fn file_key(stack: &Stack, ncid: c_int) -> FileKey {
    (stack.index, ncid >> 16)
}

#[derive(Default)]
pub struct Files {
    open: FxHashMap<FileKey, File>,
    /// Variables that have grown without libnetcdf being told, by file, ncid and varid.
    pub untold: Vec<(FileKey, c_int, c_int)>,
}

impl Files {
    pub fn get(&mut self, key: FileKey) -> Option<&mut File> {
        self.open.get_mut(&key)
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut File> {
        self.open.values_mut()
    }

    pub fn insert(&mut self, file: File) {
        // The id is free again, so any file that we knew by it was closed behind our back.
        self.remove(file.stack, file.ncid);
        let care = match file.route {
            Route::Gds(_) => Care::Pipeline,
            _ if file.kind == Kind::User => Care::Nothing,
            Route::Forward { .. } if file.report.is_none() && file.kind.is_hdf5() => {
                Care::Exclusion
            }
            Route::Forward { .. } if file.report.is_none() => Care::Nothing,
            _ => Care::Everything,
        };
        care_slot(file.stack, file.ncid).store(care as u8, Relaxed);
        count(&file, AtomicUsize::fetch_add);
        self.open.insert(file_key(file.stack, file.ncid), file);
    }

    pub fn remove(&mut self, stack: &Stack, ncid: c_int) -> Option<File> {
        let file = self.open.remove(&file_key(stack, ncid))?;
        self.untold.retain(|(key, ..)| *key != file_key(stack, ncid));
        count(&file, AtomicUsize::fetch_sub);
        care_slot(stack, ncid).store(Care::Nothing as u8, Relaxed);
        Some(file)
    }
}

fn count(file: &File, change: fn(&AtomicUsize, usize, Ordering) -> usize) {
    if file.disk().is_some() {
        change(&PIPELINES, 1, Relaxed);
        change(&WRITERS, file.writable.into(), Relaxed);
        signals::set_deferring(has_pipeline());
    }
}
