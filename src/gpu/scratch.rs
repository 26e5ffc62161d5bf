//! Buffers from the [arena](super::arena), and the room that is left for more.
//!
//! Taking a buffer never waits. The pipeline looks at [`Gpu::available`], and makes room first.

use super::arena::{Block, Need};
use super::context::Gpu;
use super::driver::{begin_use, forked};
use super::pages::WORTH_CUFILE;
use super::span::DeviceSpan;
use crate::error::{Error, Result, code};
use crate::sys::limits::page_size;
use crate::sys::memory::{self, Charge};
use crate::sys::workers::MOST_WRITES;
use std::ops::Range;
use std::sync::Arc;

const SMALLEST: usize = 256;
/// What DMA asks of an address on the GPU, whatever the size of the system's pages.
const DMA_ALIGNMENT: usize = 4096;

/// Device scratch, holding whatever its last user left. It returns to the arena when it and all
/// its spans are dropped, so work that is queued on it must be finished by then.
#[derive(Debug)]
pub struct DeviceBuffer(DeviceSpan);

impl DeviceBuffer {
    /// What the books on one buffer count against the host's budget.
    pub const HOST_COST: usize = memory::OVERHEAD;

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
    if len > DMA_ALIGNMENT / 2 { DMA_ALIGNMENT } else { SMALLEST }
}

impl Gpu {
    /// Scratch aligned to 256 bytes, and to 4096 if it is longer than 2048. A full GPU, or a hard
    /// limit, gives `NC_ENOMEM`.
    pub fn alloc(&self, len: usize) -> Result<DeviceBuffer> {
        self.take(len, alignment(len), Need::Essential).map(DeviceBuffer)
    }

    /// Scratch for the `len` bytes of a file from `at` on, whose pages begin where the file's do.
    pub fn alloc_like_file(&self, at: u64, len: usize, need: Need) -> Result<DeviceSpan> {
        let alignment = if len < WORTH_CUFILE { alignment(len) } else { page_size() };
        let before = (at % alignment as u64) as usize;
        Ok(self.take(len.saturating_add(before), alignment, need)?.slice(before, len))
    }

    fn take(&self, len: usize, alignment: usize, need: Need) -> Result<DeviceSpan> {
        begin_use()?;
        let cost = DeviceBuffer::cost(len);
        if cost >= 1 << 60 {
            return Err(Error::new(code::ENOMEM));
        }
        let (block, range) = self.0.arena.take(cost, alignment, need)?;
        let (address, _books) = (range.start, Charge::new(DeviceBuffer::HOST_COST));
        let scratch = Some(Arc::new(Piece { gpu: self.clone(), block, range, _books }));
        Ok(DeviceSpan { gpu: self.clone(), address, len, managed: false, scratch })
    }

    /// How much of this GPU's memory we may have.
    pub fn limit(&self) -> usize {
        self.0.arena.limit()
    }

    /// What is left of the limit, after buffers and promises.
    pub fn available(&self) -> usize {
        self.limit().saturating_sub(self.0.arena.books(|books| books.committed))
    }

    /// Waits until `bytes` are available, or no write is left that could free any. It also waits
    /// while very many small writes are behind, whose books would grow slow.
    pub fn wait_for_room(&self, bytes: usize) {
        let most = self.limit().saturating_sub(bytes);
        self.0.arena.wait_until(|books| {
            (books.committed <= most && books.writes < MOST_WRITES) || books.writes == 0
        });
    }

    /// Sets aside `bytes` for work that has been queued.
    pub fn promise(&self, bytes: usize) -> Promise {
        self.0.arena.books(|books| books.committed += bytes);
        Promise { gpu: self.clone(), bytes, writes: 0 }
    }

    /// Notes a write that needs no caller to finish, and so is worth waiting for.
    pub fn promise_to_write(&self) -> Promise {
        self.0.arena.books(|books| books.writes += 1);
        Promise { gpu: self.clone(), bytes: 0, writes: 1 }
    }
}

/// It holds until it is dropped.
pub struct Promise {
    gpu: Gpu,
    bytes: usize,
    writes: usize,
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !forked() {
            self.gpu.0.arena.books(|books| {
                books.committed -= self.bytes;
                books.writes -= self.writes;
            });
        }
    }
}

/// A range of the arena that is in use.
pub(super) struct Piece {
    gpu: Gpu,
    pub block: Arc<Block>,
    range: Range<u64>,
    _books: Charge,
}

impl Drop for Piece {
    fn drop(&mut self) {
        if !forked() {
            self.gpu.0.arena.give_back(&self.block, self.range.clone());
        }
    }
}
