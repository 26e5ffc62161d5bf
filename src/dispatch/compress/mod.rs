//! `NCGDS_COMPRESS`. `docs/compress.md` is the user's view.
//!
//! A new file that it names is created as netCDF-4, and its variables get the codec at the last moment
//! before libnetcdf makes their datasets. A program that has asked for a classic file goes on treating
//! it as one, so the calls that netCDF-4 would refuse or spoil are adapted.
//!
//! Imports point down this list. All of it runs under the library lock.

mod create;

// The program's definitions, and its puts.
mod definitions;
mod records;

mod attributes;
mod renames;

mod adapter;

mod fill;
mod storage;

mod chunks;
mod state;

pub use attributes::Attribute;
pub use create::{begin, choose_for_create};
pub use definitions::{Definition, before_abort, before_close, define};
pub use records::before_transfer;
pub use state::are_there_any;
pub use storage::decide_storage;
