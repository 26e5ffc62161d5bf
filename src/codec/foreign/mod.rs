//! Filters whose compressor is not in this library, but in the one that HDF5's own filter uses.
//!
//! For blosc, bzip2 and szip we call that library, and not the filter's function around it, because
//! those functions are not fit for workers. blosc's goes through one global context, behind a mutex.
//! bzip2's allocates through HDF5 and szip's reports to its error stack, so both need HDF5's lock.
//! They also refuse a chunk that would grow, which takes a filter mask or loses the chunk. We leave
//! it room to grow.
//!
//! A filter belongs in the table if it is lossless, since the cache serves values that were never encoded,
//! and if it takes every chunk, since a failure behind the caller's back fails the whole file.
//! Any other plugin has to be [`trusted`].

mod blosc;
mod bzip2;
mod interface;
mod szip;
pub mod trusted;

pub use interface::{Foreign, Home};

use super::interface::Codec;

static FOREIGN: &[Foreign] = &[blosc::FILTER, bzip2::FILTER, szip::FILTER];

pub fn with_id(id: u32) -> Option<&'static Foreign> {
    FOREIGN.iter().find(|foreign| foreign.codec.id == id)
}

pub(super) fn codec(id: u32) -> Option<&'static Codec> {
    with_id(id).map(|foreign| &foreign.codec).or_else(|| trusted::with_id(id))
}
