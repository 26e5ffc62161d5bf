//! A file that needs no commits: its format is valid as long as its writes land in their order.
//!
//! As a rule a write has reached the system when it returns. In the background it joins the file's
//! [`queue`], where reads find it, and a worker makes it. Its errors are the system's own numbers,
//! which is what libnetcdf returns for such a file.

// Reads and writes that keep their order. It adds methods to the file.
mod ordered;

pub mod queue;

mod file;
mod write;

pub use file::PlainFile;
pub use write::{DeviceWrite, Pattern, Write};
