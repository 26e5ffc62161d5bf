//! Living within `ulimit -v`, `ulimit -d` and `ulimit -f`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Enough for the small allocations that it takes to finish a call, or to fail it.
const RESERVE_BYTES: usize = 8 << 20;

/// Address space that is set aside under a limit, and never touched.
static RESERVE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

fn limit(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: stores the answer in a local.
    unsafe { libc::getrlimit(resource, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}

/// Writing past this offset raises SIGXFSZ.
pub fn file_size() -> u64 {
    limit(libc::RLIMIT_FSIZE).unwrap_or(u64::MAX)
}

/// Fails where appending `bytes` would raise SIGXFSZ.
pub fn check_room(file: &std::fs::File, bytes: usize) -> std::io::Result<()> {
    match limit(libc::RLIMIT_FSIZE) {
        Some(most) if file.metadata()?.len() + bytes as u64 > most => {
            Err(std::io::Error::from_raw_os_error(libc::EFBIG))
        }
        _ => Ok(()),
    }
}

pub fn page_size() -> usize {
    // SAFETY: has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// How many more bytes the process may map, if there is a limit.
pub fn spare_address_space() -> Option<usize> {
    // Each limit, with the field of /proc/self/statm that counts against it.
    let limits = [(limit(libc::RLIMIT_AS), 0), (limit(libc::RLIMIT_DATA), 5)];
    limits.iter().find(|(limit, _)| limit.is_some())?;
    let usage = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let spare = limits.into_iter().filter_map(|(limit, field)| {
        let pages = usage.split(' ').nth(field).and_then(|pages| pages.parse().ok());
        Some((limit? as usize).saturating_sub(pages.unwrap_or(0) * page_size()))
    });
    spare.min()
}

/// Sets address space aside for [`Allocator`], if `spare` is ample for that.
pub fn keep_reserve(spare: usize) {
    if spare >= 4 * RESERVE_BYTES && RESERVE.load(Relaxed).is_null() {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping. It is writable so that it counts against both limits.
        let new = unsafe { libc::mmap(null_mut(), RESERVE_BYTES, libc::PROT_WRITE, flags, -1, 0) };
        if new != libc::MAP_FAILED {
            swap_reserve(new);
        }
    }
}

/// True if there was a reserve to give back.
fn swap_reserve(new: *mut c_void) -> bool {
    let old = RESERVE.swap(new, Relaxed);
    // SAFETY: the swap made this thread the mapping's only owner.
    !old.is_null() && unsafe { libc::munmap(old, RESERVE_BYTES) } == 0
}

/// The system's allocator, with a second chance: Rust aborts when an allocation fails.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[inline]
fn or_from_reserve(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() && swap_reserve(null_mut()) { allocate() } else { block }
}

// SAFETY: every block comes from `System`, under the caller's own promises.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: promised by the caller.
        or_from_reserve(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: promised by the caller.
        or_from_reserve(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: promised by the caller; a failure leaves the block as it was.
        or_from_reserve(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: promised by the caller.
        unsafe { System.dealloc(block, layout) }
    }
}
