//! Our own streams, and the kernels and copies that we queue on them.

use super::device::Gpu;
use super::memory::DeviceSpan;
use super::pools::{Function, Priority, StreamHandles};
use super::vendor::cuda::{CudaResult, Driver, Handle, forked};
use crate::error::Result;
use crate::sys::workers;
use std::cell::{Cell, RefCell};

/// The most that CUDA 12.0 lets a kernel's parameters take.
const PARAM_BYTES: usize = 4096;
const MOST_PARAMS: usize = 32;

impl Gpu {
    /// An idle stream for work that a caller is waiting for.
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with(Priority::High)
    }

    /// An idle stream, which is ordered with none of the program's.
    pub fn stream_with(&self, priority: Priority) -> Result<Stream> {
        let handles = self.stream_pool().take(priority)?;
        let (busy, uploads) = Default::default();
        Ok(Stream { gpu: self.clone(), handles, priority, busy, uploads })
    }
}

/// A queue of work on the GPU, for one thread at a time.
///
/// It waits for its work when one of its calls fails, and when it is dropped. Buffers must outlive
/// that work: declare the stream after them, so that it is dropped first, or call `synchronize`.
pub struct Stream {
    gpu: Gpu,
    handles: StreamHandles,
    priority: Priority,
    busy: Cell<bool>,
    /// The sources of the uploads that are under way.
    uploads: RefCell<Vec<Vec<u8>>>,
}

impl Stream {
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(super) fn queue(&self, work: impl FnOnce(&Driver, Handle) -> CudaResult) -> Result<()> {
        self.busy.set(true);
        self.gpu.context().run(|cuda| work(cuda, self.handles.stream)).map_err(|failure| {
            let _ = self.synchronize();
            failure.into()
        })
    }

    /// Queues a kernel. Each of `args` holds the bytes of one parameter.
    pub fn launch(
        &self,
        function: Function,
        grid: [u32; 3],
        block: [u32; 3],
        args: &[&[u8]],
    ) -> Result<()> {
        assert_eq!(function.context_id, self.gpu.id(), "a kernel of another context");
        assert!(args.len() <= MOST_PARAMS, "too many kernel parameters");
        // The driver reads what the kernel declares, not what we pass: this leaves room for any.
        let mut room = [0u128; 2 * PARAM_BYTES / 16];
        let room: &mut [u8] = bytemuck::cast_slice_mut(&mut room);
        let (mut offsets, mut used) = ([0; MOST_PARAMS], 0);
        for (offset, arg) in offsets.iter_mut().zip(args) {
            room[..PARAM_BYTES][used..][..arg.len()].copy_from_slice(arg);
            *offset = used;
            used += arg.len().next_multiple_of(16);
        }
        let params = offsets.map(|offset| room[offset..].as_ptr());
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        let (kernel, params, extra) = (function.handle, params.as_ptr(), std::ptr::null());
        // SAFETY: the parameters are copied during the call, from memory that is large enough.
        self.queue(|cuda, stream| unsafe {
            cuda.cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, 0, stream, params, extra)
        })
    }

    /// Queues a copy of `from`, which is as long as `to`. It is for small tables: the bytes are
    /// copied on the host first, so that the call need not wait.
    pub fn upload(&self, to: &DeviceSpan, from: &[u8]) -> Result<()> {
        let kept = from.to_vec();
        // SAFETY: the bytes stay in `uploads` until the stream has finished.
        unsafe { self.queue_upload(to, &kept) }?;
        self.uploads.borrow_mut().push(kept);
        Ok(())
    }

    /// Queues a copy between spans of one length.
    pub fn copy(&self, from: &DeviceSpan, to: &DeviceSpan) -> Result<()> {
        assert_eq!(from.len(), to.len(), "a copy between different lengths");
        // SAFETY: both are device memory of that length.
        self.queue(|cuda, stream| unsafe {
            cuda.cuMemcpyDtoDAsync_v2(to.address(), from.address(), to.len(), stream)
        })
    }

    /// Queues setting every byte of `to`.
    pub fn fill(&self, to: &DeviceSpan, byte: u8) -> Result<()> {
        // SAFETY: the span is device memory of that length.
        self.queue(|cuda, stream| unsafe {
            cuda.cuMemsetD8Async(to.address(), byte, to.len(), stream)
        })
    }

    /// # Safety
    /// `from` must stay as it is until the stream has finished.
    pub(super) unsafe fn queue_upload(&self, to: &DeviceSpan, from: &[u8]) -> Result<()> {
        assert_eq!(to.len(), from.len(), "a copy between different lengths");
        // SAFETY: both sides have that length, and the caller keeps the source.
        self.queue(|cuda, stream| unsafe {
            cuda.cuMemcpyHtoDAsync_v2(to.address(), from.as_ptr(), to.len(), stream)
        })
    }

    /// # Safety
    /// `to` must stay, untouched, until the stream has finished.
    pub(super) unsafe fn queue_download(&self, from: &DeviceSpan, to: &mut [u8]) -> Result<()> {
        assert_eq!(to.len(), from.len(), "a copy between different lengths");
        // SAFETY: both sides have that length, and the caller keeps the destination.
        self.queue(|cuda, stream| unsafe {
            cuda.cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), from.address(), from.len(), stream)
        })
    }

    /// Waits for the queued work. The program's threads wait as it has set CUDA to, usually by spinning,
    /// which is quickest. Ours sleep, since their cores are the program's.
    pub fn synchronize(&self) -> Result<()> {
        if !self.busy.get() {
            return Ok(());
        }
        let context = self.gpu.context();
        let StreamHandles { stream, event } = self.handles;
        // SAFETY: the stream and the event are ours.
        let result = context.run(|cuda| unsafe {
            match workers::is_own_thread() {
                true => {
                    cuda.cuEventRecord(event, stream).and_then(|()| cuda.cuEventSynchronize(event))
                }
                false => cuda.cuStreamSynchronize(stream),
            }
        });
        if result.is_err() {
            // Buffers are about to be reused. If this fails too, the context runs nothing more.
            // SAFETY: takes no pointer.
            let _ = context.run(|cuda| unsafe { cuda.cuCtxSynchronize() });
        }
        self.busy.set(false);
        self.uploads.borrow_mut().clear();
        Ok(result?)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !forked() {
            let _ = self.synchronize();
            self.gpu.stream_pool().give_back(self.priority, self.handles);
        }
    }
}
