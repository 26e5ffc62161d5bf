//! The store of a netCDF-4 file that HDF5 has open through our driver, or holds in memory.
//! Imports point down this list.

mod dataset;

// What HDF5 calls.
#[allow(unsafe_code)]
pub mod driver;

#[allow(unsafe_code)]
pub(super) mod addresses;
#[allow(unsafe_code)]
mod image;

// An order of writes that keeps the file valid.
mod commit;

// The structures of an HDF5 file.
pub mod format;

pub use commit::note_deleted;
pub use dataset::Hdf5Store;
pub(super) use dataset::find_plausible_chunk;
