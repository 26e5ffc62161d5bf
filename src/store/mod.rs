//! Where a variable's chunks are in its file, and where new ones go.
//!
//! A store hands out addresses, and the pipeline moves the bytes. It knows HDF5 only through these
//! traits. Any of their methods may call HDF5, so they are only used under the library lock. A classic
//! file has no chunks to place, and needs no such lock.

pub mod classic;

pub mod hdf5_mpi;

pub mod hdf5;

mod interface;

pub use interface::{ExclusiveStore, Extent, Store, StoredChunk};
