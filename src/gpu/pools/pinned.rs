//! Page-locked host memory, which the GPU can reach by itself.

use crate::gpu::vendor::cuda::{Context, CudaResult, begin_use, forked};
use crate::sys::lock;
use std::ffi::c_uint;
use std::sync::Mutex;

/// The size of each buffer: long enough to hide the cost of a call, and short enough that the
/// copies of a 4 MiB transfer overlap well with its file I/O.
pub const PINNED_BYTES: usize = 1 << 20;
/// `CU_MEMHOSTALLOC_DEVICEMAP`. With unified addressing, kernels use the host's address.
const MAPPED: c_uint = 2;

/// `PINNED_BYTES` bytes.
pub struct PinnedBuffer {
    context: Context,
    pub start: *mut u8,
}

// SAFETY: it owns its memory.
unsafe impl Send for PinnedBuffer {}

pub struct PinnedPool {
    context: Context,
    idle: Mutex<Vec<PinnedBuffer>>,
}

impl PinnedPool {
    pub fn new(context: Context) -> Self {
        Self { context, idle: Mutex::default() }
    }

    /// Keeps `buffers` for the next user. The GPU must have finished with them.
    pub fn give_back(&self, buffers: impl IntoIterator<Item = PinnedBuffer>) {
        if !forked() {
            lock(&self.idle).extend(buffers);
        }
    }

    /// An idle buffer, or a new one.
    pub fn take(&self) -> CudaResult<PinnedBuffer> {
        begin_use()?;
        let context = self.context;
        // Pinned memory goes with its context, so that must be known to be alive.
        let _entered = context.enter()?;
        if let Some(idle) = lock(&self.idle).pop() {
            return Ok(idle);
        }
        let mut start = std::ptr::null_mut();
        // SAFETY: stores one pointer, to memory of that size, which is then initialised.
        unsafe {
            context.cuda.cuMemHostAlloc(&mut start, PINNED_BYTES, MAPPED)?;
            start.write_bytes(0, PINNED_BYTES);
        }
        Ok(PinnedBuffer { context, start })
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and nothing on the GPU is using it.
        self.context.release(|cuda| unsafe { cuda.cuMemFreeHost(self.start) });
    }
}
