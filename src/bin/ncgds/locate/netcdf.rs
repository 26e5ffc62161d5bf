//! Which libnetcdf the user works with. There can be two: Python's, and that of C and Fortran.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::path::program;
use super::python::{self, Answer, Python};

pub struct Found {
    pub path: PathBuf,
    /// How it was found, for the user.
    pub by: String,
    /// The user has set up this library for C and Fortran, as by loading a module.
    pub is_module: bool,
}

pub struct Search {
    pub first: Result<Found>,
    /// Another library, if Python's is not that of C and Fortran.
    pub second: Option<Found>,
    /// `None` if there is no Python, or if `--netcdf` has left no choice.
    pub python: Option<Python>,
}

impl Search {
    pub fn new(flag: Option<&Path>) -> Self {
        if let Some(path) = flag {
            return Self { first: named_by_flag(path), second: None, python: None };
        }
        let python = python::of_user();
        let chosen = python.as_ref().is_some_and(|python| python.is_chosen);
        let (first, second) = match (python.as_ref().and_then(of_python), of_compiled_programs()) {
            (Some(pythons), Some(other)) if pythons.path == other.path => {
                (Some(Found { by: format!("{}, and {}", pythons.by, other.by), ..other }), None)
            }
            (Some(pythons), Some(other)) if other.is_module && !chosen => {
                (Some(other), Some(pythons))
            }
            (Some(pythons), other) => (Some(pythons), other),
            (None, other) => (other, None),
        };
        let first = first.with_context(|| {
            format!(
                "no libnetcdf found{}; load your site's netCDF module, install one (Debian: \
                 libnetcdf-dev; Python: pip install netCDF4), or pass --netcdf PATH",
                why_not(python.as_ref())
            )
        });
        Self { first, second, python }
    }
}

/// `path` is the file, its folder, its prefix, or the prefix of a Python that loads it.
fn named_by_flag(path: &Path) -> Result<Found> {
    let file = if path.is_file() { path.canonicalize().ok() } else { netcdf_under(path) };
    if let Some(path) = file {
        return Ok(Found { path, by: "--netcdf".into(), is_module: false });
    }
    let python = python::under(path);
    python.as_ref().and_then(of_python).with_context(|| {
        let (path, why) = (path.display(), why_not(python.as_ref()));
        format!("no libnetcdf at {path}{why}; give --netcdf the library or its prefix")
    })
}

fn of_python(python: &Python) -> Option<Found> {
    let Answer::Loads { netcdf, .. } = &python.answer else { return None };
    let by = format!("importing netCDF4 in {}", python.path.display());
    Some(Found { path: netcdf.clone(), by, is_module: false })
}

fn why_not(python: Option<&Python>) -> String {
    python.and_then(Python::lack).map(|lack| format!(" ({lack})")).unwrap_or_default()
}

/// The first in `LD_LIBRARY_PATH`, in the prefix of the `nc-config` or `ncdump` in `PATH`, or known
/// to the system's loader.
fn of_compiled_programs() -> Option<Found> {
    let systems = netcdf_of_loader();
    let library_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let beside = |tool: &str| {
        let tool = program(tool.as_ref())?;
        let path = netcdf_under(tool.canonicalize().ok()?.parent()?.parent()?)?;
        Some((path, format!("the prefix of {}", tool.display())))
    };
    let (path, by) = std::env::split_paths(&library_path)
        .find_map(|folder| Some((netcdf_in(&folder)?, "LD_LIBRARY_PATH".into())))
        .or_else(|| ["nc-config", "ncdump"].into_iter().find_map(beside))
        .or_else(|| Some((systems.clone()?, "the system's loader".into())))?;
    Some(Found { is_module: systems.as_ref() != Some(&path), path, by })
}

fn netcdf_under(prefix: &Path) -> Option<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    [".", "lib", "lib64", &multiarch].iter().find_map(|folder| netcdf_in(&prefix.join(folder)))
}

fn netcdf_in(folder: &Path) -> Option<PathBuf> {
    first_netcdf(folder.read_dir().ok()?.flatten().map(|entry| entry.path()))
}

fn netcdf_of_loader() -> Option<PathBuf> {
    let cache = Command::new("/sbin/ldconfig").arg("-p").output().ok()?.stdout;
    let cache = String::from_utf8_lossy(&cache);
    first_netcdf(cache.lines().filter_map(|line| Some(line.split_once(" => ")?.1.into())))
}

/// The shortest name wins: `libnetcdf.so` before its versions, and serial before `_mpi`.
fn first_netcdf(files: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    let libraries = files.filter(|path| path.file_name().is_some_and(is_netcdf) && path.is_file());
    libraries.min_by_key(|path| (path.as_os_str().len(), path.clone()))?.canonicalize().ok()
}

/// Whether a file name is the C library's: Debian's MPI build and a wheel's renamed copy too.
pub fn is_netcdf(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.contains(".so")
        && ["libnetcdf.so", "libnetcdf_mpi.so", "libnetcdf-"].iter().any(|s| name.starts_with(s))
}
