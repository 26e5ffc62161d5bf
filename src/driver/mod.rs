//! The HDF5 file driver "gds": cuFile for device memory, POSIX for host memory.
//!
//! HDF5 sees an ordinary driver. The pipeline sees more: it asks HDF5 only where a chunk is or
//! should go ([`addresses`]), and moves the bytes itself, on any thread, through a [`Claim`].
//!
//! A write that would spoil the last sync is [`held`] until the next, which is a [`commit`].

pub mod addresses;
mod callbacks;
mod claim;
mod class;
mod commit;
mod file;
mod fork;
mod handle;
mod held;
mod known;
mod ledger;
mod listed_ids;
mod order;
mod overwrite;
mod owners;
mod redo;
mod scratch;
mod sharing;
mod writer;

pub use callbacks::{abandon_files, for_netcdf, has_followed_links};
pub use claim::{Claim, Place, Space};
pub use class::{is_registered, plugin_class, select, withdraw};
pub use file::{DiskFile, FileId, Unwritten, has_any_failed};
pub use ledger::Access;
pub use listed_ids::watch as watch_listed_ids;
pub use sharing::install as share_with_default;
