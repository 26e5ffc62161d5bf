//! CDF-1, CDF-2 and CDF-5 files.
//!
//! libnetcdf keeps the header and works out every offset. It reaches the file's bytes through a small
//! table of functions, whose place we take. So its own small transfers, our large ones and the
//! background's all see one file, and we parse nothing.
//!
//! Imports point down this list. All of it is used under the file's own lock, never the library's.

// libnetcdf's table of functions.
#[allow(unsafe_code)]
mod ncio;

mod file;

// What libnetcdf has said of the variables.
mod variables;

// The blocks that libnetcdf works on.
mod blocks;

// Values that make way for a longer header, or longer records.
mod mover;

// Fill that has not been written yet.
mod owed;

pub use file::{ClassicFile, LEAST_OWED_BYTES};
pub use ncio::{abandon, file_of, outline_of, take_over};
