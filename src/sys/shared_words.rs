//! Memory that a process shares with the children that it forks.

use std::sync::atomic::AtomicU64;

/// `count` zeros, which are never freed. A page takes memory only once it is touched.
pub fn new(count: usize) -> Option<&'static [AtomicU64]> {
    let bytes = count.checked_mul(size_of::<AtomicU64>())?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping, whose failure is checked. It is aligned, zeroed and never unmapped.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0);
        (start != libc::MAP_FAILED).then(|| std::slice::from_raw_parts(start.cast(), count))
    }
}
