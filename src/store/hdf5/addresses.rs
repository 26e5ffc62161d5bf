//! Where a dataset's bytes are, or should go.
//!
//! HDF5's own address lookup walks the whole chunk index. So we make a direct chunk read or write
//! with a token for a buffer, and the driver notes the address that HDF5 asks for in place of doing
//! the transfer. That takes logarithmic time, and keeps HDF5's chunk cache coherent.

use crate::error::Result;
use crate::native::token::with_token;
use crate::native::{ChunkLookup, Dataset};
use crate::store::interface::Extent;
use crate::sys::scoped;
use std::cell::Cell;

thread_local! {
    static FILLING: Cell<bool> = const { Cell::new(false) };
}

/// Whether HDF5 is allocating contiguous storage for us, so that all that it writes is fill.
pub(super) fn is_filling() -> bool {
    FILLING.get()
}

/// A dataset of a file that is open through this driver, or is an `MpiFile`.
#[derive(Clone, Copy)]
pub struct Addresses(pub Dataset);

impl Addresses {
    pub fn find_chunk(&self, key: &[usize]) -> Result<Option<Extent>> {
        // SAFETY: the token is never touched.
        match with_token(|token| unsafe { self.0.read_chunk(key, token) })? {
            (ChunkLookup::Missing, _) => Ok(None),
            (ChunkLookup::Found { skipped }, asked) => {
                asked.map(|(at, len)| Some(Extent { at, len, skipped }))
            }
        }
    }

    /// Enters a chunk of `len` bytes in the index, with a filter mask. The caller must then write it.
    pub fn allocate_chunk(&self, key: &[usize], len: usize, skipped: u32) -> Result<u64> {
        // SAFETY: the token is never touched.
        Ok(with_token(|token| unsafe { self.0.write_chunk(key, len, skipped, token) })?.1?.0)
    }

    /// Allocates contiguous storage. HDF5 fills it, unless the caller is about to write `all`.
    pub fn allocate_contiguous(&self, all: bool) -> Result<u64> {
        // SAFETY: this driver never touches the token, and has HDF5 pass it on unsieved.
        let allocate = || with_token(|token| unsafe { self.0.write_contiguous(all, token) });
        Ok(scoped::with_value(&FILLING, true, allocate)?.1?.0)
    }
}
