//! A word through which a kernel reports to the host.

use crate::error::Result;
use crate::gpu::device::Gpu;
use crate::gpu::pools::PinnedBuffer;

/// A 32-bit word in host memory that kernels can write, so that learning of a rare event takes no
/// copy. Those kernels must have finished before it is read or dropped.
pub struct Flag {
    gpu: Gpu,
    memory: Option<PinnedBuffer>,
}

impl Gpu {
    /// A flag that holds zero.
    pub fn flag(&self) -> Result<Flag> {
        let memory = self.pinned_pool().take()?;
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
        self.gpu.pinned_pool().give_back(self.memory.take());
    }
}
