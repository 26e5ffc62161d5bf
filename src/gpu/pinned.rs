//! Pooled page-locked host memory, which the GPU can reach by itself.

use super::context::{Context, Gpu};
use super::driver::{Call, begin_use, forked};
use crate::error::Result;
use crate::sys::lock;
use std::ffi::c_uint;

/// Long enough to hide the cost of a call, short enough that a 4 MiB transfer overlaps well.
pub(super) const PIECE: usize = 1 << 20;
/// `CU_MEMHOSTALLOC_DEVICEMAP`. With unified addressing, kernels use the host's address.
const MAPPED: c_uint = 2;

/// `PIECE` bytes.
pub(super) struct Pinned {
    context: Context,
    pub start: *mut u8,
}

// SAFETY: it owns its memory.
unsafe impl Send for Pinned {}

impl Pinned {
    /// An idle buffer or a new one. The caller returns it to the pool.
    pub fn take(gpu: &Gpu) -> Call<Self> {
        begin_use()?;
        let context = gpu.context();
        // Pinned memory goes with its context, so that must be known to be alive.
        let _entered = context.enter()?;
        if let Some(idle) = lock(&gpu.0.pinned).pop() {
            return Ok(idle);
        }
        let mut start = std::ptr::null_mut();
        // SAFETY: stores one pointer, to memory of that size, which is then initialised.
        unsafe {
            context.cuda.cuMemHostAlloc(&mut start, PIECE, MAPPED)?;
            start.write_bytes(0, PIECE);
        }
        Ok(Self { context, start })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and nothing on the GPU is using it.
        self.context.release(|cuda| unsafe { cuda.cuMemFreeHost(self.start) });
    }
}

/// A 32-bit word in host memory that kernels can write, so that learning of a rare event takes no
/// copy. Those kernels must have finished before it is read or dropped.
pub struct Flag {
    gpu: Gpu,
    memory: Option<Pinned>,
}

impl Gpu {
    /// A flag that holds zero.
    pub fn flag(&self) -> Result<Flag> {
        let memory = Pinned::take(self)?;
        // SAFETY: the memory is ours, and aligned to a page.
        unsafe { memory.start.cast::<u32>().write_volatile(0) };
        Ok(Flag { gpu: self.clone(), memory: Some(memory) })
    }
}

impl Flag {
    /// The address to give to a kernel.
    pub fn address(&self) -> u64 {
        self.memory.as_ref().map_or(0, |memory| memory.start as u64)
    }

    pub fn get(&self) -> u32 {
        // SAFETY: as in `Gpu::flag`.
        self.memory
            .as_ref()
            .map_or(0, |memory| unsafe { memory.start.cast::<u32>().read_volatile() })
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        if !forked() {
            lock(&self.gpu.0.pinned).extend(self.memory.take());
        }
    }
}
