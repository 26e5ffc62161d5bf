//! A range of device memory, and how far the buffer around it reaches.

use crate::error::{Error, ErrorKind, Result};
use crate::gpu::device::Gpu;
use crate::gpu::pools::Allocation;
use crate::gpu::vendor::cuda::{
    ContextGuard, CudaResult, Handle, PointerAttributes, allocation_at,
};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Bytes of device memory. The host cannot touch them, so this never becomes a slice.
///
/// A span of a [`super::DeviceBuffer`] keeps that buffer from being used again.
#[derive(Clone)]
pub struct DeviceSpan {
    pub(super) gpu: Gpu,
    pub(super) address: u64,
    pub(super) len: usize,
    pub(super) managed: bool,
    /// None for the program's memory.
    pub(in crate::gpu) scratch: Option<Arc<Allocation>>,
}

impl DeviceSpan {
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn is_managed(&self) -> bool {
        self.managed
    }

    /// Whether the memory is ours, and stays so for as long as the span lives.
    pub fn is_scratch(&self) -> bool {
        self.scratch.is_some()
    }

    /// Whether the memory belongs to a context that the program has made for itself. Our copies can
    /// reach such memory, but CUDA does not promise that our kernels can.
    pub fn is_foreign(&self) -> Result<bool> {
        Ok(!self.is_scratch() && !self.managed && self.foreign_owner()?.is_some())
    }

    /// The context that holds the memory, if it is not ours. It is alive as long as the memory is.
    fn foreign_owner(&self) -> CudaResult<Option<Handle>> {
        let context = self.gpu.context();
        let owner = PointerAttributes::of(context.cuda, self.address)?.context;
        Ok(context.is_foreign(owner).then_some(owner))
    }

    /// Panics if the part is not inside the span.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset, "slice outside the device span");
        Self { address: self.address + offset as u64, len, ..self.clone() }
    }

    /// The bytes from `before` below this span's address to `after` above it, if the buffer that
    /// the address lies in holds them all.
    pub fn extend(&self, before: usize, after: usize) -> Result<Self> {
        let wanted =
            self.address.saturating_sub(before as u64)..self.address.saturating_add(after as u64);
        let held = self.buffer_around(&wanted)?;
        let (below, above) = (self.address - held.start, held.end - self.address);
        let (side, needed, there) = match (before as u64 > below, after as u64 > above) {
            (false, false) => {
                return Ok(Self { address: wanted.start, len: before + after, ..self.clone() });
            }
            (true, _) => ("before", before, below),
            (false, true) => ("from", after, above),
        };
        let cause = format!(
            "the device buffer is too small: the call needs {needed} bytes {side} {:#x}, and it \
             has {there}; check the counts and the element type",
            self.address
        );
        Err(Error::because(ErrorKind::Invalid, cause))
    }

    /// The buffer around this span's address, followed no further than is `wanted`.
    fn buffer_around(&self, wanted: &Range<u64>) -> CudaResult<Range<u64>> {
        let context = self.gpu.context();
        let cuda = context.cuda;
        let _entered = match self.foreign_owner()? {
            // SAFETY: the caller's buffer would have gone with its context.
            Some(owner) => unsafe { ContextGuard::new(cuda, owner) },
            None => context.enter(),
        }?;
        let mut held = allocation_at(cuda, self.address)?;
        if held.start <= wanted.start && wanted.end <= held.end {
            return Ok(held);
        }
        let joins =
            |address| PointerAttributes::of(cuda, address).map(|found| found.is_mapped_by_hand());
        if joins(self.address)? {
            while held.end < wanted.end && joins(held.end)? {
                let next = allocation_at(cuda, held.end)?;
                if next.is_empty() {
                    break;
                }
                held.end = next.end;
            }
            while held.start > wanted.start && joins(held.start - 1)? {
                let next = allocation_at(cuda, held.start - 1)?;
                if next.is_empty() {
                    break;
                }
                held.start = next.start;
            }
        }
        Ok(held)
    }
}

impl fmt::Debug for DeviceSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x} on {:?}", self.len, self.address, self.gpu)
    }
}
