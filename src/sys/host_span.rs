//! Host memory that several threads read or fill at once.

use std::marker::PhantomData;

/// The caller's host buffer, from the lowest byte that a call touches to the highest.
///
/// The chunks of one call interleave in this memory, so it cannot be split into slices up front.
/// Each thread borrows just the runs of its own window, and the windows of a call that writes to
/// the span never share an element. Offsets count bytes and are checked.
#[derive(Clone, Copy, Debug)]
pub struct HostSpan<'a> {
    start: *mut u8,
    len: usize,
    writable: bool,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: threads touch disjoint runs of a writable span, as the type's description says.
unsafe impl Send for HostSpan<'_> {}
// SAFETY: as above.
unsafe impl Sync for HostSpan<'_> {}

impl<'a> HostSpan<'a> {
    /// # Safety
    /// The runs that are asked for must be valid for `'a`, and writable if `writable` is set.
    pub unsafe fn from_raw(start: *mut u8, len: usize, writable: bool) -> Self {
        Self { start, len, writable, memory: PhantomData }
    }

    pub fn reading(bytes: &'a [u8]) -> Self {
        let start = bytes.as_ptr().cast_mut();
        Self { start, len: bytes.len(), writable: false, memory: PhantomData }
    }

    pub fn writing(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), writable: true, memory: PhantomData }
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset, "run outside the buffer");
        self.start.wrapping_add(offset)
    }

    #[inline]
    pub fn run(&self, offset: usize, len: usize) -> &'a [u8] {
        // SAFETY: the run is in bounds, and nobody writes to it while it is read.
        unsafe { std::slice::from_raw_parts(self.at(offset, len), len) }
    }

    #[inline]
    pub fn with_run_mut<R>(&self, offset: usize, len: usize, f: impl FnOnce(&mut [u8]) -> R) -> R {
        assert!(self.writable, "write to the buffer of a put");
        // SAFETY: the run is in bounds, and belongs to this thread's window alone.
        f(unsafe { std::slice::from_raw_parts_mut(self.at(offset, len), len) })
    }
}
