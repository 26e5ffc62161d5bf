//! All of our memory on one GPU: a few large blocks, which are kept from file to file. Allocating
//! is slow, freeing stalls the whole GPU, and each block must be registered with cuFile.

use super::context::Context;
use super::cufile::Cufile;
use super::driver::{Call, status};
use crate::error::{Error, Result, code};
use crate::sys::limits::page_size;
use crate::sys::lock;
use crate::sys::workers::Signal;
use once_cell::race::OnceNonZeroUsize;
use range_alloc::RangeAllocator;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

/// Each later block is three times all before it, so four of them make up the default limit.
const FIRST_BLOCK: usize = 32 << 20;
const MOST_BY_DEFAULT: usize = 1 << 30;
/// The kernels' self-checks and a few small chunks fit in this.
const LEAST: usize = 1 << 20;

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

pub(super) struct Arena {
    context: Context,
    automatic_limit: OnceNonZeroUsize,
    books: Signal<Books>,
}

#[derive(Default)]
pub(super) struct Books {
    /// Oldest first, each with its free ranges.
    blocks: Vec<(Arc<Block>, RangeAllocator<u64>)>,
    /// The bytes that are in use or have been promised.
    pub committed: usize,
    /// How many writes are under way that will give memory back with no help from a caller.
    pub writes: usize,
}

impl Books {
    fn capacity(&self) -> usize {
        self.blocks.iter().map(|(block, _)| block.size).sum()
    }

    fn take(&mut self, len: usize, alignment: usize) -> Option<(Arc<Block>, Range<u64>)> {
        let found = self.blocks.iter_mut().find_map(|(block, free)| {
            Some((block.clone(), free.allocate_range_aligned(len as u64, alignment as u64).ok()?))
        })?;
        self.committed += len;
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
        let books = Signal::new(Books::default());
        Self { context, automatic_limit: OnceNonZeroUsize::new(), books }
    }

    pub fn limit(&self) -> usize {
        let setting = *lock(&LIMIT);
        match setting {
            DeviceLimit::Hard(bytes) => bytes,
            DeviceLimit::Soft(bytes) => bytes.max(LEAST),
            DeviceLimit::Automatic => self.automatic_limit.get_or_init(|| self.share()).get(),
        }
    }

    fn share(&self) -> NonZeroUsize {
        let (mut free, mut total) = (0, 0);
        // SAFETY: stores two integers.
        let asked = self.context.run(|cuda| unsafe { cuda.cuMemGetInfo_v2(&mut free, &mut total) });
        let share = asked.map_or(FIRST_BLOCK, |()| (free / 4).clamp(LEAST, MOST_BY_DEFAULT));
        NonZeroUsize::new(share).unwrap_or(NonZeroUsize::MIN)
    }

    pub fn books<R>(&self, change: impl FnOnce(&mut Books) -> R) -> R {
        self.books.update(change)
    }

    pub fn wait_until(&self, ready: impl Fn(&Books) -> bool) {
        self.books.wait(|books| ready(books).then_some(()));
    }

    /// A range of `len` bytes, which must not be 0, and the block that it lies in.
    pub fn take(
        &self,
        len: usize,
        alignment: usize,
        need: Need,
    ) -> Result<(Arc<Block>, Range<u64>)> {
        let limit = self.limit();
        let is_hard = matches!(*lock(&LIMIT), DeviceLimit::Hard(_));
        // The lock is held while the arena grows, so that threads do not each add a block.
        self.books(|books| {
            if let Some(found) = books.take(len, alignment) {
                return Ok(found);
            }
            // The driver promises no alignment to a page.
            let least = len + page_size();
            let busy = books.blocks.iter().filter(|(_, free)| !free.is_empty());
            if busy.map(|(block, _)| block.size).sum::<usize>() + least <= limit {
                books.shrink_to(limit - least);
            } else if is_hard || need == Need::Optional {
                return Err(Error::new(code::ENOMEM));
            } else {
                // What one large chunk needs stays for the next. Blocks for smaller ones go.
                books.shrink_to(limit.saturating_add(least.saturating_mul(4)));
            }
            let room = limit.saturating_sub(books.capacity());
            let wanted = (3 * books.capacity()).max(FIRST_BLOCK).max(4 * len).min(room);
            let block = Arc::new(self.new_block(books, wanted.max(least), least)?);
            let free = RangeAllocator::new(block.start..block.start + block.len as u64);
            books.blocks.push((block, free));
            books.take(len, alignment).ok_or(Error::new(code::ENOMEM))
        })
    }

    /// As much of `wanted` as the GPU has room for, but not under `least`.
    fn new_block(&self, books: &mut Books, mut wanted: usize, least: usize) -> Call<Block> {
        loop {
            let failure = match Block::new(self.context, wanted) {
                Err(failure) if failure.status == status::OUT_OF_MEMORY => failure,
                other => return other,
            };
            if wanted == least {
                let before = books.capacity();
                books.shrink_to(0);
                if books.capacity() == before {
                    return Err(failure);
                }
            }
            wanted = (wanted / 4).max(least);
        }
    }

    pub fn give_back(&self, block: &Arc<Block>, range: Range<u64>) {
        self.books(|books| {
            books.committed -= (range.end - range.start) as usize;
            if let Some((_, free)) = books.blocks.iter_mut().find(|it| Arc::ptr_eq(&it.0, block)) {
                free.free_range(range);
            }
        });
    }

    /// Frees the idle blocks that are beyond the limit.
    pub fn trim(&self) {
        let limit = self.limit();
        self.books(|books| books.shrink_to(limit));
    }
}

/// One `cuMemAlloc` of `size` bytes, of which the `len` from the first page boundary are used.
pub(super) struct Block {
    context: Context,
    base: u64,
    pub start: u64,
    len: usize,
    size: usize,
    registered: OnceLock<Option<&'static Cufile>>,
}

impl Block {
    fn new(context: Context, size: usize) -> Call<Self> {
        let mut base = 0;
        // SAFETY: stores one address.
        context.run(|cuda| unsafe { cuda.cuMemAlloc_v2(&mut base, size) })?;
        let start = base.next_multiple_of(page_size() as u64);
        let len = size - (start - base) as usize;
        Ok(Self { context, base, start, len, size, registered: OnceLock::new() })
    }

    /// Pins the block for DMA, once, and says whether it is. If not, cuFile passes the data through
    /// a device buffer of its own. The context must be current.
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
        // SAFETY: the allocation is ours, and no piece of it is left.
        self.context.release(|cuda| unsafe { cuda.cuMemFree_v2(self.base) });
    }
}
