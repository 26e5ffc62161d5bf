//! The HDF5 file driver "gds": cuFile for device memory, POSIX for host memory.
//!
//! HDF5 sees an ordinary driver. The pipeline sees more: it asks HDF5 only where a chunk is or
//! should go ([`addresses`]), and moves the bytes itself, on any thread, through a [`Claim`].

pub mod addresses;
mod callbacks;
mod claim;
mod class;
mod file;
mod patches;
mod recovery;

pub use callbacks::for_netcdf;
pub use claim::{Access, Claim};
pub use class::{plugin_class, select};
pub use file::{DiskFile, FileId};
pub use recovery::Overwrite;

pub const PAGE: u64 = crate::sys::file::PAGE as u64;
/// What an HDF5 file starts with, unless it has a user block.
pub const SIGNATURE: [u8; 8] = *b"\x89HDF\r\n\x1a\n";
