//! What every store does.

use crate::disk::{Access, Claim, DiskFile, Place};
use crate::error::Result;
use crate::model::{Key, Plan};
use crate::stages::host;
use crate::sys::memory::Buffer;
use std::sync::Arc;

/// The filter mask of a chunk to which no filter is applied.
const ALL_SKIPPED: u32 = u32::MAX;

/// Stored bytes of the file.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub at: u64,
    pub len: usize,
    /// The filter mask of a chunk.
    pub skipped: u32,
}

/// The storage of one variable.
pub trait Store: Send {
    /// Where a chunk is, if the file has it.
    ///
    /// # Errors
    /// The index is damaged, or gives a size that no such chunk can have.
    fn locate(&mut self, key: &Key) -> Result<Option<Extent>>;

    /// The chunk that [`Store::locate`] has found, in a form that a worker can take.
    fn fetch(&self, key: &Key, extent: Extent) -> Result<StoredChunk>;

    /// Enters a filtered chunk of `len` bytes in the index. The caller must then write it. It must
    /// keep the filter mask of the chunk that it has `replaced`.
    fn place_filtered(&mut self, key: &Key, len: usize, replaced: Option<Extent>) -> Result<Place>;
}

/// The storage of a variable in a file that only this process writes. Space can then be given out at
/// any time, and values can be written where they lie.
pub trait ExclusiveStore: Store {
    /// Nothing else may be called once this is true.
    fn is_closed(&self) -> bool;

    /// True if the file is known to have none of the variable's values.
    fn is_empty(&mut self) -> bool;

    /// Notes that a put has reached `index`. The variable grows once that is needed for a chunk.
    fn expect_growth(&mut self, index: &[usize]);

    /// Makes the variable as long as what has been put.
    fn extend(&mut self) -> Result<()>;

    /// The filtered chunk that the next one of this key will replace, damaged or not.
    fn replaced(&mut self, key: &Key) -> Result<Option<Extent>>;

    /// Makes a place for a whole unfiltered chunk, which the caller must then write. Contiguous
    /// storage must have been allocated, unless it is one block.
    fn place_unfiltered(&mut self, key: &Key) -> Result<Place>;

    /// The address of contiguous storage, once there is any.
    fn contiguous_address(&mut self) -> Result<Option<u64>>;

    /// Allocates contiguous storage, or the unfiltered chunk at `key`, for values that are then
    /// written where they lie. Contiguous storage is filled, unless `all` of it is to be written.
    fn allocate(&mut self, key: &Key, all: bool) -> Result<u64>;

    /// Whether to commit before [`ExclusiveStore::allocate`], so that the space cannot be one that
    /// the last commit still uses. A commit can fail, so this is never true twice in a row.
    fn wants_commit_before_allocating(&mut self) -> bool;

    /// Whether so much waits in memory for the next commit that one should be made now.
    fn is_commit_due(&self) -> bool;

    /// Makes all that has been placed in the file part of it on disk. A failure fails the file.
    fn commit(&mut self);
}

/// A chunk as the file has it.
pub enum StoredChunk {
    /// Any thread can read it.
    OnDisk(Arc<DiskFile>, Extent),
    /// The same, and no later write can come first.
    Claimed(Claim, Extent),
    /// It has been read already.
    InMemory { bytes: Buffer, skipped_filters: u32 },
}

impl StoredChunk {
    /// For a chunk that has been read already. A compressed stream can be padded to any length, and a
    /// call has no room for many such, so those are decoded at once.
    pub fn in_memory(plan: &Plan, bytes: Buffer, skipped_filters: u32) -> Result<Self> {
        if bytes.len() <= host::stored_limit(&plan.filters, plan.chunk_bytes()) {
            return Ok(Self::InMemory { bytes, skipped_filters });
        }
        let mut values = Buffer::new(plan.chunk_bytes())?;
        host::decode(&plan.filters, skipped_filters, bytes, &mut values)?;
        Ok(Self::InMemory { bytes: values, skipped_filters: ALL_SKIPPED })
    }

    /// For a chunk that is to be read once the call has returned.
    pub fn claimed(self) -> Self {
        match self {
            Self::OnDisk(disk, extent) => {
                let access = Access { write: false, device: false };
                Self::Claimed(disk.claim(extent.at, extent.len, access), extent)
            }
            other => other,
        }
    }

    /// The bytes, and a bit for each filter that was skipped when they were written.
    pub fn read(self) -> Result<(Buffer, u32)> {
        match self {
            Self::OnDisk(..) => self.claimed().read(),
            Self::Claimed(claim, extent) => {
                let mut bytes = Buffer::new(extent.len)?;
                claim.read(extent.at, &mut bytes)?;
                Ok((bytes, extent.skipped))
            }
            Self::InMemory { bytes, skipped_filters } => Ok((bytes, skipped_filters)),
        }
    }
}
