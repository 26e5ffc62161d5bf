//! The bytes of one open file: through POSIX for host memory, and through cuFile for a GPU's.
//!
//! It knows no file format. Any thread can move a range of bytes under a [`Claim`], and claims on the
//! same bytes keep their order. A write that would spoil the last sync is [`held`] in memory until
//! the next, when the format's [`Committer`] writes it.
//!
//! The *library* is whatever keeps the format's metadata, and hands out space in the file.

// A file whose format needs no commits.
pub mod plain;

// Any other open file. Each of these adds methods to it.
mod claim;
mod commit;
mod failure;
mod file;
mod fork;

// Its parts. Imports point down this list.
mod committer;
mod undo;

pub mod held;
mod known;
mod ledger;
pub mod scratch;
mod stamp;

pub use claim::{Claim, Place, Space};
pub use commit::CheckpointBlocker;
pub use committer::{Committer, Failure, Pending};
pub use failure::has_any_failed;
pub use file::{DiskFile, FileId};
pub use known::Known;
pub use ledger::Access;
pub use stamp::Stamp;
