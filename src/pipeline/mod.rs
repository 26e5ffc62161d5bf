//! The data path: from the caller's buffer to chunks in the file, and back.
//!
//! [`Cache`] holds what is in between, for all files of the process. It is used under the
//! dispatcher's lock, on the caller's thread, which makes every HDF5 call. Workers get the rest.

mod ahead;
mod behind;
mod cache;
mod chunk;
pub mod device;
pub mod direct;
mod get_device;
mod get_host;
pub mod host;
mod put_device;
mod put_host;
mod runs;
pub mod staging;
mod store;
mod transfer;

pub use cache::{Cache, StoreId};
pub use transfer::{Transfer, User};
