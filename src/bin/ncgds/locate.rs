//! Finds the shim that belongs to this command, programs, and a libnetcdf.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

/// Our library, relative to the executable, so that an installation can be moved.
pub fn shim() -> Result<PathBuf> {
    let executable = std::env::current_exe().context("cannot find the ncgds executable")?;
    let bin = executable.parent().context("the ncgds executable is in no folder")?;
    let multiarch = format!("../lib/{}-linux-gnu", std::env::consts::ARCH);
    // Cargo's target folder, where `cargo test` fills only deps/; then a build tree or a prefix.
    let folders = ["deps", ".", "../lib", "../lib64", &multiarch].map(|folder| bin.join(folder));
    folders
        .iter()
        .flat_map(|folder| ["libncgds.so.0", "libncgds.so"].map(|name| folder.join(name)))
        .find_map(|path| path.canonicalize().ok())
        .with_context(|| {
            format!("no libncgds.so in {}/../lib; keep bin/ and lib/ together", bin.display())
        })
}

/// The file that `execvp` would run for `name`.
pub fn program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let runnable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(name)).find(runnable)
}

/// The libnetcdf that `--netcdf` names: the file, its folder or its prefix. Without the flag, the
/// first in `LD_LIBRARY_PATH`, in the prefix of the `nc-config` or `ncdump` in `PATH`, or known
/// to the system's loader.
pub fn netcdf(flag: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = flag {
        let found = if path.is_file() { path.canonicalize().ok() } else { netcdf_under(path) };
        return found.with_context(|| {
            format!("no libnetcdf at {}; give --netcdf the library or its prefix", path.display())
        });
    }
    let library_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let beside =
        |tool: &str| netcdf_under(program(tool.as_ref())?.canonicalize().ok()?.parent()?.parent()?);
    std::env::split_paths(&library_path)
        .find_map(|folder| netcdf_in(&folder))
        .or_else(|| ["nc-config", "ncdump"].into_iter().find_map(beside))
        .or_else(netcdf_of_loader)
        .context(
            "no libnetcdf found; load your site's netCDF module, install one (Debian: \
             libnetcdf-dev), or pass --netcdf PATH",
        )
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
