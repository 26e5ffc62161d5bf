//! Telling the program's device pointers from its host pointers.

use super::span::DeviceSpan;
use crate::error::Result;
use crate::gpu::device::Gpu;
use crate::gpu::vendor::cuda::{ContextGuard, Driver, PointerAttributes, cuda_is_loaded, status};
use crate::gpu::wait::wait_unless_already_current;
use std::ffi::c_void;

/// An empty span at `ptr` if that is device, managed, pool or mapped (VMM) memory, and `None` for
/// host memory, pinned or not. It neither loads nor initialises CUDA.
///
/// A span does not remember a context that the program has made for itself. If the memory belongs
/// to one, that context's work is waited for here, and [`Gpu::wait_for_caller`] does the rest.
///
/// # Locks
/// Those of [`cuda_is_loaded`] and, for device memory, that of the list of GPUs.
#[inline]
pub fn classify(ptr: *const c_void) -> Result<Option<DeviceSpan>> {
    if cuda_is_loaded() { ask_driver(ptr) } else { Ok(None) }
}

fn ask_driver(ptr: *const c_void) -> Result<Option<DeviceSpan>> {
    let Some(cuda) = Driver::loaded().filter(|_| !ptr.is_null()) else { return Ok(None) };
    let address = ptr as u64;
    let found = match PointerAttributes::of(cuda, address) {
        Ok(found) => found,
        Err(failure) if status::NO_CUDA.contains(&failure.status) => return Ok(None),
        Err(_) => match PointerAttributes::of(cuda, address) {
            Ok(found) => found,
            // A program whose GPU has failed must still be able to save its host data.
            Err(_) if host_can_read(ptr) => return Ok(None),
            Err(failure) => return Err(failure.into()),
        },
    };
    if !found.is_device_memory() {
        return Ok(None);
    }
    // SAFETY: a span of the program's memory is dropped before its call returns.
    let gpu = unsafe { Gpu::for_memory(cuda, found.ordinal.max(0), found.context) }?;
    if gpu.context().is_foreign(found.context) {
        // SAFETY: the caller's buffer would have gone with its context.
        let entered = unsafe { ContextGuard::new(cuda, found.context) }?;
        wait_unless_already_current(cuda, &entered)?;
    }
    Ok(Some(DeviceSpan { gpu, address, len: 0, managed: found.is_managed(), scratch: None }))
}

/// Whether the byte at `ptr` can be read without a fault.
pub fn host_can_read(ptr: *const c_void) -> bool {
    let mut byte = 0u8;
    let to = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let from = libc::iovec { iov_base: ptr.cast_mut(), iov_len: 1 };
    // SAFETY: the kernel checks the source, and writes one byte to a local.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == 1 }
}
