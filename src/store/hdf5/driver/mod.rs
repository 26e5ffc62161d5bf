//! The HDF5 file driver "gds".
//!
//! HDF5 sees an ordinary driver over a [`crate::disk::DiskFile`]. The pipeline asks HDF5 only where a
//! chunk is or should go, and moves the bytes itself, on any thread.

mod backing;
mod callbacks;
mod class;
mod handle;
mod listed_ids;
mod sharing;
mod sleep;

pub use backing::distrust_open_files;
pub use callbacks::{abandon_files, for_netcdf, has_followed_links};
pub use class::{is_registered, plugin_class, register, select, withdraw};
pub use listed_ids::{before_any_census, watch as watch_listed_ids};
pub use sharing::install as share_with_default;
pub use sleep::Sleeper;
