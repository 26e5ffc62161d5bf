//! Everything that we know about open files, behind one lock.
//!
//! The lock also stands in for HDF5's, which many builds lack. libnetcdf calls back into our exports
//! and hooks while we hold it. So it is reentrant, the cache is never borrowed across a real call,
//! and a call that finds the file table borrowed comes from inside one of ours, and is forwarded.

use super::gds::Admission;
use super::parallel::Parallel;
use crate::config::ReportTo;
use crate::driver::{DiskFile, FileId};
use crate::error::Result;
use crate::native::netcdf::Variable;
use crate::native::{MAX_STACKS, Stack};
use crate::pipeline::Cache;
use crate::report::{Report, Tally, VariableReport};
use crate::sys::reentrant::{Guard, Reentrant};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

static SESSION: LazyLock<Reentrant<Session>> = LazyLock::new(|| Reentrant::new(Session::default()));
/// How many open files take the gds route.
static PIPELINES: AtomicUsize = AtomicUsize::new(0);
/// The [`Care`] of each file, by stack and by the upper half of its ncid.
static CARE: [[AtomicU8; 1 << 16]; MAX_STACKS] =
    [const { [const { AtomicU8::new(0) }; 1 << 16] }; MAX_STACKS];

/// What a file's data calls need from us when their buffer is on the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Care {
    Nothing = 0,
    /// They enter HDF5, so they take the lock while we use it too.
    Exclusion = 1,
    Everything = 2,
}

pub fn lock() -> Guard<Session> {
    SESSION.lock()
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
    care != Care::Nothing as u8 && (care == Care::Everything as u8 || has_pipeline())
}

#[derive(Default)]
pub struct Session {
    pub files: RefCell<Files>,
    pub cache: RefCell<Cache>,
    /// Moves on whenever libnetcdf may have changed in a way that it must admit calls anew.
    pub epoch: Cell<u64>,
    /// Some file is open twice.
    pub shared: Cell<bool>,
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
        why: &'static str,
        collective: bool,
    },
    Gds(Arc<DiskFile>),
    Parallel(Arc<Parallel>),
}

pub struct File {
    pub stack: &'static Stack,
    pub path: String,
    /// Of an HDF5 file on disk.
    pub id: Option<FileId>,
    pub hdf5: bool,
    pub driver: Driver,
    pub route: Route,
    pub writable: bool,
    pub classic_model: bool,
    pub purge_types: bool,
    pub report: Option<ReportTo>,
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
                let variable = Arc::new(self.stack.netcdf.variable(ncid, varid)?);
                new.insert(Var { variable, tally: Arc::default(), admission: Admission::default() })
            }
        })
    }

    /// The report, if one is wanted. It asks libnetcdf for names, so the file must still be open.
    pub fn report(&self) -> Option<(Report, ReportTo)> {
        let to = self.report.clone()?;
        let mut vars: Vec<_> = self.vars.iter().collect();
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

    pub fn insert(&mut self, ncid: c_int, file: File) {
        // The id is free again, so any file that we knew by it was closed behind our back.
        self.remove(file.stack, ncid);
        let care = match file.route {
            Route::Forward { .. } if file.report.is_none() && file.hdf5 => Care::Exclusion,
            Route::Forward { .. } if file.report.is_none() => Care::Nothing,
            _ => Care::Everything,
        };
        PIPELINES.fetch_add(file.disk().is_some().into(), Relaxed);
        care_slot(file.stack, ncid).store(care as u8, Relaxed);
        self.open.insert(file_key(file.stack, ncid), file);
    }

    pub fn remove(&mut self, stack: &Stack, ncid: c_int) -> Option<File> {
        let file = self.open.remove(&file_key(stack, ncid))?;
        self.untold.retain(|(key, ..)| *key != file_key(stack, ncid));
        PIPELINES.fetch_sub(file.disk().is_some().into(), Relaxed);
        care_slot(stack, ncid).store(Care::Nothing as u8, Relaxed);
        Some(file)
    }
}
