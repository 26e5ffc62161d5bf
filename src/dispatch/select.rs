//! Putting a driver in place, inside the `H5Fcreate` or `H5Fopen` that libnetcdf makes.

use super::session::Driver;
use super::{lifecycle, outsiders};
use crate::config::Settings;
use crate::disk::DiskFile;
use crate::error::{Error, ErrorKind, Result, printable};
use crate::gpu::{self, CufilePolicy};
use crate::native::Hdf5File;
use crate::native::hdf5::{Hdf5, Hid};
use crate::native::hooks::Open;
use crate::native::mpi::{self, MpiFile};
use crate::note::Note;
use crate::pipeline::ranks;
use crate::store::hdf5::driver;
use crate::sys::library_lock::LibraryLock;
use crate::sys::limits::page_size;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// Objects of so many pages and more start on a page, for DMA. That costs under 1% of their space.
const ALIGNED_FROM: u64 = 64;
const SMALLEST_PAGE: u64 = 4096;

/// An open of the same file that is still in use.
pub struct Earlier {
    pub driver: Driver,
    /// If it took the gds route.
    pub gds: Option<(Arc<DiskFile>, Hdf5File)>,
}

pub struct Selection<'a> {
    pub driver: &'a Driver,
    pub settings: &'a Settings,
    pub earlier: Option<Earlier>,
    pub create: bool,
    pub writable: bool,
    pub parallel: bool,
    /// The file is to be read from memory.
    pub is_image: bool,
}

/// What came of it.
pub enum Reached {
    /// There was no such call, or it had a driver that is not ours.
    Nothing,
    /// We cannot get at libnetcdf's calls.
    Unhookable(Error),
    /// The file is left to libnetcdf, for this reason.
    Declined(Note),
    /// The same, because we cannot get at HDF5's calls to MPI-IO.
    WithoutMpiIo(Error),
    Parallel(Arc<MpiFile>, Hdf5File),
    Gds(Arc<DiskFile>, Hdf5File),
}

impl Reached {
    pub fn in_hdf5(&self) -> Option<Hdf5File> {
        match self {
            Self::Parallel(_, file) | Self::Gds(_, file) => Some(*file),
            _ => None,
        }
    }
}

impl Selection<'_> {
    /// Makes the call, and gives the file's id.
    pub fn open(&self, hdf5: &'static Hdf5, open: Open) -> Result<(Hid, Reached)> {
        if self.parallel {
            // Every rank must choose the same, whatever its pages, and whether or not it has a GPU.
            let _ = hdf5.align(open.fapl, ALIGNED_FROM * SMALLEST_PAGE, SMALLEST_PAGE);
            if !mpi::has_files() {
                ranks::forget_all(&LibraryLock::take());
            }
            let (id, file) = MpiFile::open(hdf5, &open, self.writable);
            let reached = |file| Reached::Parallel(file, Hdf5File { hdf5, id });
            return Ok((id, file.map_or_else(Reached::WithoutMpiIo, reached)));
        }
        if self.is_image {
            return open_image(hdf5, open);
        }
        if !hdf5.has_default_driver(open.fapl)? {
            return Ok(((open.proceed)(), Reached::Nothing));
        }
        // A dataset with strings or vlens keeps a pointer to the open through which it was last
        // used, and HDF5 follows it after that open is closed. With one id for all, none ever is.
        if let Some((disk, file)) = self.earlier.as_ref().and_then(|earlier| earlier.gds.clone())
            && !self.create
            && (disk.is_writable() || !self.writable)
        {
            return Ok((file.share()?, Reached::Gds(disk, file)));
        }
        match self.driver {
            Driver::Other { name, config } => {
                set_other_driver(hdf5, open.fapl, name, config.as_deref())?;
                Ok(((open.proceed)(), Reached::Nothing))
            }
            _ => self.open_with_gds(hdf5, open),
        }
    }

    fn open_with_gds(&self, hdf5: &'static Hdf5, open: Open) -> Result<(Hid, Reached)> {
        let policy = self.settings.cufile;
        if !driver::is_registered(hdf5) && !keep_watch(hdf5) {
            return Ok(((open.proceed)(), Reached::Declined(Note::Hdf5Unwatched)));
        }
        driver::select(hdf5, open.fapl)?;
        if gpu::cuda_is_loaded() && policy != CufilePolicy::Off {
            let page = page_size() as u64;
            hdf5.align(open.fapl, ALIGNED_FROM * page, page)?;
        }
        let id = driver::for_netcdf(policy, open.proceed);
        let file = Hdf5File { hdf5, id };
        let disk = (id >= 0).then(|| DiskFile::with_handle(file.driver_handle()?)).flatten();
        let reached = match disk {
            Some(disk) if disk.for_netcdf => Reached::Gds(disk, file),
            _ => Reached::Declined(Note::HeldByHdf5),
        };
        Ok((id, reached))
    }
}

/// The driver stays the one that libnetcdf has chosen, and only the decoding is ours.
fn open_image(hdf5: &'static Hdf5, open: Open) -> Result<(Hid, Reached)> {
    if !driver::is_registered(hdf5) && !keep_watch(hdf5) {
        return Ok(((open.proceed)(), Reached::Declined(Note::Hdf5Unwatched)));
    }
    driver::register(hdf5)?;
    let file = Hdf5File { hdf5, id: (open.proceed)() };
    let name = Path::new(OsStr::from_bytes(open.name.to_bytes()));
    let reached = match (file.id >= 0).then(|| file.len_if_read_only()).flatten() {
        Some(len) => Reached::Gds(DiskFile::image(hdf5.stack, len, name), file),
        None => Reached::Declined(Note::InMemory),
    };
    Ok((file.id, reached))
}

/// Sees to it that we hear when HDF5 shuts down, and when others open our files. False if we cannot.
fn keep_watch(hdf5: &'static Hdf5) -> bool {
    driver::share_with_default(hdf5, outsiders::welcome_guest).is_ok()
        && hdf5.at_close(lifecycle::before_hdf5_closes)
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
        Error::because(ErrorKind::Invalid, cause)
    })
}
