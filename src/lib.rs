//! ncgds: a C-ABI shim in front of libnetcdf. `docs/dev/architecture.md` tells how a call travels.
//!
//! Imports point down this list, and only the modules that allow it hold `unsafe`.

// The exported symbols.
#[allow(unsafe_code)]
mod abi;

// Open files, and the route that each takes.
mod dispatch;

// The chunk cache, write-behind and read-ahead.
pub mod pipeline;

// Where chunks are in a file, and where new ones go.
mod store;

// The bytes of an open file, whatever its format.
mod disk;

// Conversion and filters, on the host and the GPU.
pub mod stages;

// The real libnetcdf, HDF5 and MPI.
#[allow(unsafe_code)]
mod native;

// The table of HDF5 filters that we run ourselves.
pub mod codec;

pub mod report;

pub mod config;

// CUDA and cuFile.
#[allow(unsafe_code)]
pub mod gpu;

// Memory, threads and the rest of the operating system.
#[allow(unsafe_code)]
pub mod sys;

pub mod model;

pub mod note;

pub mod error;

#[allow(unsafe_code)]
mod stderr;
