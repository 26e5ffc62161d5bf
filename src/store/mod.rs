//! Where a variable's chunks are in its file, and where new ones go.
//!
//! The pipeline knows a file format only through these traits. A store hands out addresses, and the
//! pipeline moves the bytes. Any method may call HDF5, so a store is only used under the library lock.

pub mod hdf5_mpi;

pub mod hdf5;

mod interface;

pub use interface::{ExclusiveStore, Extent, Store, StoredChunk};
