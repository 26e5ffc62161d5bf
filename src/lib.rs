//! ncgds: a C-ABI shim in front of libnetcdf.

pub mod config;
pub mod error;
#[allow(unsafe_code)]
pub mod gpu;
pub mod model;
pub mod pipeline;
#[allow(unsafe_code)]
pub mod sys;
