//! Bytes that one process appends, and the processes that it has forked, or was forked from, read.

use std::ffi::c_void;
use std::io;
use std::ptr::NonNull;

/// The most that a log holds. Only what is written takes memory.
const CAPACITY: usize = 1 << 30;
/// What stays mapped: a multiple of every page size.
const ANCHOR: usize = 64 << 10;

/// It takes no descriptor, and next to no address space: the start of a large shared object is mapped,
/// and more of it only while it is in use. The processes must take turns with it.
pub struct SharedLog(Mapping);

struct Mapping {
    at: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its mapping.
unsafe impl Send for Mapping {}
// SAFETY: shared references to it give out no pointer.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn of(at: *mut c_void, len: usize) -> io::Result<Self> {
        let at = NonNull::new(at.cast()).filter(|_| at != libc::MAP_FAILED);
        Ok(Self { at: at.ok_or_else(io::Error::last_os_error)?, len })
    }

    /// Maps the object once more, from its start.
    fn again(&self, len: usize) -> io::Result<Self> {
        // SAFETY: with an old length of 0, the mapping stays as it is.
        Self::of(
            unsafe { libc::mremap(self.at.as_ptr().cast(), 0, len, libc::MREMAP_MAYMOVE) },
            len,
        )
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: our own mapping, of which nothing is borrowed.
        unsafe { libc::munmap(self.at.as_ptr().cast(), self.len) };
    }
}

impl SharedLog {
    pub fn new() -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, whose failure is checked.
        let whole = unsafe { libc::mmap(std::ptr::null_mut(), CAPACITY, access, flags, -1, 0) };
        Mapping::of(whole, CAPACITY)?.again(ANCHOR).map(Self)
    }

    /// Lends its first `len` bytes.
    ///
    /// # Safety
    /// No other thread or process may use the log meanwhile.
    pub unsafe fn with_bytes<R>(
        &self,
        len: usize,
        work: impl FnOnce(&mut [u8]) -> io::Result<R>,
    ) -> io::Result<R> {
        if len > CAPACITY {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let mapping = self.0.again(len.max(1))?;
        // SAFETY: the mapping is that long, and the caller has it to itself.
        work(unsafe { std::slice::from_raw_parts_mut(mapping.at.as_ptr(), len) })
    }

    /// Gives back the memory of its first `len` bytes.
    pub fn clear(&self, len: usize) {
        if let Ok(mapping) = self.0.again(len) {
            // SAFETY: our own mapping. Whoever else reads it sees zeros.
            unsafe { libc::madvise(mapping.at.as_ptr().cast(), len, libc::MADV_REMOVE) };
        }
    }
}
