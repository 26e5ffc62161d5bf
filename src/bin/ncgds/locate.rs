//! Finds the shim that belongs to this command, programs, and a libnetcdf.

mod netcdf;
mod path;
#[allow(unsafe_code)]
mod python;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use netcdf::{Found, Search, is_netcdf};
pub use path::program;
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

/// The libnetcdf that `--netcdf` names, or else the one that the user most likely works with.
pub fn netcdf(flag: Option<&Path>) -> Result<PathBuf> {
    let search = Search::new(flag);
    let found = search.first?;
    if let Some(warning) = search.python.and_then(|python| python.warning()) {
        ncgds::error::warn(format_args!("warning: {warning}"));
    }
    Ok(found.path)
}
