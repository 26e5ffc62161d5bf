//! Device pointers: telling them from host pointers, and finding how far they reach.

use super::context::{Entered, Gpu, wait_for_pinned};
use super::driver::{Call, Driver, Handle, status};
use super::loaded::cuda_is_loaded;
use super::scratch::Piece;
use crate::error::{Error, Result, code};
use std::ffi::{c_int, c_uint, c_void};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Bytes of device memory. The host cannot touch them, so this never becomes a slice.
///
/// A span of a [`super::DeviceBuffer`] keeps that buffer out of the pool.
#[derive(Clone)]
pub struct DeviceSpan {
    pub(super) gpu: Gpu,
    pub(super) address: u64,
    pub(super) len: usize,
    pub(super) managed: bool,
    pub(super) scratch: Option<Arc<Piece>>,
}

/// An empty span at `ptr` if that is device, managed, pool or mapped (VMM) memory, and `None` for
/// host memory, pinned or not. It neither loads nor initialises CUDA.
///
/// A span does not remember a context that the program has made for itself. If the memory belongs
/// to one, that context's work is waited for here, and [`Gpu::wait_for_caller`] does the rest.
#[inline]
pub fn classify(ptr: *const c_void) -> Result<Option<DeviceSpan>> {
    if cuda_is_loaded() { ask_driver(ptr) } else { Ok(None) }
}

fn ask_driver(ptr: *const c_void) -> Result<Option<DeviceSpan>> {
    let Some(cuda) = Driver::loaded().filter(|_| !ptr.is_null()) else { return Ok(None) };
    let address = ptr as u64;
    let found = match Attributes::of(cuda, address) {
        Ok(found) => found,
        Err(failure) if status::NO_CUDA.contains(&failure.status) => return Ok(None),
        Err(_) => match Attributes::of(cuda, address) {
            Ok(found) => found,
            // A program whose GPU has failed must still be able to save its host data.
            Err(_) if host_can_read(ptr) => return Ok(None),
            Err(failure) => return Err(failure.into()),
        },
    };
    let managed = found.managed != 0;
    if found.memory_type != Attributes::DEVICE && !managed {
        return Ok(None);
    }
    let gpu = Gpu::find(cuda, found.ordinal.max(0))?;
    if gpu.context().is_foreign(found.context) {
        // SAFETY: the caller's buffer would have gone with its context.
        unsafe { Entered::new(cuda, found.context) }?.wait_unless_callers()?;
    }
    Ok(Some(DeviceSpan { gpu, address, len: 0, managed, scratch: None }))
}

/// Waits for CUDA's work on host memory: the stream that this thread has named, or else all of it.
pub fn wait_for_host_array(ptr: *const c_void) -> Result<()> {
    let Some(cuda) = Driver::loaded() else { return Ok(()) };
    wait_for_pinned(cuda, Attributes::of(cuda, ptr as u64).map_or(0, |found| found.context))
}

/// Whether the byte at `ptr` can be read without a fault.
pub fn host_can_read(ptr: *const c_void) -> bool {
    let mut byte = 0u8;
    let to = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let from = libc::iovec { iov_base: ptr.cast_mut(), iov_len: 1 };
    // SAFETY: the kernel checks the source, and writes one byte to a local.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == 1 }
}

#[derive(Default)]
struct Attributes {
    context: Handle,
    memory_type: c_uint,
    managed: c_uint,
    ordinal: c_int,
    pool: Handle,
}

impl Attributes {
    const DEVICE: c_uint = 2;

    /// Memory that CUDA does not know gives zeros, not an error.
    fn of(cuda: &Driver, address: u64) -> Call<Self> {
        let mut found = Self::default();
        let wanted: [(c_int, *mut c_void); 5] = [
            (1, (&raw mut found.context).cast()),
            (2, (&raw mut found.memory_type).cast()),
            (8, (&raw mut found.managed).cast()),
            (9, (&raw mut found.ordinal).cast()),
            (17, (&raw mut found.pool).cast()),
        ];
        let (which, values) = (wanted.map(|pair| pair.0), wanted.map(|pair| pair.1));
        // SAFETY: each `CUpointer_attribute` is paired with a field of its type.
        unsafe { cuda.cuPointerGetAttributes(5, which.as_ptr(), values.as_ptr(), address) }?;
        Ok(found)
    }

    /// Whether `cuMemMap` put the memory there. Only such ranges join into one buffer: any other
    /// neighbour is somebody else's allocation.
    fn is_mapped_by_hand(&self) -> bool {
        self.memory_type == Self::DEVICE && self.context == 0 && self.pool == 0 && self.managed == 0
    }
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
    fn foreign_owner(&self) -> Call<Option<Handle>> {
        let context = self.gpu.context();
        let owner = Attributes::of(context.cuda, self.address)?.context;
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
        Err(Error::because(code::EINVAL, cause))
    }

    /// The buffer around this span's address, followed no further than is `wanted`.
    fn buffer_around(&self, wanted: &Range<u64>) -> Call<Range<u64>> {
        let context = self.gpu.context();
        let cuda = context.cuda;
        let _entered = match self.foreign_owner()? {
            // SAFETY: the caller's buffer would have gone with its context.
            Some(owner) => unsafe { Entered::new(cuda, owner) },
            None => context.enter(),
        }?;
        let mut held = range_at(cuda, self.address)?;
        if held.start <= wanted.start && wanted.end <= held.end {
            return Ok(held);
        }
        let joins = |address| Attributes::of(cuda, address).map(|found| found.is_mapped_by_hand());
        if joins(self.address)? {
            while held.end < wanted.end && joins(held.end)? {
                let next = range_at(cuda, held.end)?;
                if next.is_empty() {
                    break;
                }
                held.end = next.end;
            }
            while held.start > wanted.start && joins(held.start - 1)? {
                let next = range_at(cuda, held.start - 1)?;
                if next.is_empty() {
                    break;
                }
                held.start = next.start;
            }
        }
        Ok(held)
    }

    /// Fills `to`, which is as long as the span. It does not wait for the program's streams.
    pub fn copy_to_host(&self, to: &mut [u8]) -> Result<()> {
        self.gpu.stream()?.download(self, to)
    }

    /// Fills the span from `from`, which is as long. It does not wait for the program's streams.
    pub fn copy_from_host(&self, from: &[u8]) -> Result<()> {
        let stream = self.gpu.stream()?;
        // SAFETY: the stream has finished before `from` is given back, after a failure too.
        unsafe { stream.queue_upload(self, from) }?;
        stream.synchronize()
    }
}

/// The allocation or mapping that holds `address`; empty if there is none.
fn range_at(cuda: &Driver, address: u64) -> Call<Range<u64>> {
    let (mut base, mut size) = (0, 0);
    // SAFETY: stores two integers.
    match unsafe { cuda.cuMemGetAddressRange_v2(&mut base, &mut size, address) } {
        Ok(()) => Ok(base..base + size as u64),
        Err(failure) if matches!(failure.status, status::NOT_FOUND | status::INVALID_VALUE) => {
            Ok(address..address)
        }
        Err(failure) => Err(failure),
    }
}

impl fmt::Debug for DeviceSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x} on {:?}", self.len, self.address, self.gpu)
    }
}
