//! Buffers from the arena, and the room that is left for more.
//!
//! Taking a buffer never waits. The pipeline looks at [`Gpu::available`], and makes room first.

use super::span::DeviceSpan;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::device::Gpu;
use crate::gpu::pools::{Allocation, Need, Promise};
use crate::gpu::vendor::cuda::begin_use;
use crate::gpu::vendor::cufile;
use crate::sys::limits::page_size;
use std::sync::Arc;

const MIN_ALIGNMENT: usize = 256;
/// What DMA asks of an address on the GPU, whatever the size of the system's pages.
const DMA_ALIGNMENT: usize = 4096;

/// Device scratch, holding whatever its last user left. It returns to the arena when it and all
/// its spans are dropped, so work that is queued on it must be finished by then.
#[derive(Debug)]
pub struct DeviceBuffer(DeviceSpan);

impl DeviceBuffer {
    /// Bookkeeping bytes for each buffer, which count against the host's budget.
    pub const HOST_COST: usize = Allocation::HOST_BYTES;

    /// What a buffer of `len` bytes takes of the arena.
    pub fn cost(len: usize) -> usize {
        len.max(1).checked_next_multiple_of(alignment(len)).unwrap_or(usize::MAX)
    }

    pub fn span(&self) -> DeviceSpan {
        self.0.clone()
    }

    pub fn len(&self) -> usize {
        self.0.len
    }

    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }
}

fn alignment(len: usize) -> usize {
    if len > DMA_ALIGNMENT / 2 { DMA_ALIGNMENT } else { MIN_ALIGNMENT }
}

impl Gpu {
    /// Scratch aligned to 256 bytes, and to 4096 if it is longer than 2048. A full GPU, or a hard
    /// limit, gives `NC_ENOMEM`.
    ///
    /// # Locks
    /// Takes the arena's.
    pub fn alloc(&self, len: usize) -> Result<DeviceBuffer> {
        self.take(len, alignment(len), Need::Essential).map(DeviceBuffer)
    }

    /// Scratch for the `len` bytes of a file from `at` on, placed so that page boundaries in
    /// memory fall on those of the file, as DMA needs.
    ///
    /// # Locks
    /// Takes the arena's.
    pub fn alloc_like_file(&self, at: u64, len: usize, need: Need) -> Result<DeviceSpan> {
        let alignment = if len < cufile::MIN_TRANSFER_BYTES { alignment(len) } else { page_size() };
        let before = (at % alignment as u64) as usize;
        Ok(self.take(len.saturating_add(before), alignment, need)?.slice(before, len))
    }

    fn take(&self, len: usize, alignment: usize, need: Need) -> Result<DeviceSpan> {
        begin_use()?;
        self.require_primary_context()?;
        let cost = DeviceBuffer::cost(len);
        if cost >= 1 << 60 {
            return Err(Error::new(ErrorKind::GpuMemory));
        }
        let allocation = self.arena().allocate(cost, alignment, need)?;
        let (address, scratch) = (allocation.address(), Some(Arc::new(allocation)));
        Ok(DeviceSpan { gpu: self.clone(), address, len, managed: false, scratch })
    }

    /// How much of this GPU's memory we may have.
    pub fn limit(&self) -> usize {
        self.arena().limit()
    }

    /// Whether the limit is so tight that a request may fail for what else is under way. The values
    /// are then staged, and get the host's encoding.
    pub fn has_small_hard_limit(&self) -> bool {
        self.arena().has_small_hard_limit()
    }

    /// What is left of the limit, after buffers and promises.
    ///
    /// # Locks
    /// Takes the arena's.
    pub fn available(&self) -> usize {
        self.arena().available()
    }

    /// Waits until `bytes` are available, or no write is left that could free any. It also waits
    /// while very many writes are pending.
    ///
    /// # Locks
    /// Takes the arena's. The caller must hold none that a pending write needs in order to finish.
    pub fn wait_for_room(&self, bytes: usize) {
        self.arena().wait_for_room(bytes);
    }

    /// Sets aside `bytes` for work that has been queued.
    ///
    /// # Locks
    /// Takes the arena's.
    pub fn promise(&self, bytes: usize) -> Promise {
        self.arena().promise(bytes, 0)
    }

    /// Notes a write that will finish by itself and free its memory, so that
    /// [`Self::wait_for_room`] waits for it.
    ///
    /// # Locks
    /// Takes the arena's.
    pub fn promise_to_write(&self) -> Promise {
        self.arena().promise(0, 1)
    }
}
