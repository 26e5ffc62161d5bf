//! The store of a netCDF-4 file that HDF5 has open through our driver.

mod dataset;

pub(super) use dataset::find_plausible_chunk;
pub use dataset::{Hdf5Store, UncommittedBytes};
