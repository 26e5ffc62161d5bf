//! The streams that we have created and are not using.

use crate::gpu::vendor::cuda::{Context, CudaResult, Handle, begin_use};
use crate::sys::lock;
use std::ffi::c_uint;
use std::sync::Mutex;

/// `CU_STREAM_NON_BLOCKING`: no implicit ordering with the program's default stream.
const NON_BLOCKING: c_uint = 1;
/// `CU_EVENT_BLOCKING_SYNC`: whoever waits for the event sleeps.
const BLOCKING_SYNC: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;

/// Whether work goes ahead of the program's own kernels. CUDA has nothing below their usual priority.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    High,
    Background,
}

/// A stream, and an event by which to sleep until that has finished.
#[derive(Clone, Copy, Default)]
pub struct StreamHandles {
    pub stream: Handle,
    pub event: Handle,
}

pub struct StreamPool {
    context: Context,
    /// By [`Priority`].
    idle: Mutex<[Vec<StreamHandles>; 2]>,
}

impl StreamPool {
    pub fn new(context: Context) -> Self {
        Self { context, idle: Mutex::default() }
    }

    /// An idle stream, or a new one.
    pub fn take(&self, priority: Priority) -> CudaResult<StreamHandles> {
        begin_use()?;
        if let Some(idle) = lock(&self.idle)[priority as usize].pop() {
            return Ok(idle);
        }
        let mut new = StreamHandles::default();
        // SAFETY: these store two integers and two handles.
        let made = self.context.run(|cuda| unsafe {
            let (mut least, mut greatest) = (0, 0);
            cuda.cuCtxGetStreamPriorityRange(&mut least, &mut greatest)?;
            let level = if priority == Priority::High { greatest } else { least };
            cuda.cuStreamCreateWithPriority(&mut new.stream, NON_BLOCKING, level)?;
            cuda.cuEventCreate(&mut new.event, BLOCKING_SYNC | DISABLE_TIMING)
        });
        made.inspect_err(|_| self.destroy(new)).map(|()| new)
    }

    /// The stream's work must have finished. Not for a forked child.
    pub fn give_back(&self, priority: Priority, handles: StreamHandles) {
        lock(&self.idle)[priority as usize].push(handles);
    }

    fn destroy(&self, StreamHandles { stream, event }: StreamHandles) {
        if stream != 0 {
            // SAFETY: it is ours, and idle.
            self.context.release(|cuda| unsafe { cuda.cuStreamDestroy_v2(stream) });
        }
        if event != 0 {
            // SAFETY: likewise.
            self.context.release(|cuda| unsafe { cuda.cuEventDestroy_v2(event) });
        }
    }
}

impl Drop for StreamPool {
    fn drop(&mut self) {
        let idle = self.idle.get_mut().map(std::mem::take).unwrap_or_default();
        idle.into_iter().flatten().for_each(|handles| self.destroy(handles));
    }
}
