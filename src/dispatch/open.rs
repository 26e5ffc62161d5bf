//! Creating and opening: which route a file takes, and putting its driver in place.

use super::lifecycle;
use super::parallel::Parallel;
use super::session::{self, Driver, File, Route, Session};
use crate::config::{Settings, Vfd};
use crate::driver::{self, DiskFile, FileId, PAGE};
use crate::error::{Error, Result, code, printable};
use crate::gpu::{self, CufilePolicy};
use crate::native::Stack;
use crate::native::hdf5::{Hdf5, Hid};
use crate::native::hooks::{self, Open};
use crate::native::mpi::{Comm, CommArg};
use crate::native::netcdf::mode;
use crate::sys::{memory, workers};
use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

/// Objects of this size and more start on a page, for DMA. That costs under 1% of their space.
const ALIGNED_FROM: u64 = 256 << 10;

pub struct Opening<'a> {
    pub stack: &'static Stack,
    pub path: Option<&'a CStr>,
    pub mode: c_int,
    pub create: bool,
    /// The file is an image in memory, whatever the mode says.
    pub in_memory: bool,
    pub comm: Option<CommArg>,
    /// Makes the same call in libnetcdf with another mode, and gives the ncid.
    pub real: &'a dyn Fn(c_int) -> Result<c_int>,
}

/// What happened in the `H5Fcreate` or `H5Fopen` that libnetcdf made.
enum Reached {
    /// There was none, or it had a driver of libnetcdf's choice.
    Nothing,
    Driver(Option<Arc<DiskFile>>),
}

pub fn open(opening: &Opening) -> Result<()> {
    let session = session::lock();
    // libnetcdf hands some opens on to others that we export, as nc_create does to nc__create.
    let path = opening.path.map(|path| path.as_ptr() as usize);
    if (path.is_some() && session.opening.get() == path) || session.files.try_borrow_mut().is_err()
    {
        return (opening.real)(opening.mode).map(drop);
    }
    let outer = session.opening.replace(path);
    let opened = open_and_route(&session, opening);
    session.opening.set(outer);
    opened
}

fn open_and_route(session: &Session, opening: &Opening) -> Result<()> {
    let settings = Settings::load()?;
    if session::has_pipeline() {
        session.cache.borrow_mut().forget_closed();
    }
    let Opening { stack, create, comm, .. } = *opening;
    let path = Path::new(OsStr::from_bytes(opening.path.map_or(&[], CStr::to_bytes)));
    let flagged = opening.is_flagged(path);
    let mut mode = opening.mode;
    if flagged {
        if create && mode & (mode::OFFSET_64BIT | mode::DATA_64BIT) != 0 {
            return Err(Error::new(code::EINVAL));
        }
        mode = mode & !mode::HDF5GDS | if create { mode::NETCDF4 } else { 0 };
    }
    let on_disk = !opening.in_memory && mode & (mode::DISKLESS | mode::INMEMORY | mode::MMAP) == 0;
    let wanted = match &settings.vfd {
        Vfd::Off => Driver::Stock,
        _ if flagged => Driver::Gds,
        Vfd::Gds => Driver::Gds,
        Vfd::Other { name, config } if comm.is_none() => {
            Driver::Other { name: name.clone(), config: config.clone() }
        }
        _ => Driver::Stock,
    };
    let first = (on_disk && comm.is_none()).then(|| first_driver(session, stack, path)).flatten();
    let kept_first = first.as_ref().is_some_and(|first| *first != wanted);
    let driver = if on_disk { first.unwrap_or(wanted) } else { Driver::Stock };

    let (ncid, reached) = match driver {
        Driver::Stock => ((opening.real)(mode)?, Ok(Reached::Nothing)),
        _ => opening.with_driver(mode, &driver, &settings, flagged)?,
    };
    let netcdf = &stack.netcdf;
    let (hdf5, writable) = (netcdf.is_hdf5(ncid), create || mode & mode::WRITE != 0);
    let classic_model = hdf5 && netcdf.is_classic_model(ncid);
    let id = (hdf5 && on_disk).then(|| file_id(path)).flatten();
    let forward = |why| Ok(Route::Forward { why, collective: comm.is_some() });
    let route = match (reached, &driver, comm) {
        _ if !hdf5 => forward("the file is not netCDF-4/HDF5; create it with NC_NETCDF4"),
        _ if !on_disk => forward("the file is in memory"),
        (_, Driver::Stock | Driver::Other { .. }, _) if kept_first => {
            forward("the file was already open with another driver")
        }
        (_, Driver::Stock, _) if settings.vfd == Vfd::Off => forward("NCGDS_VFD is off"),
        (_, Driver::Stock, _) => {
            forward("the file has not opted in; pass NC_HDF5GDS, or use ncgds run")
        }
        (Err(error), ..) => Err(error),
        (_, Driver::Other { .. }, _) => forward("another HDF5 driver was asked for"),
        (Ok(Reached::Driver(_)), _, Some(comm)) => {
            Comm::duplicate(stack.library(), comm).map(|comm| {
                let path = std::fs::canonicalize(path).ok();
                Route::Parallel(Arc::new(Parallel::new(
                    comm,
                    path,
                    writable,
                    classic_model,
                    settings.cufile,
                )))
            })
        }
        (Ok(Reached::Driver(Some(disk))), ..) => Ok(Route::Gds(disk)),
        // A URL, which libnetcdf reads through a driver of its own.
        _ if id.is_none() => forward("the file is not on disk"),
        _ => Err(Error::because(
            code::EHDFERR,
            format!(
                "{} did not reach the gds driver; set NCGDS_VFD=off to go on without it",
                path.display()
            ),
        )),
    };
    let route = route.inspect_err(|_| netcdf.abort(ncid))?;
    if !matches!(route, Route::Forward { .. }) || gpu::cuda_is_loaded() {
        workers::set_threads(settings.threads);
    }
    memory::set_budget(settings.memory);
    if !matches!(route, Route::Forward { .. }) || settings.report.is_some() {
        lifecycle::watch(stack);
    }
    let file = File {
        stack,
        path: crate::report::text(path.as_os_str().as_bytes()),
        id,
        hdf5,
        driver: if hdf5 { driver } else { Driver::Stock },
        route,
        writable,
        classic_model,
        purge_types: settings.purge_types,
        report: settings.report,
        vars: Default::default(),
    };
    session.files.borrow_mut().insert(ncid, file);
    Ok(())
}

fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().as_ref().map(FileId::from)
}

/// The driver of an earlier open of the same file. HDF5 cannot share a file between two drivers.
fn first_driver(session: &Session, stack: &Stack, path: &Path) -> Option<Driver> {
    let mut files = session.files.borrow_mut();
    let mut others =
        files.all().filter(|file| file.id.is_some() && file.stack.index == stack.index).peekable();
    let id = others.peek().and_then(|_| file_id(path))?;
    let serial = |file: &&mut File| match &file.route {
        Route::Gds(disk) => !disk.is_closed(),
        route => matches!(route, Route::Forward { .. }),
    };
    let first = others.filter(serial).find(|file| file.id == Some(id))?;
    session.shared.set(true);
    Some(first.driver.clone())
}

/// Whether HDF5's signature is where it can be: at 0, or after a user block of 512, 1024, … bytes.
fn is_hdf5_file(path: &Path) -> bool {
    let Ok(file) = std::fs::File::open(path) else { return false };
    let signature_at = |at| {
        let mut signature = [0; 8];
        file.read_exact_at(&mut signature, at).ok().map(|()| signature)
    };
    let places = std::iter::once(0).chain((9..63).map(|bit| 1 << bit));
    places.map_while(signature_at).any(|signature| signature == driver::SIGNATURE)
}

impl Opening<'_> {
    /// Whether the mode has our flag, and not netCDF 4.10's `NC_UDF7`, which is the same bit.
    fn is_flagged(&self, path: &Path) -> bool {
        let ours_anyway =
            || if self.create { self.mode & mode::NETCDF4 != 0 } else { is_hdf5_file(path) };
        self.mode & mode::HDF5GDS != 0
            && (!self.stack.netcdf.has_format_in_our_slot() || ours_anyway())
    }

    /// The real call, with `driver` in place of HDF5's default. That we cannot reach HDF5 only
    /// matters if the file turns out to need it, so that error is left for the caller to weigh.
    fn with_driver(
        &self,
        mode: c_int,
        driver: &Driver,
        settings: &Settings,
        flagged: bool,
    ) -> Result<(c_int, Result<Reached>)> {
        let hdf5 = match hooks::install(self.stack, lifecycle::on_event) {
            Ok(hdf5) => hdf5,
            Err(error) if self.create && (flagged || mode & mode::NETCDF4 != 0) => {
                return Err(error);
            }
            Err(error) => return Ok(((self.real)(mode)?, Err(error))),
        };
        let mut reached = Ok(Reached::Nothing);
        let in_hdf5 = |open: Open| {
            let (file, outcome) = self
                .open_in_hdf5(hdf5, open, driver, settings)
                .map_or_else(|error| (-1, Err(error)), |(file, reached)| (file, Ok(reached)));
            reached = outcome;
            file
        };
        let ncid = hooks::intercept_open(in_hdf5, || (self.real)(mode));
        let reached = reached?;
        Ok((ncid?, Ok(reached)))
    }

    fn open_in_hdf5(
        &self,
        hdf5: &Hdf5,
        open: Open,
        driver: &Driver,
        settings: &Settings,
    ) -> Result<(Hid, Reached)> {
        if self.comm.is_some() {
            // Every rank must choose the same, whether or not it has a GPU.
            let _ = hdf5.align(open.fapl, ALIGNED_FROM, PAGE);
            hdf5.read_metadata_independently(open.fapl)?;
            return Ok(((open.proceed)(), Reached::Driver(None)));
        }
        if !hdf5.has_default_driver(open.fapl)? {
            return Ok(((open.proceed)(), Reached::Nothing));
        }
        if let Driver::Other { name, config } = driver {
            set_other_driver(hdf5, open.fapl, name, config.as_deref())?;
            return Ok(((open.proceed)(), Reached::Driver(None)));
        }
        if driver::select(hdf5, open.fapl)? {
            hdf5.at_close(lifecycle::before_hdf5_closes);
        }
        if gpu::cuda_is_loaded() && settings.cufile != CufilePolicy::Off {
            hdf5.align(open.fapl, ALIGNED_FROM, PAGE)?;
        }
        let file = driver::for_netcdf(settings.cufile, open.proceed);
        let disk = (file >= 0).then(|| DiskFile::with_handle(hdf5.driver_handle(file)?)).flatten();
        Ok((file, Reached::Driver(disk)))
    }
}

fn set_other_driver(hdf5: &Hdf5, fapl: Hid, name: &CStr, config: Option<&CStr>) -> Result<()> {
    hdf5.set_driver_by_name(fapl, name, config).map_err(|_| {
        let name = printable(name.to_bytes());
        let cause = if hdf5.has_named_drivers() {
            let path = std::env::var_os("HDF5_PLUGIN_PATH");
            let path = path.map_or("unset".into(), |path| format!("\"{}\"", path.display()));
            format!("HDF5 cannot set up a driver \"{name}\"; check the name, HDF5.VFD.CONFIG and HDF5_PLUGIN_PATH, which is {path}")
        } else {
            let (major, minor, _) = hdf5.version;
            format!("the driver \"{name}\" needs HDF5 1.14 or later, not {major}.{minor}; use gds or off")
        };
        Error::because(code::EINVAL, cause)
    })
}
