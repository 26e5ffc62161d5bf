//! The data path.

pub mod device;
pub mod host;
