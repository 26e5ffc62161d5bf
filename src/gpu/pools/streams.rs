//! The streams that we have created and are not using.

use crate::gpu::vendor::cuda::{Context, CudaResult, Handle, begin_use};
use crate::sys::lock;
use std::ffi::c_uint;
use std::sync::Mutex;

/// `CU_STREAM_NON_BLOCKING`: no implicit ordering with the program's default stream.
const NON_BLOCKING: c_uint = 1;

/// Whether work goes ahead of the program's own kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    High,
    Background,
}

pub struct StreamPool {
    context: Context,
    /// By [`Priority`].
    idle: Mutex<[Vec<Handle>; 2]>,
}

impl StreamPool {
    pub fn new(context: Context) -> Self {
        Self { context, idle: Mutex::default() }
    }

    /// An idle stream, or a new one.
    pub fn take(&self, priority: Priority) -> CudaResult<Handle> {
        begin_use()?;
        let mut handle = lock(&self.idle)[priority as usize].pop().unwrap_or(0);
        if handle == 0 {
            // SAFETY: these store two integers and one handle.
            self.context.run(|cuda| unsafe {
                let (mut least, mut greatest) = (0, 0);
                cuda.cuCtxGetStreamPriorityRange(&mut least, &mut greatest)?;
                let level = if priority == Priority::High { greatest } else { least };
                cuda.cuStreamCreateWithPriority(&mut handle, NON_BLOCKING, level)
            })?;
        }
        Ok(handle)
    }

    /// The stream's work must have finished. Not for a forked child.
    pub fn give_back(&self, priority: Priority, stream: Handle) {
        lock(&self.idle)[priority as usize].push(stream);
    }
}
