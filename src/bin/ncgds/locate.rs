//! Finds the shim that belongs to this command, programs, and a libnetcdf.

mod netcdf;
#[allow(unsafe_code)]
mod python;

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use netcdf::{Found, Search, is_netcdf};
pub use python::Python;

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
    folders_in_path().into_iter().map(|folder| folder.join(name)).find(|path| is_runnable(path))
}

/// The libnetcdf that `--netcdf` names, or else the one that the user most likely works with.
pub fn netcdf(flag: Option<&Path>) -> Result<PathBuf> {
    let search = Search::new(flag);
    let found = search.first?;
    if let Some(warning) = search.python.and_then(|python| python.warning()) {
        ncgds::error::warn(format_args!("warning: {warning}"));
    }
    Ok(found.path)
}

fn folders_in_path() -> Vec<PathBuf> {
    std::env::var_os("PATH").map(|path| std::env::split_paths(&path).collect()).unwrap_or_default()
}

fn is_runnable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
