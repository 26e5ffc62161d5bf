//! One variable in the pipeline: its plan, its cache, and the way to its file.
//!
//! A dataset has one however many times its file is open, so a get through any ncid sees every
//! earlier put.

use super::cache::{Chunks, Shape};
use super::pattern::Pattern;
use super::prefetch::Prefetched;
use super::queue::{Destination, Queue};
use crate::disk::DiskFile;
use crate::model::{Dims, Direction, Key, Plan, Slab, Window};
use crate::native::StockCache;
use crate::store::ExclusiveStore;
use crate::sys::library_lock::{LibraryLock, UnderLock};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::cell::RefMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A put may go this far past twice a variable's length before libnetcdf has to judge it.
const MODEST_GROWTH: usize = 1024;

/// The lock and the signal are `parking_lot`'s, whose table of waiters does not survive a `fork`. A
/// thread only has them while it holds the library lock or has released it, and a fork waits for both.
pub struct Variable {
    pub plan: Arc<Plan>,
    pub disk: Arc<DiskFile>,
    pub(super) queue: Arc<Queue>,
    pub(super) destination: Arc<Destination>,
    /// False only if no chunk is dirty, which spares a sync the lock of each variable that is at rest.
    /// It changes under the library lock.
    pub(super) may_be_dirty: AtomicBool,
    sieves: bool,
    state: Mutex<State>,
    given_back: Condvar,
}

pub(super) struct State {
    pub chunks: Chunks,
    /// The variable's size when libnetcdf last admitted a call.
    pub extent: Dims<usize>,
    pub pattern: Pattern,
    /// None of these is in the cache or the queue.
    pub prefetched: FxHashMap<Key, Prefetched>,
    /// Small chunks that are complete, and stay cached until there are enough for a job.
    pub complete: Vec<Key>,
    /// How many calls have borrowed chunks.
    pub borrowers: usize,
    /// How many of those write contiguous storage past the cache, and so may touch any block.
    pub writers_past_cache: usize,
}

impl Variable {
    pub(super) fn new(
        plan: Arc<Plan>,
        queue: Arc<Queue>,
        store: Arc<UnderLock<dyn ExclusiveStore>>,
        stock: StockCache,
    ) -> Self {
        let shape = Shape::of(&plan, stock);
        let state = State {
            chunks: Chunks::new(shape),
            extent: Dims::new(),
            pattern: Pattern::default(),
            prefetched: FxHashMap::default(),
            complete: Vec::new(),
            borrowers: 0,
            writers_past_cache: 0,
        };
        Self {
            sieves: stock.sieves && !plan.contiguous && shape.stock_chunks == 0,
            may_be_dirty: AtomicBool::new(false),
            destination: Arc::new(Destination::new(plan.clone(), store)),
            plan,
            disk: queue.disk.clone(),
            queue,
            state: Mutex::new(state),
            given_back: Condvar::new(),
        }
    }

    pub(super) fn store<'a>(&'a self, lock: &'a LibraryLock) -> RefMut<'a, dyn ExclusiveStore> {
        self.destination.store.get(lock)
    }

    /// Call before a call of this direction uses the cache.
    #[inline]
    pub(super) fn note_use(&self, _: &LibraryLock, direction: Direction) {
        if direction == Direction::Put {
            self.may_be_dirty.store(true, Relaxed);
        }
    }

    /// If stock would move the gaps of an uncached window too: how many elements at a time.
    pub(super) fn sieve_for(&self, window: &Window) -> Option<usize> {
        const SIEVE_BYTES: usize = 64 << 10;
        let (most, values) = (SIEVE_BYTES / self.plan.element.size(), window.values());
        let has_short_runs = || window.pieces(values, 1).take(1).all(|run| run.values() < most / 2);
        (self.sieves && !window.is_solid() && has_short_runs()).then_some(most)
    }

    /// Take it after the library lock, never before.
    #[inline]
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The state, once other threads have given back enough for `ready` to hold.
    pub(super) fn state_when(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.state();
        self.given_back.wait_while(&mut state, |state| !ready(state));
        state
    }

    pub(super) fn note_given_back(&self) {
        self.given_back.notify_all();
    }

    /// Whether a call can do without libnetcdf's admitting it: a get of values that libnetcdf knows
    /// of, or a put for which the store can make the variable longer by itself.
    #[inline]
    pub fn covers(&self, lock: &LibraryLock, direction: Direction, slab: &Slab) -> bool {
        let may_grow = direction == Direction::Put && !self.plan.allocates_early;
        let is_within = |last, extent: usize| {
            last < extent || (may_grow && last < (2 * extent.min(1 << 30) + MODEST_GROWTH))
        };
        let state = self.state();
        !self.store(lock).is_closed()
            && slab.axes.iter().zip(&state.extent).all(|(axis, &end)| is_within(axis.last(), end))
    }

    /// Notes that a put is about to reach further than any before it.
    pub fn expect_growth(&self, lock: &LibraryLock, index: &[usize]) {
        self.store(lock).expect_growth(index);
    }

    /// Makes the variable as long as what has been put. A failure fails the file.
    pub fn extend(&self, lock: &LibraryLock) {
        let mut store = self.store(lock);
        if !store.is_closed()
            && !self.disk.is_closed()
            && let Err(error) = store.extend()
        {
            self.disk.fail(format!("cannot extend a variable ({error})"));
        }
    }
}
