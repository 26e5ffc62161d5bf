//! All of our memory on one GPU: a few large blocks, which are kept from file to file. Allocating
//! is slow, freeing stalls the whole GPU, and each block must be registered with cuFile.

use crate::error::{Error, ErrorKind, Result};
use crate::gpu::vendor::cuda::{Context, CudaResult, forked, status};
use crate::gpu::vendor::cufile::Cufile;
use crate::sys::limits::page_size;
use crate::sys::lock;
use crate::sys::memory::{self, Charge};
use crate::sys::workers::{MOST_WRITES, Signal};
use once_cell::race::OnceNonZeroUsize;
use range_alloc::RangeAllocator;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

/// Each later block is three times all before it, so four of them make up the default limit.
const FIRST_BLOCK_BYTES: usize = 32 << 20;
const MAX_AUTOMATIC_LIMIT: usize = 1 << 30;
/// The kernels' self-checks and a few small chunks fit in this.
const MIN_LIMIT: usize = 1 << 20;

/// How much memory we may take on each GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceLimit {
    /// A share of what is free. Like `Soft`, it gives way to a chunk that needs more.
    #[default]
    Automatic,
    Soft(usize),
    Hard(usize),
}

static LIMIT: Mutex<DeviceLimit> = Mutex::new(DeviceLimit::Automatic);

pub fn set_device_limit(limit: DeviceLimit) {
    *lock(&LIMIT) = limit;
}

/// Whether a request may take the arena past a limit that is not hard.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Essential,
    Optional,
}

pub struct Arena {
    context: Context,
    automatic_limit: OnceNonZeroUsize,
    /// The arena's lock, with a condition variable for those who wait for room.
    usage: Signal<Usage>,
}

/// What is allocated and reserved. Its methods run under the arena's lock.
#[derive(Default)]
struct Usage {
    /// Oldest first, each with its free ranges.
    blocks: Vec<(Arc<Block>, RangeAllocator<u64>)>,
    /// The bytes that are in use or have been promised.
    committed_bytes: usize,
    /// How many background writes are under way. Each frees its memory when it ends.
    pending_writes: usize,
}

impl Usage {
    fn capacity(&self) -> usize {
        self.blocks.iter().map(|(block, _)| block.size).sum()
    }

    fn take(&mut self, len: usize, alignment: usize) -> Option<(Arc<Block>, Range<u64>)> {
        let found = self.blocks.iter_mut().find_map(|(block, free)| {
            Some((block.clone(), free.allocate_range_aligned(len as u64, alignment as u64).ok()?))
        })?;
        self.committed_bytes += len;
        Some(found)
    }

    /// Frees idle blocks, newest first, until at most `keep` bytes are left or none is idle.
    fn shrink_to(&mut self, keep: usize) {
        while self.capacity() > keep
            && let Some(idle) = self.blocks.iter().rposition(|(_, free)| free.is_empty())
        {
            self.blocks.remove(idle);
        }
    }
}

impl Arena {
    pub fn new(context: Context) -> Self {
        let usage = Signal::new(Usage::default());
        Self { context, automatic_limit: OnceNonZeroUsize::new(), usage }
    }

    pub fn has_small_hard_limit(&self) -> bool {
        matches!(*lock(&LIMIT), DeviceLimit::Hard(..FIRST_BLOCK_BYTES))
    }

    pub fn limit(&self) -> usize {
        let setting = *lock(&LIMIT);
        match setting {
            DeviceLimit::Hard(bytes) => bytes,
            DeviceLimit::Soft(bytes) => bytes.max(MIN_LIMIT),
            DeviceLimit::Automatic => {
                self.automatic_limit.get_or_init(|| self.share_of_free_memory()).get()
            }
        }
    }

    fn share_of_free_memory(&self) -> NonZeroUsize {
        let (mut free, mut total) = (0, 0);
        // SAFETY: stores two integers.
        let asked = self.context.run(|cuda| unsafe { cuda.cuMemGetInfo_v2(&mut free, &mut total) });
        let share =
            asked.map_or(FIRST_BLOCK_BYTES, |()| (free / 4).clamp(MIN_LIMIT, MAX_AUTOMATIC_LIMIT));
        NonZeroUsize::new(share).unwrap_or(NonZeroUsize::MIN)
    }

    /// What is left of the limit, after allocations and promises.
    ///
    /// # Locks
    /// Takes the arena's.
    pub fn available(&self) -> usize {
        self.limit().saturating_sub(self.usage.update(|usage| usage.committed_bytes))
    }

    /// Waits until `bytes` are available, or no write is left that could free any. It also waits
    /// while very many writes are pending, since each makes the search for a free range slower.
    ///
    /// # Locks
    /// Takes the arena's, and releases it while it waits.
    pub fn wait_for_room(&self, bytes: usize) {
        let most = self.limit().saturating_sub(bytes);
        self.usage.wait(|usage| {
            let has_room = usage.committed_bytes <= most && usage.pending_writes < MOST_WRITES;
            (has_room || usage.pending_writes == 0).then_some(())
        });
    }

    /// Counts `bytes` as in use, and `writes` as pending, until the result is dropped.
    ///
    /// # Locks
    /// Takes the arena's.
    pub fn promise(self: &Arc<Self>, bytes: usize, writes: usize) -> Promise {
        self.usage.update(|usage| {
            usage.committed_bytes += bytes;
            usage.pending_writes += writes;
        });
        Promise { arena: self.clone(), bytes, writes }
    }

    /// Takes `len` bytes, which must not be 0. It never waits for others to be freed.
    ///
    /// # Errors
    /// `NC_ENOMEM` if the GPU is full, or the limit is reached and may not be passed.
    ///
    /// # Locks
    /// Takes the arena's, and holds it while the driver allocates or frees a block.
    pub fn allocate(
        self: &Arc<Self>,
        len: usize,
        alignment: usize,
        need: Need,
    ) -> Result<Allocation> {
        let (block, range) = self.take_range(len, alignment, need)?;
        let _host_charge = Charge::new(Allocation::HOST_BYTES);
        Ok(Allocation { arena: self.clone(), block, range, _host_charge })
    }

    fn take_range(
        &self,
        len: usize,
        alignment: usize,
        need: Need,
    ) -> Result<(Arc<Block>, Range<u64>)> {
        let limit = self.limit();
        let is_hard = matches!(*lock(&LIMIT), DeviceLimit::Hard(_));
        // The lock is held while the arena grows, so that threads do not each add a block.
        self.usage.update(|usage| {
            if let Some(found) = usage.take(len, alignment) {
                return Ok(found);
            }
            // The driver promises no alignment to a page.
            let least = len + page_size();
            let busy = usage.blocks.iter().filter(|(_, free)| !free.is_empty());
            if busy.map(|(block, _)| block.size).sum::<usize>() + least <= limit {
                usage.shrink_to(limit - least);
            } else if is_hard || need == Need::Optional {
                return Err(Error::new(ErrorKind::GpuMemory));
            } else {
                // Going past the limit. Keep idle blocks for a few requests of this size, since the
                // next chunk is likely to be as large, and free the rest.
                usage.shrink_to(limit.saturating_add(least.saturating_mul(4)));
            }
            let room = limit.saturating_sub(usage.capacity());
            let wanted = (3 * usage.capacity()).max(FIRST_BLOCK_BYTES).max(4 * len).min(room);
            let block = Arc::new(self.new_block(usage, wanted.max(least), least)?);
            let free = RangeAllocator::new(block.start..block.start + block.len as u64);
            usage.blocks.push((block, free));
            usage.take(len, alignment).ok_or(Error::new(ErrorKind::GpuMemory))
        })
    }

    /// As much of `wanted` as the GPU has room for, but not under `least`.
    fn new_block(&self, usage: &mut Usage, mut wanted: usize, least: usize) -> CudaResult<Block> {
        loop {
            let failure = match Block::new(self.context, wanted) {
                Err(failure) if failure.status == status::OUT_OF_MEMORY => failure,
                other => return other,
            };
            if wanted == least {
                let before = usage.capacity();
                usage.shrink_to(0);
                if usage.capacity() == before {
                    return Err(failure);
                }
            }
            wanted = (wanted / 4).max(least);
        }
    }

    /// Frees the idle blocks that are beyond the limit.
    ///
    /// # Locks
    /// Takes the arena's, and holds it while the driver frees them.
    pub fn trim(&self) {
        let limit = self.limit();
        self.usage.update(|usage| usage.shrink_to(limit));
    }
}

/// Memory that is counted as in use, or a write that is counted as pending, until this is dropped.
/// Dropping it takes the arena's lock.
pub struct Promise {
    arena: Arc<Arena>,
    bytes: usize,
    writes: usize,
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !forked() {
            self.arena.usage.update(|usage| {
                usage.committed_bytes -= self.bytes;
                usage.pending_writes -= self.writes;
            });
        }
    }
}

/// A range of a block that is in use. Dropping it takes the arena's lock, and frees the range.
pub struct Allocation {
    arena: Arc<Arena>,
    pub block: Arc<Block>,
    range: Range<u64>,
    _host_charge: Charge,
}

impl Allocation {
    /// Bookkeeping bytes for each allocation, which count against the host's budget.
    pub const HOST_BYTES: usize = memory::OVERHEAD;

    pub fn address(&self) -> u64 {
        self.range.start
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if forked() {
            return;
        }
        self.arena.usage.update(|usage| {
            usage.committed_bytes -= (self.range.end - self.range.start) as usize;
            let own = usage.blocks.iter_mut().find(|(block, _)| Arc::ptr_eq(block, &self.block));
            if let Some((_, free)) = own {
                free.free_range(self.range.clone());
            }
        });
    }
}

/// One `cuMemAlloc` of `size` bytes, of which the `len` from the first page boundary are used.
pub struct Block {
    context: Context,
    base: u64,
    pub start: u64,
    len: usize,
    size: usize,
    registered: OnceLock<Option<&'static Cufile>>,
}

impl Block {
    fn new(context: Context, size: usize) -> CudaResult<Self> {
        let mut base = 0;
        // SAFETY: stores one address.
        context.run(|cuda| unsafe { cuda.cuMemAlloc_v2(&mut base, size) })?;
        let start = base.next_multiple_of(page_size() as u64);
        let len = size - (start - base) as usize;
        Ok(Self { context, base, start, len, size, registered: OnceLock::new() })
    }

    /// Pins the block for DMA, once, and says whether it is. If not, cuFile passes the data through
    /// a device buffer of its own. The context must be current.
    ///
    /// # Locks
    /// Other threads wait while the first one registers this block.
    pub fn register(&self, cufile: &'static Cufile) -> bool {
        let register = || cufile.register_buffer(self.start, self.len).then_some(cufile);
        self.registered.get_or_init(register).is_some()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(cufile) = self.registered.take().flatten() {
            // Also after a reset, or cuFile would take the next buffer at this address for it.
            let _entered = self.context.enter();
            cufile.deregister_buffer(self.start);
        }
        // SAFETY: the allocation is ours, and no range of it is in use.
        self.context.release(|cuda| unsafe { cuda.cuMemFree_v2(self.base) });
    }
}
