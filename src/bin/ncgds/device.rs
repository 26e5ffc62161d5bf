//! Floats on the first GPU, as a user's program holds them.
//!
//! They come from the `cudarc` crate, which shares no code with the library's own bindings. So the
//! library meets a context and pointers that it did not make.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use cudarc::driver::sys::{self, CUdeviceptr, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};

fn first_gpu() -> Result<Arc<CudaContext>> {
    ensure!(
        // SAFETY: it only loads the driver. Any other call would panic if there is none.
        unsafe { sys::is_culib_present() },
        "no CUDA driver: libcuda.so.1 was not found; run this on a GPU node"
    );
    CudaContext::new(0).map_err(failed("open the first GPU"))
}

pub fn first_gpu_name() -> Result<String> {
    first_gpu()?.name().map_err(failed("get the name of the first GPU"))
}

/// Memory from `cuMemAlloc`, like that of `cudaMalloc`. cudarc's own slices come from a pool.
pub struct DeviceArray {
    context: Arc<CudaContext>,
    start: CUdeviceptr,
    len: usize,
}

impl DeviceArray {
    /// Starts the driver, and copies `values` to the GPU.
    pub fn new(values: &[f32]) -> Result<Self> {
        let context = first_gpu()?;
        // SAFETY: the context is current, and the memory is filled before it is read.
        let start = unsafe { result::malloc_sync(size_of_val(values)) }
            .map_err(failed("allocate device memory"))?;
        let array = Self { context, start, len: values.len() };
        array.slice(0..values.len()).copy_from_host(values)?;
        Ok(array)
    }

    /// Panics if the range is not inside the array.
    pub fn slice(&self, range: Range<usize>) -> DeviceSlice<'_> {
        assert!(range.start <= range.end && range.end <= self.len, "slice outside the array");
        let start = self.start + (range.start * size_of::<f32>()) as CUdeviceptr;
        DeviceSlice { context: &self.context, start, len: range.len() }
    }
}

impl Drop for DeviceArray {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and no slice of it is left.
        let free = |()| unsafe { result::free_sync(self.start) };
        let _ = self.context.bind_to_thread().and_then(free);
    }
}

#[derive(Clone, Copy)]
pub struct DeviceSlice<'a> {
    context: &'a CudaContext,
    start: CUdeviceptr,
    len: usize,
}

impl DeviceSlice<'_> {
    pub fn pointer(self) -> *mut f32 {
        self.start as *mut f32
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn copy_from_host(self, values: &[f32]) -> Result<()> {
        assert_eq!(values.len(), self.len);
        // SAFETY: both sides have that length.
        self.complete(|| unsafe { result::memcpy_htod_sync(self.start, values) })
    }

    pub fn copy_to_host(self, values: &mut [f32]) -> Result<()> {
        assert_eq!(values.len(), self.len);
        // SAFETY: both sides have that length.
        self.complete(|| unsafe { result::memcpy_dtoh_sync(values, self.start) })
    }

    /// A copy from pageable memory may return before its bytes have reached the GPU.
    fn complete(self, copy: impl FnOnce() -> Result<(), DriverError>) -> Result<()> {
        (self.context.bind_to_thread())
            .and_then(|()| copy())
            .and_then(|()| self.context.synchronize())
            .map_err(failed("copy between the host and the GPU"))
    }
}

fn failed(attempt: &str) -> impl Fn(DriverError) -> anyhow::Error {
    move |DriverError(status)| {
        let remedy = match status {
            // cudarc prefers libcuda.so, of which the CUDA toolkit has a stub, to libcuda.so.1.
            CUresult::CUDA_ERROR_STUB_LIBRARY => "take CUDA's stubs folder out of LD_LIBRARY_PATH",
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => "free some of the GPU's memory",
            _ => "check nvidia-smi and CUDA_VISIBLE_DEVICES",
        };
        anyhow!("cannot {attempt}: {status:?}; {remedy}")
    }
}
