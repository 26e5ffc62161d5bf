//! The caller's host buffer, from the lowest byte that a call touches to the highest.
//!
//! The chunks of one call interleave in this memory, and the gaps of a strided call are not ours,
//! so it cannot be one slice, nor be split into slices up front. A span lends out one run at a
//! time instead. Offsets count bytes and are checked.

use std::marker::PhantomData;

/// Memory that is only read, by any number of threads: a `&[u8]` with gaps.
#[derive(Clone, Copy, Debug)]
pub struct HostSpan<'a> {
    start: *const u8,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

/// Memory that is written: a `&mut [u8]` with gaps.
///
/// Threads that fill one buffer together each take an [`alias`](Self::alias).
#[derive(Debug)]
pub struct HostSpanMut<'a> {
    start: *mut u8,
    len: usize,
    memory: PhantomData<&'a mut [u8]>,
}

// SAFETY: it gives the access that a `&[u8]` gives.
unsafe impl Send for HostSpan<'_> {}
// SAFETY: as above.
unsafe impl Sync for HostSpan<'_> {}
// SAFETY: it gives the access that a `&mut [u8]` gives.
unsafe impl Send for HostSpanMut<'_> {}
// SAFETY: safe code can only read through a shared reference to it.
unsafe impl Sync for HostSpanMut<'_> {}

#[inline]
fn check_run(offset: usize, len: usize, span_len: usize) {
    assert!(offset <= span_len && len <= span_len - offset, "run outside the buffer");
}

impl<'a> HostSpan<'a> {
    /// # Safety
    /// The runs that are asked for must be readable, and not written to, throughout `'a`.
    pub unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    pub fn reading(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), memory: PhantomData }
    }

    #[inline]
    pub fn run(&self, offset: usize, len: usize) -> &'a [u8] {
        check_run(offset, len, self.len);
        // SAFETY: the run is in bounds, and nobody writes to it throughout `'a`.
        unsafe { std::slice::from_raw_parts(self.start.wrapping_add(offset), len) }
    }
}

impl<'a> HostSpanMut<'a> {
    /// # Safety
    /// The runs that are asked for must be writable, and used by nothing else, throughout `'a`.
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    pub fn writing(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), memory: PhantomData }
    }

    #[inline]
    pub fn run_mut(&mut self, offset: usize, len: usize) -> &mut [u8] {
        check_run(offset, len, self.len);
        // SAFETY: the run is in bounds, and `self` lends nothing else while it is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.start.wrapping_add(offset), len) }
    }

    #[inline]
    pub fn as_span(&self) -> HostSpan<'_> {
        HostSpan { start: self.start, len: self.len, memory: PhantomData }
    }

    /// Tells this buffer, and its aliases, from any other.
    pub fn start(&self) -> *const u8 {
        self.start
    }

    #[inline]
    pub fn reborrow(&mut self) -> HostSpanMut<'_> {
        HostSpanMut { start: self.start, len: self.len, memory: PhantomData }
    }

    /// A second span over the same memory.
    ///
    /// # Safety
    /// While both exist, no byte may lie in a run that is asked of this span, or of another of
    /// its aliases, and also in a run that is asked of the new one.
    #[inline]
    pub unsafe fn alias(&self) -> HostSpanMut<'a> {
        HostSpanMut { start: self.start, len: self.len, memory: PhantomData }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "run outside the buffer"]
    fn a_read_past_the_end_is_refused() {
        HostSpan::reading(&[0; 4]).run(1, 4);
    }

    #[test]
    #[should_panic = "run outside the buffer"]
    fn a_write_whose_end_wraps_around_is_refused() {
        HostSpanMut::writing(&mut [0; 4]).run_mut(2, usize::MAX);
    }
}
