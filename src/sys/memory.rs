//! The process-wide memory budget, and the pool of host buffers that counts against it.
//!
//! Nothing here blocks or refuses: the cache looks at [`available`] and makes room before it asks.

use super::{limits, lock};
use crate::error::{Error, ErrorKind, Result};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub const DEFAULT_BUDGET: usize = 256 << 20;
/// Buffers of this size and more are used again. Clearing one costs as much as filling it.
const POOLED: usize = 8 << 10;
/// Buffers of this size and more are mapped, so that freeing them really shrinks the process.
const MAPPED: usize = 64 << 10;
/// Buffers of this size and more come from huge pages, several at a time. Faulting in small pages
/// costs as much as shuffling and writing their contents.
const CARVED: usize = 256 << 10;
/// But not those of a cache of many.
const MOST_CARVED: usize = 64 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// Once one has taken this long to get, which is longer than its small pages would, we ask for no more.
/// The system may have to compact memory for it, or a virtual machine have handed it back to its host.
const SLOW_HUGE_PAGE: Duration = Duration::from_millis(2);
/// Stands for the bookkeeping around a buffer, which matters when chunks are tiny.
pub const OVERHEAD: usize = 640;
/// How much may lie idle, in the pool or in the heap, before giving it back is worth the time.
const SLACK: usize = 16 << 20;

static BUDGET: AtomicUsize = AtomicUsize::new(DEFAULT_BUDGET);
/// What a limit on the address space leaves for us.
static CEILING: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The user has set the budget, so no [`Grant`] adds to it.
static IS_HARD: AtomicBool = AtomicBool::new(false);
static GRANTED: AtomicUsize = AtomicUsize::new(0);
/// The most that queues have held outside the budget. Unlike a grant, it is no room for caches.
static OUTSIDE: AtomicUsize = AtomicUsize::new(0);
/// What small buffers take of the heap, and the most that they have since it was last trimmed.
static HEAP: AtomicUsize = AtomicUsize::new(0);
static HEAP_PEAK: AtomicUsize = AtomicUsize::new(0);
/// The bytes of the pool's idle blocks.
static IDLE: AtomicUsize = AtomicUsize::new(0);
static CHARGED: AtomicUsize = AtomicUsize::new(0);
static CHARGED_PEAK: AtomicUsize = AtomicUsize::new(0);
static ARE_HUGE_PAGES_SLOW: AtomicBool = AtomicBool::new(false);
static POOL: Mutex<Pool> = Mutex::new(Pool { idle: BTreeMap::new() });

pub fn budget() -> usize {
    BUDGET.load(Relaxed).min(CEILING.load(Relaxed))
}

pub fn set_budget(bytes: usize, is_hard: bool) {
    BUDGET.store(bytes, Relaxed);
    IS_HARD.store(is_hard, Relaxed);
}

pub fn is_hard_limit() -> bool {
    IS_HARD.load(Relaxed)
}

/// Under `ulimit -v`, lowers the budget to a share of the addresses that the program has left.
pub fn fit_to_limits() {
    lock(&POOL).fit_to_limits();
}

/// The sum of all [`Grant`]s.
pub fn granted() -> usize {
    GRANTED.load(Relaxed)
}

/// Whether neither the user nor `ulimit -v` has set a limit.
pub fn may_grow() -> bool {
    !is_hard_limit() && CEILING.load(Relaxed) == usize::MAX
}

/// From now on, at least so many more bytes are [`available`].
pub fn make_room_outside_budget(bytes: usize) {
    OUTSIDE.fetch_max(bytes, Relaxed);
}

/// What is left of the budget, and of all that has been added to it.
pub fn available() -> usize {
    let outside = if may_grow() { OUTSIDE.load(Relaxed) } else { 0 };
    (budget() + GRANTED.load(Relaxed) + outside).saturating_sub(CHARGED.load(Relaxed))
}

/// The most that has been counted against the budget at once.
pub fn peak() -> usize {
    CHARGED_PEAK.load(Relaxed)
}

fn note_peak() {
    let charged = CHARGED.load(Relaxed);
    if charged > peak() {
        CHARGED_PEAK.fetch_max(charged, Relaxed);
    }
}

pub fn reset_peak() {
    CHARGED_PEAK.store(0, Relaxed);
}

/// Gives idle buffers back to the system: `all`, or all but a few for the files that are still open.
pub fn release_idle(all: bool) {
    lock(&POOL).shrink_to(if all { 0 } else { SLACK / 2 });
    trim_heap(SLACK / 4);
}

/// HDF5 takes about a megabyte of the heap for each open file. Unless glibc has seen a block of that
/// size freed, it may give those pages back at each close, and fault them in again at the next open.
pub fn keep_heap_between_files() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Relaxed) {
        // SAFETY: a plain allocation, which is never touched.
        unsafe { libc::free(std::hint::black_box(libc::malloc(2 << 20))) };
    }
}

/// `free` keeps what lies below any live block. Has that given back, if it is more than `slack`.
fn trim_heap(slack: usize) {
    let used = HEAP.load(Relaxed);
    if HEAP_PEAK.load(Relaxed) > used + slack {
        HEAP_PEAK.store(used, Relaxed);
        return_free_heap();
    }
}

pub fn return_free_heap() {
    // SAFETY: has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

/// Bytes that are added to the budget until dropped, unless that is a hard limit.
#[derive(Default)]
pub struct Grant(usize);

impl Grant {
    pub fn bytes(&self) -> usize {
        self.0
    }

    #[inline]
    pub fn set(&mut self, bytes: usize) {
        // Under `ulimit -v`, grants and budget together stay well within half of what it leaves.
        let most = CEILING.load(Relaxed).saturating_mul(3).saturating_sub(2 * SLACK);
        let others = GRANTED.load(Relaxed).saturating_sub(self.0);
        let bytes = if is_hard_limit() { 0 } else { bytes.min(most.saturating_sub(others)) };
        if bytes != self.0 {
            GRANTED.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut self.0, bytes)), Relaxed);
        }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Bytes counted against the budget until dropped.
#[derive(Debug)]
pub struct Charge(usize);

impl Charge {
    pub fn new(bytes: usize) -> Self {
        let charge = Self::tentative(bytes);
        note_peak();
        charge
    }

    /// For memory that may yet be refused, and so is no peak.
    fn tentative(bytes: usize) -> Self {
        CHARGED.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        CHARGED.fetch_sub(self.0, Relaxed);
    }
}

/// Host bytes from the pool, aligned to 16. They start out with whatever their last user left.
pub struct Buffer {
    block: Option<Block>,
    len: usize,
    charge: Charge,
}

impl Buffer {
    pub fn new(len: usize) -> Result<Self> {
        let capacity = Self::capacity_for(len).ok_or(Error::new(ErrorKind::HostMemory))?;
        let charge = Charge::tentative(capacity + OVERHEAD);
        let block = match capacity {
            ..POOLED => Block::small(capacity),
            POOLED..MAPPED => Pool::idle_block(capacity).or_else(|| Block::small(capacity)),
            MAPPED.. => lock(&POOL).take(capacity),
        };
        let block = block.ok_or(Error::new(ErrorKind::HostMemory))?;
        note_peak();
        Ok(Self { block: Some(block), len, charge })
    }

    /// What a buffer of `len` bytes counts against the budget.
    pub fn cost(len: usize) -> usize {
        Self::capacity_for(len).map_or(usize::MAX, |capacity| capacity + OVERHEAD)
    }

    /// Rounds up by at most an eighth, and at most 4 MiB, so that near sizes share buffers.
    fn capacity_for(len: usize) -> Option<usize> {
        let step = (len.checked_next_power_of_two()? / 16).clamp(16, 4 << 20);
        let bytes = len.max(1).checked_next_multiple_of(step).filter(|&bytes| bytes < 1 << 60)?;
        Some(if bytes < MAPPED { bytes } else { bytes.next_multiple_of(limits::page_size()) })
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    fn start(&self) -> *mut u8 {
        self.block.as_ref().map_or(NonNull::dangling(), |block| block.start).as_ptr()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the block is ours, initialised, and at least `len` bytes long.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.charge = Charge(0);
        if let Some(block) = self.block.take().filter(|block| block.capacity >= POOLED) {
            lock(&POOL).put(block);
        }
    }
}

/// Idle blocks by capacity. The last one in is the first out, as it is the likeliest in cache.
struct Pool {
    idle: BTreeMap<usize, Vec<Block>>,
}

impl Pool {
    fn idle_block(capacity: usize) -> Option<Block> {
        lock(&POOL).reuse(capacity)
    }

    fn reuse(&mut self, capacity: usize) -> Option<Block> {
        let block = self.idle.get_mut(&capacity)?.pop()?;
        IDLE.fetch_sub(capacity, Relaxed);
        Some(block)
    }

    /// A block of `capacity`. If none is idle, idle ones of other sizes make way for new ones.
    fn take(&mut self, capacity: usize) -> Option<Block> {
        if let Some(block) = self.reuse(capacity) {
            return Some(block);
        }
        self.fit_to_limits();
        self.shrink_to(available());
        trim_heap(SLACK);
        let is_one_of_few = CHARGED.load(Relaxed) - capacity < MOST_CARVED.max(3 * capacity);
        let carved = capacity >= CARVED && is_one_of_few;
        let mut blocks = Block::mapped(capacity, carved).or_else(|| {
            self.shrink_to(0);
            Block::mapped(capacity, false)
        })?;
        let block = blocks.pop();
        blocks.into_iter().for_each(|spare| self.put(spare));
        block
    }

    fn fit_to_limits(&self) {
        let spare = limits::spare_address_space().inspect(|&spare| limits::keep_reserve(spare));
        let share =
            |spare: usize| ((spare + IDLE.load(Relaxed) + CHARGED.load(Relaxed)) / 8).max(4 << 10);
        CEILING.store(spare.map_or(usize::MAX, share), Relaxed);
    }

    fn put(&mut self, block: Block) {
        IDLE.fetch_add(block.capacity, Relaxed);
        self.idle.entry(block.capacity).or_default().push(block);
        self.shrink_to(available() + SLACK);
    }

    fn shrink_to(&mut self, bytes: usize) {
        if IDLE.load(Relaxed) <= bytes {
            return;
        }
        self.idle.retain(|capacity, blocks| {
            while IDLE.load(Relaxed) > bytes && blocks.pop().is_some() {
                IDLE.fetch_sub(*capacity, Relaxed);
            }
            !blocks.is_empty()
        });
    }
}

/// Zeroed memory from `calloc` or `mmap`. Unlike Rust's allocator, these fail without aborting.
struct Block {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block owns its memory.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out no access by itself.
unsafe impl Sync for Block {}

impl Block {
    fn small(capacity: usize) -> Option<Self> {
        // Idle blocks make way for these too.
        if IDLE.load(Relaxed) > available() + SLACK {
            lock(&POOL).shrink_to(available());
        }
        // SAFETY: a plain allocation, whose failure is checked.
        let start = NonNull::new(unsafe { libc::calloc(1, capacity) })?.cast();
        let cost = capacity + OVERHEAD;
        HEAP_PEAK.fetch_max(HEAP.fetch_add(cost, Relaxed) + cost, Relaxed);
        Some(Self { start, capacity })
    }

    /// One block, or several that are `carved` from huge pages. Each can be unmapped by itself.
    fn mapped(capacity: usize, carved: bool) -> Option<Vec<Self>> {
        let count = if carved { (2 * HUGE_PAGE).div_ceil(capacity) } else { 1 };
        let len = count * capacity;
        // Recent kernels start a mapping on a huge page if it is a whole number of them.
        let whole = if carved { len.next_multiple_of(HUGE_PAGE) } else { len };
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, whose failure is checked. The other calls stay within it.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), whole, access, flags, -1, 0);
            let first = NonNull::new(start).filter(|_| start != libc::MAP_FAILED)?.cast::<u8>();
            if whole > len {
                libc::munmap(start.add(len), whole - len);
            }
            if carved && !ARE_HUGE_PAGES_SLOW.load(Relaxed) {
                libc::madvise(start, len, libc::MADV_HUGEPAGE);
                // The last block is the one that is about to be used.
                let touched = Instant::now();
                first.add(len - capacity).write_volatile(0);
                ARE_HUGE_PAGES_SLOW.fetch_or(touched.elapsed() > SLOW_HUGE_PAGE, Relaxed);
            }
            Some((0..count).map(|i| Self { start: first.add(i * capacity), capacity }).collect())
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: frees the block the way that it was allocated.
        unsafe {
            if self.capacity < MAPPED {
                HEAP.fetch_sub(self.capacity + OVERHEAD, Relaxed);
                libc::free(self.start.as_ptr().cast());
            } else {
                libc::munmap(self.start.as_ptr().cast(), self.capacity);
            }
        }
    }
}
