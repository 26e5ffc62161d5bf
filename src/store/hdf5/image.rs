//! The filtered chunks of a read-only file that HDF5 holds in memory.
//!
//! HDF5 copies each stored chunk for us, within the call. So the image's bounds are HDF5's to check,
//! and no worker ever sees memory that the program may free once the file is closed.

use crate::error::{Error, ErrorKind, Result};
use crate::model::{Key, Plan};
use crate::native::Dataset;
use crate::stages::host;
use crate::store::interface::{Extent, StoredChunk};
use crate::sys::memory::Buffer;

/// For an image of `image_len` bytes. Only the extent's length is known.
pub fn locate(dataset: Dataset, plan: &Plan, key: &Key, image_len: u64) -> Result<Option<Extent>> {
    let is_plausible = |len: usize| {
        len as u64 <= image_len
            && (host::may_be_padded(&plan.filters)
                || len <= host::stored_limit(&plan.filters, plan.chunk_bytes()))
    };
    match dataset.filtered_chunk_len(key)? {
        Some(len) if !is_plausible(len) => Err(Error::new(ErrorKind::File)),
        found => Ok(found.map(|len| Extent { at: 0, len, skipped: 0 })),
    }
}

pub fn fetch(dataset: Dataset, plan: &Plan, key: &Key, extent: Extent) -> Result<StoredChunk> {
    assert!(!plan.filters.is_empty(), "libnetcdf has the other variables of an image");
    let mut bytes = Buffer::new(extent.len)?;
    // SAFETY: the dataset has filters.
    let skipped = unsafe { dataset.copy_filtered_chunk(key, &mut bytes) }?;
    StoredChunk::in_memory(plan, bytes, skipped)
}
