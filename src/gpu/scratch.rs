//! Pooled device memory. Allocating is slow and freeing stalls the whole GPU, so both are rare.

use super::context::{Context, Gpu};
use super::cufile::Cufile;
use super::driver::{Call, begin_use, forked, status};
use super::span::DeviceSpan;
use crate::error::{Error, Result, code};
use crate::sys::file::PAGE;
use crate::sys::lock;
use crate::sys::memory::{self, Charge};
use std::sync::{Arc, OnceLock};

/// Pieces up to this size share a slab. A larger one is a slab by itself.
const SHARED: usize = 128 << 10;
const SLAB: usize = 1 << 20;
const SMALLEST: usize = 256;

/// Device scratch, holding whatever its last user left. It returns to the pool when it and all
/// its spans are dropped, so work that is queued on it must be finished by then.
#[derive(Debug)]
pub struct DeviceBuffer(DeviceSpan);

impl DeviceBuffer {
    /// What a buffer of `len` bytes counts against the budget. The rounding lets near sizes share.
    pub fn cost(len: usize) -> usize {
        let Some(power) = len.checked_next_power_of_two() else { return usize::MAX };
        if power <= SHARED {
            return power.max(SMALLEST);
        }
        len.next_multiple_of((power / 16).min(2 << 20))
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

    pub fn truncate(&mut self, len: usize) {
        self.0.len = self.0.len.min(len);
    }
}

impl Gpu {
    /// Scratch aligned to 256 bytes, and to 4096 if it is longer than 2048. A full GPU gives
    /// `NC_ENOMEM`.
    pub fn alloc(&self, len: usize) -> Result<DeviceBuffer> {
        begin_use()?;
        let capacity = DeviceBuffer::cost(len);
        if capacity >= 1 << 60 {
            return Err(Error::new(code::ENOMEM));
        }
        let charge = Charge::new(capacity);
        let reused = lock(&self.0.scratch).take(capacity);
        let (memory, address) = match reused {
            Some(piece) => piece,
            None => self.grow(capacity)?,
        };
        let piece = Piece { gpu: self.clone(), memory, address, _charge: charge };
        let scratch = Some(Arc::new(piece));
        Ok(DeviceBuffer(DeviceSpan { gpu: self.clone(), address, len, managed: false, scratch }))
    }

    /// Adds a slab of pieces of `capacity`, and takes the first.
    fn grow(&self, capacity: usize) -> Call<(Arc<Allocation>, u64)> {
        self.release_scratch(memory::available());
        let len = if capacity <= SHARED { SLAB.min(capacity * 64) } else { capacity };
        let memory = Arc::new(match Allocation::aligned(self.context(), len) {
            Err(failure) if failure.status == status::OUT_OF_MEMORY => {
                self.release_scratch(0);
                Allocation::aligned(self.context(), len)
            }
            other => other,
        }?);
        let start = memory.start;
        let free = (capacity..len).step_by(capacity).map(|offset| start + offset as u64).collect();
        lock(&self.0.scratch).0.push(Slab { memory: memory.clone(), capacity, free });
        Ok((memory, start))
    }

    /// Frees idle slabs until at most `keep` bytes of them are left.
    pub(super) fn release_scratch(&self, keep: usize) {
        let freed = lock(&self.0.scratch).shrink_to(keep);
        drop(freed);
    }
}

/// A piece of a slab that is in use.
pub(super) struct Piece {
    gpu: Gpu,
    pub memory: Arc<Allocation>,
    address: u64,
    _charge: Charge,
}

impl Drop for Piece {
    fn drop(&mut self) {
        if !forked() {
            lock(&self.gpu.0.scratch).give_back(&self.memory, self.address);
            self.gpu.release_scratch(memory::budget());
        }
    }
}

struct Slab {
    memory: Arc<Allocation>,
    capacity: usize,
    free: Vec<u64>,
}

impl Slab {
    fn is_idle(&self) -> bool {
        self.free.len() * self.capacity == self.memory.len
    }
}

/// The slabs of one context, oldest first.
#[derive(Default)]
pub(super) struct Slabs(Vec<Slab>);

impl Slabs {
    fn take(&mut self, capacity: usize) -> Option<(Arc<Allocation>, u64)> {
        let mut fitting = self.0.iter_mut().rev().filter(|slab| slab.capacity == capacity);
        fitting.find_map(|slab| slab.free.pop().map(|address| (slab.memory.clone(), address)))
    }

    fn give_back(&mut self, memory: &Arc<Allocation>, address: u64) {
        if let Some(slab) = self.0.iter_mut().rfind(|slab| Arc::ptr_eq(&slab.memory, memory)) {
            slab.free.push(address);
        }
    }

    /// The slabs to free, which the caller does once it has let go of the lock.
    fn shrink_to(&mut self, keep: usize) -> Vec<Slab> {
        let mut idle: usize = self.0.iter().filter(|s| s.is_idle()).map(|s| s.memory.len).sum();
        let surplus = |slab: &mut Slab| {
            let goes = idle > keep && slab.is_idle();
            idle -= if goes { slab.memory.len } else { 0 };
            goes
        };
        self.0.extract_if(.., surplus).collect()
    }
}

/// One `cuMemAlloc`, of which `len` bytes from the page boundary `start` are used.
pub(super) struct Allocation {
    context: Context,
    base: u64,
    pub start: u64,
    len: usize,
    registered: OnceLock<Option<&'static Cufile>>,
}

impl Allocation {
    /// The driver promises only 256-byte alignment. Padding is not the first try, because it
    /// gives large blocks more than that, and would round the padding up to 2 MiB.
    fn aligned(context: Context, len: usize) -> Call<Self> {
        let exact = Self::padded(context, len, 0)?;
        if exact.start == exact.base {
            return Ok(exact);
        }
        drop(exact);
        Self::padded(context, len, PAGE)
    }

    fn padded(context: Context, len: usize, padding: usize) -> Call<Self> {
        let mut base = 0;
        // SAFETY: stores one address.
        context.run(|cuda| unsafe { cuda.cuMemAlloc_v2(&mut base, len + padding) })?;
        let start = base.next_multiple_of(PAGE as u64);
        Ok(Self { context, base, start, len, registered: OnceLock::new() })
    }

    /// Pins the memory for DMA, if it is large enough to repay that. Otherwise cuFile passes the
    /// data through a device buffer of its own. The context must be current.
    pub fn register(&self, cufile: &'static Cufile) {
        self.registered.get_or_init(|| {
            (self.len >= SLAB && cufile.register_buffer(self.start, self.len)).then_some(cufile)
        });
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(cufile) = self.registered.take().flatten() {
            self.context.release(|_| {
                cufile.deregister_buffer(self.start);
                Ok(())
            });
        }
        // SAFETY: the allocation is ours, and no piece of it is left.
        self.context.release(|cuda| unsafe { cuda.cuMemFree_v2(self.base) });
    }
}
