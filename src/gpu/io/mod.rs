//! Transfers between device memory and a file.

// Chooses for each transfer between the two ways below.
mod device_file;

// Through cuFile.
mod registered_file;

// Through host buffers of our own.
mod staging;

// Joins neighbouring pieces, and cuts them at the file's pages.
mod pages;

// Groups pieces so that each group fits a buffer.
mod loads;

mod error;

pub use device_file::{CufilePolicy, DeviceFile, Transport};
pub use error::{TransferError, TransferResult};
pub use loads::in_loads;
pub use pages::Placed;
